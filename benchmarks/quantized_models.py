"""Times PyTorch's int8 models in tvmlite beside its peers.

    python quantized_models.py [--threads N] [-k WORD] [--goal RATIO] [--floor RATIO]

tvmlite runs PyTorch's quantised file. ONNX Runtime quantises the same float model in its own way,
and OpenVINO reads that file. A runner is timed only if it is at most twice as far from the float
result as PyTorch's quantised model is. `float32` is ONNX Runtime on the float model, and no peer.

Each runner has a process of its own, and they take turns as in race.py.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import logging
import multiprocessing
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from race import ROUNDS, Runner, one_round
from torch import Tensor, nn, randn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from workloads import StockLstm, classifier

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


class Block(nn.Module):
    """An encoder layer of nn.Linear, since quantize_dynamic leaves nn.MultiheadAttention alone."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            self.qkv(x)
            .view(x.size(0), x.size(1), 3, self.heads, -1)
            .permute(2, 0, 3, 1, 4)
            .unbind(0)
        )
        x = self.norm1(
            x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        )
        return self.norm2(x + self.mlp(x))


@dataclass(frozen=True)
class Workload:
    build: Callable[[], tuple[nn.Module, tuple[Tensor]]]
    static: bool


WORKLOADS = {
    "resnet18": Workload(lambda: classifier("resnet18"), static=True),
    "resnet50": Workload(lambda: classifier("resnet50"), static=True),
    "mobilenet_v2": Workload(lambda: classifier("mobilenet_v2"), static=True),
    "encoder_6x384": Workload(
        lambda: (nn.Sequential(*(Block(384, 12) for _ in range(6))), (randn(1, 128, 384),)),
        static=False,
    ),
    "lstm_2x256": Workload(lambda: (StockLstm(), (randn(100, 1, 128),)), static=False),
}


def quantised_by_pytorch(
    model: nn.Module, samples: list[Tensor], static: bool
) -> torch.jit.ScriptModule:
    if not static:
        return torch.jit.script(quantization.quantize_dynamic(model, {nn.Linear, nn.LSTM}))
    observed = quantize_fx.prepare_fx(
        copy.deepcopy(model), quantization.get_default_qconfig_mapping("x86"), (samples[0],)
    )
    for sample in samples:
        observed(sample)
    return torch.jit.script(quantize_fx.convert_fx(observed))


def write_onnx(model: nn.Module, samples: list[Tensor], static: bool, folder: Path) -> None:
    """Unsigned activations and 7-bit weights: the fastest form, which cannot saturate on AVX2."""
    from onnxruntime import quantization as ort

    plain, fused, int8 = folder / "float32.onnx", folder / "fused.onnx", folder / "int8.onnx"
    torch.onnx.export(
        model, (samples[0],), plain, input_names=["x"], dynamo=False, opset_version=20
    )
    ort.quant_pre_process(plain, fused, skip_symbolic_shape=True)
    if static:
        feeds = ({"x": sample.numpy()} for sample in samples)
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        ort.quantize_static(
            fused,
            int8,
            reader,
            ort.QuantFormat.QDQ,
            activation_type=ort.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
        )
    else:
        ort.quantize_dynamic(fused, int8, reduce_range=True)


