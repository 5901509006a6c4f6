"""Runs the Dask example's job on a saved model, and kills one of its two workers in mid-job."""

import os
import signal
import sys
import time

import dask_inference
import distributed
import numpy as np

import tvmlite


def can_import_torch():
    try:
        import torch  # noqa: F401
    except ImportError:
        return False
    return True


class Slowly(distributed.WorkerPlugin):
    """Holds back each result, so that the job is still on when the worker is killed."""

    def transition(self, key, start, finish, **_):
        if finish == "memory":
            time.sleep(0.02)


def main(path):
    model = tvmlite.load(path)
    inputs = np.random.default_rng(0).random((240, 3), np.float32)
    with dask_inference.local_cluster(2) as cluster, distributed.Client(cluster) as client:
        assert list(client.run(can_import_torch).values()) == [False, False]
        client.register_plugin(Slowly())
        processes = client.run(os.getpid)
        futures = dask_inference.submit_batches(client, model, inputs, 4)
        first = next(distributed.as_completed(futures))
        (holder,) = client.who_has([first])[first.key]
        os.kill(processes[holder], signal.SIGKILL)
        assert not all(future.done() for future in futures)
        results = np.concatenate(client.gather(futures))
        assert processes[holder] not in client.run(os.getpid, on_error="ignore").values()
    np.testing.assert_allclose(results, model(inputs), 1e-5)


if __name__ == "__main__":
    main(sys.argv[1])
