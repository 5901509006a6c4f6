"""Times silero-vad on one chunk of 512 samples and one thread, beside ONNX Runtime and TorchScript.

Each runner does what a stream needs for every chunk: the ONNX model leaves it to its caller to pass
the state on, and to put the last 64 samples before the chunk.
"""

import importlib.metadata
import statistics
import warnings
from collections.abc import Callable

import numpy as np
import onnxruntime as ort
import torch
from race import ROUNDS, one_round

import tvmlite

RATE, CHUNK, CONTEXT = 16000, 512, 64
Detector = Callable[[np.ndarray], np.ndarray]


def model_file(suffix: str) -> str:
    package = importlib.metadata.distribution("silero-vad")
    return str(package.locate_file(f"silero_vad/data/silero_vad.{suffix}"))


def torchscript() -> Detector:
    model = torch.jit.load(model_file("jit"))
    return lambda chunk: model(torch.from_numpy(chunk), RATE).numpy()


def onnxruntime() -> Detector:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = ort.InferenceSession(model_file("onnx"), options)
    feed = {
        "input": np.zeros((1, CONTEXT + CHUNK), np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(RATE),
    }

    def detect(chunk: np.ndarray) -> np.ndarray:
        feed["input"] = np.concatenate([feed["input"][:, -CONTEXT:], chunk], 1)
        speech, feed["state"] = session.run(None, feed)
        return speech

    return detect


def compiled() -> Detector:
    model = tvmlite.compile(model_file("jit"))
    return lambda chunk: model(chunk, RATE)


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    tvmlite.set_num_threads(1)
    detectors = {"torchscript": torchscript(), "onnxruntime": onnxruntime(), "tvmlite": compiled()}
    chunks = np.random.default_rng(0).normal(0, 0.1, (8, 1, CHUNK)).astype(np.float32)
    for chunk in chunks:
        want, *others = (detect(chunk) for detect in detectors.values())
        assert all(np.allclose(got, want, atol=1e-4) for got in others)
    rounds = [
        {
            name: one_round(lambda detect=detect: detect(chunks[0]))
            for name, detect in detectors.items()
        }
        for _ in range(ROUNDS)
    ]
    times = {name: statistics.median(r[name] for r in rounds) for name in detectors}
    for name, seconds in times.items():
        print(f"{name:12}{seconds * 1e6:8.1f} us")
    print(f"speed-up over ONNX Runtime: {times['onnxruntime'] / times['tvmlite']:.2f}x")


if __name__ == "__main__":
    main()