def prepare(workload: Workload, folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Writes the models. Returns the input, the float result and PyTorch's quantised result."""
    torch.manual_seed(0)
    model, (x,) = workload.build()
    samples = [x, torch.randn_like(x)]
    scripted = quantised_by_pytorch(model.eval(), samples, workload.static).eval()
    scripted.save(folder / "int8.pt")
    write_onnx(model, samples, workload.static, folder)
    return x.numpy(), model(x).numpy(), scripted(x).numpy()


def torchscript(folder: Path, x: np.ndarray, threads: int) -> Runner:
    frozen, tensor = torch.jit.freeze(torch.jit.load(folder / "int8.pt")), torch.from_numpy(x)
    return lambda: frozen(tensor)


def onnxruntime(folder: Path, x: np.ndarray, threads: int, file: str = "int8.onnx") -> Runner:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = ort.InferenceSession(folder / file, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def float32(folder: Path, x: np.ndarray, threads: int) -> Runner:
    return onnxruntime(folder, x, threads, "float32.onnx")


def openvino(folder: Path, x: np.ndarray, threads: int) -> Runner:
    import openvino as ov

    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = ov.Core().compile_model(folder / "int8.onnx", "CPU", config).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def tvmlite(folder: Path, x: np.ndarray, threads: int) -> Runner:
    import tvmlite

    tvmlite.set_num_threads(threads)
    compiled = tvmlite.compile(folder / "int8.pt")
    return lambda: compiled(x)


RUNNERS = {f.__name__: f for f in (float32, torchscript, onnxruntime, openvino, tvmlite)}
PEERS = ("torchscript", "onnxruntime", "openvino")
held: dict[str, Runner] = {}  # in a runner's process: what it has loaded


def configure(threads: int) -> None:
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)


def load(name: str, folder: Path, x: np.ndarray, threads: int) -> np.ndarray | str:
    """The runner's result once it is warm, or why there is none."""
    configure(threads)
    try:
        held[name] = RUNNERS[name](folder, x, threads)
        return [np.array(np.asarray(held[name]())) for _ in range(4)][-1]
    except ImportError:
        return "absent"
    except Exception as error:
        print(f"  {name}: {' '.join(str(error).split())[:160]}", file=sys.stderr)
        return "refuses" if isinstance(error, NotImplementedError) else "fails"


def timed(name: str) -> float:
    return one_round(held[name])


def distance(got: np.ndarray, want: np.ndarray) -> float:
    return (
        float(np.linalg.norm(got - want) / np.linalg.norm(want))
        if got.shape == want.shape
        else np.inf
    )


def race(workload: Workload, names: list[str], threads: int) -> dict[str, float | str]:
    """Seconds for each runner, or why it was not timed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    results: dict[str, float | str] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        x, exact, quantised = prepare(workload, Path(folder))
        loss, ready = distance(quantised, exact), {}
        for name in names:
            process = stack.enter_context(ProcessPoolExecutor(1, context))
            got = process.submit(load, name, Path(folder), x, threads).result()
            if not isinstance(got, str) and distance(got, exact) <= 2 * loss:
                ready[name] = process
            else:
                results[name] = got if isinstance(got, str) else "wrong"
        rounds = [
            {name: process.submit(timed, name).result() for name, process in ready.items()}
            for _ in range(ROUNDS)
        ]
    return results | {name: statistics.median(r[name] for r in rounds) for name in ready}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "-k", default="", metavar="WORD", help="only the workloads with this in their name"
    )
    parser.add_argument("--goal", type=float, default=0, help="the geometric mean to reach")
    parser.add_argument("--floor", type=float, default=0, help="the lowest ratio allowed")
    options = parser.parse_args()
    chosen = {label: workload for label, workload in WORKLOADS.items() if options.k in label}
    if not chosen:
        parser.error(f"-k matches none of {', '.join(WORKLOADS)}")
    configure(options.threads)
    names = list(RUNNERS)
    ratios: list[float] = []
    faults: list[str] = []
    print(f"{'ms':18}" + "".join(f"{name:>13}" for name in names) + "     speed-up")
    for label, workload in chosen.items():
        results = race(workload, names, options.threads)
        faults += [
            f"{name} {results[name]} on {label}" for name in PEERS if isinstance(results[name], str)
        ]
        best, ours = (
            min((t for name in PEERS if isinstance(t := results[name], float)), default=0.0),
            results.get("tvmlite"),
        )
        ratios.append(best / ours if isinstance(ours, float) else 0.0)
        cells = (
            f"{t * 1e3:13.3f}" if isinstance(t := results[name], float) else f"{t:>13}"
            for name in names
        )
        print(f"{label:18}{''.join(cells)}{ratios[-1]:12.2f}x", flush=True)
    mean = statistics.geometric_mean(ratios) if min(ratios) else 0.0
    print(
        "; ".join(
            [
                f"over the fastest peer: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x",
                *faults,
            ]
        )
    )
    return int(bool(faults) or mean < options.goal or min(ratios) < options.floor or not mean)


if __name__ == "__main__":
    sys.exit(main())
