"""Batch inference on a Dask cluster whose workers need only NumPy and tvmlite.

python examples/dask_inference.py model.tvml inputs.npy outputs.npy
"""

import argparse
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

import tvmlite


def predict(model: tvmlite.Module, batch: np.ndarray) -> np.ndarray:
    # A copy shares the weights. Each batch then starts from the saved state, so its result is the
    # same on any worker, and after any other batch.
    return model.copy()(batch)


def submit_batches(
    client: Client, model: tvmlite.Module, inputs: np.ndarray, batch_size: int
) -> list[Any]:
    """The future of each batch's result."""
    # The model goes out as a task, not as scattered data, so that the scheduler can make it again
    # for the worker that replaces a dead one.
    shared = client.submit(lambda: model, pure=False)
    starts = range(0, len(inputs), batch_size)
    return [client.submit(predict, shared, inputs[i : i + batch_size], pure=False) for i in starts]


def local_cluster(workers: int) -> LocalCluster:
    """Worker processes on this machine, one thread each, reachable from it alone."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env={"TVMLITE_NUM_THREADS": "1"},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a .tvml file")
    parser.add_argument("inputs", help="a .npy file with one sample in each row")
    parser.add_argument("outputs", help="the .npy file to write")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    model, inputs = tvmlite.load(options.model), np.load(options.inputs)
    with local_cluster(options.workers) as cluster, Client(cluster) as client:
        results = client.gather(submit_batches(client, model, inputs, options.batch_size))
    np.save(options.outputs, np.concatenate(results))


if __name__ == "__main__":
    main()
