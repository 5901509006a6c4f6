"""Races four pretrained transformers, exported with dynamic shapes, against each peer at its best.

    python exported_models.py FOLDER [--threads N] [--peers a,b] [--goal RATIO] [NAME...]

FOLDER keeps whatever is slow to make: the exports, the ONNX files and Inductor's code. A peer that
has several settings runs in each of them, and its fastest counts. A setting is timed only if its
results are PyTorch's. The name `twins` compares exported models with their scripted twins instead.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import timeit
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._inductor.config
import transformers
from exported_jobs import JOBS, Program, assert_expected, read_arrays
from exported_programs import MODELS, FirstOutput, Model, Part, on_arrays, prepare
from race import ROUNDS, Runner, one_round

import tvmlite

# Each setting of a peer, with a program for each part of the model.
Settings = Iterator[tuple[str, dict[str, Program]]]
TURNS = 100


def keeping_its_past(decoder: Program, part: Part) -> Program:
    """Gives a decoder with a growing cache the arguments of one with a static cache."""
    past: list[np.ndarray] = []

    def run(ids: np.ndarray, positions: np.ndarray, *context: np.ndarray) -> np.ndarray:
        if positions[0] == 0:
            past[:] = [x[:, :, :0].numpy() for x in part.args[1 + len(context) :]]
        scores, *past[:] = decoder(ids, *context, *past)
        return scores

    return run


def with_growing_cache(model: Model, convert: Callable[[str, Part], Program]) -> dict[str, Program]:
    if model.growing is None:
        return {label: convert(label, part) for label, part in model.parts.items()}
    programs = {label: convert(label, p) for label, p in model.parts.items() if label != "decoder"}
    decoder = keeping_its_past(convert("decoder", model.growing), model.growing)
    return programs | {"decoder": decoder}


def eager(model: Model, folder: Path) -> Settings:
    """A static cache is slower here, since all of it is attended to."""
    yield "eager", with_growing_cache(model, lambda _, part: on_arrays(part.module.eval()))


def inductor(model: Model, folder: Path) -> Settings:
    """Each shape is compiled on its own, with frozen weights. As in the `generate` of transformers,
    a decoder is compiled for one token and a static cache, and reads its prompt eagerly."""

    def convert(label: str, module: torch.nn.Module) -> Program:
        compiled = torch.compile(module.eval(), dynamic=False)
        if label != "decoder":
            return on_arrays(compiled)
        return on_arrays(lambda ids, *rest: (module if ids.shape[1] > 1 else compiled)(ids, *rest))

    torch.compiler.reset()
    yield "inductor", {label: convert(label, part.module) for label, part in model.parts.items()}


def write_onnx_files(part: Part, plain: Path, fused: Path) -> None:
    import onnx_ir
    from transformers.exporters.onnxruntime_fusions import fuse_for_onnxruntime

    graph = torch.onnx.export(part.export(), opset_version=20, verbose=False).model
    onnx_ir.save(graph, plain, external_data=f"{plain.name}.data")
    fuse_for_onnxruntime(graph, "cpu")
    onnx_ir.save(graph, fused, external_data=f"{fused.name}.data")


def write_optimized_file(part: Part, plain: Path, optimized: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    kinds = {"llama": "gpt2", "whisper": "bart", "bert": "bert", "vit": "vit"}
    config = next(m.config for m in part.module.modules() if hasattr(m, "config"))
    sizes = config.num_attention_heads, config.hidden_size
    graph = optimize_model(str(plain), kinds[config.model_type], *sizes, opt_level=0)
    graph.save_model_to_file(str(optimized), use_external_data_format=True)


def onnxruntime(model: Model, folder: Path) -> Settings:
    """As exported; after ONNX Runtime's transformer optimizer; and after the fusions that
    transformers has for ONNX Runtime, which include those of onnxscript."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4

    def convert(setting: str, label: str, part: Part) -> Program:
        path = {s: folder / f"{label}.{s}.onnx" for s in ("plain", "fused", "optimized")}
        if not path["plain"].exists():
            write_onnx_files(part, path["plain"], path["fused"])
        if setting == "optimized" and not path[setting].exists():
            write_optimized_file(part, path["plain"], path[setting])
        session = ort.InferenceSession(path[setting], options)
        names = [argument.name for argument in session.get_inputs()]

        def run(*args: np.ndarray) -> Any:
            results = session.run(None, dict(zip(names, args, strict=True)))
            return results[0] if len(results) == 1 else results

        return run

    for setting in ("plain", "fused", "optimized"):
        try:
            yield setting, with_growing_cache(model, functools.partial(convert, setting))
        except Exception as error:
            report(f"onnxruntime, {setting}", error)


def ours(model: Model, folder: Path) -> Settings:
    yield "tvmlite", {label: tvmlite.load(folder / f"{label}.pt2") for label in model.parts}


PEERS = {"eager": eager, "inductor": inductor, "onnxruntime": onnxruntime, "tvmlite": ours}


def report(setting: str, error: Exception) -> None:
    print(f"  {setting} is left out: {' '.join(str(error).split())[:200]}", file=sys.stderr)


def median_times(runners: dict[Any, Runner], rounds: int) -> dict[Any, float]:
    times = [{key: one_round(run, 1) for key, run in runners.items()} for _ in range(rounds)]
    return {key: statistics.median(t[key] for t in times) for key in runners if times}


def race(name: str, model: Model, folder: Path, peers: list[str], rounds: int) -> dict[str, float]:
    """The seconds that each peer takes in its best setting."""
    inputs, runners = read_arrays(folder / "inputs.npz"), {}
    for peer in peers:
        for setting, programs in PEERS[peer](model, folder):
            run = functools.partial(JOBS[name], inputs, **programs)
            try:
                assert_expected(folder, run())
                runners[peer, setting] = run
            except Exception as error:
                report(f"{peer}, {setting}", error)
    best: dict[str, float] = {}
    for (peer, setting), seconds in median_times(runners, rounds).items():
        if setting != peer:
            print(f"  {peer}, {setting}: {seconds * 1e3:.1f} ms", file=sys.stderr)
        best[peer] = min(seconds, best.get(peer, seconds))
    return best


def memory_share(name: str, folder: Path) -> float:
    """Resident memory after the job has run, activations and all, over the bytes of the weights."""
    command = [sys.executable, Path(__file__).with_name("exported_jobs.py"), folder, name]
    memory = json.loads(subprocess.check_output(command))
    return float(memory["used"] / memory["weights"])


def twins() -> dict[str, Part]:
    import torchvision

    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    bert = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = torch.randint(bert.config.vocab_size, (1, 128))
    length = {1: torch.export.Dim.DYNAMIC}
    return {
        "resnet18": Part(torchvision.models.resnet18(), (torch.randn(1, 3, 224, 224),), ({},)),
        "encoder": Part(encoder, (torch.randn(1, 128, 256),), (length,)),
        "minilm": Part(FirstOutput(bert), (ids, torch.ones_like(ids)), (length, length)),
    }


def race_twins(folder: Path) -> bool:
    """Whether each exported model is within 5% of its twin, which is traced if it has to be.
    The two share their threads, so they can take turns call by call."""
    folder.mkdir(parents=True, exist_ok=True)
    ratios = []
    print(f"\n{'ms':10}{'scripted':>13}{'exported':>13}{'ratio':>13}")
    for name, part in twins().items():
        paths = folder / f"{name}.pt", folder / f"{name}.pt2"
        if not paths[1].exists():
            module, is_traced = part.module.eval(), isinstance(part.module, FirstOutput)
            twin = torch.jit.trace(module, part.args) if is_traced else torch.jit.script(module)
            twin.save(paths[0])
            torch.export.save(part.export(), paths[1])
        args = [x.numpy() for x in part.args]
        runners = {path: functools.partial(tvmlite.load(path), *args) for path in paths}
        np.testing.assert_allclose(*(run() for run in runners.values()), atol=1e-4)
        turns = [[timeit.timeit(run, number=1) for run in runners.values()] for _ in range(TURNS)]
        scripted, exported = np.median(turns, axis=0)
        ratios.append(exported / scripted)
        print(f"{name:10}{scripted * 1e3:13.2f}{exported * 1e3:13.2f}{ratios[-1]:13.2f}")
    return max(ratios) <= 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*MODELS, "twins"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", default="eager,inductor,onnxruntime")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="0 only fills the folder")
    parser.add_argument("--goal", type=float, default=0, help="the geometric mean to reach")
    options = parser.parse_intermixed_args()
    warnings.filterwarnings("ignore")
    transformers.logging.disable_progress_bar()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(options.folder.resolve() / "inductor")
    torch._inductor.config.freezing = True
    torch.set_num_threads(options.threads)
    tvmlite.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    peers, ratios, holds = [*options.peers.split(","), "tvmlite"], [], True
    print(f"{'ms':10}" + "".join(f"{column:>13}" for column in (*peers, "speed-up", "memory")))
    for name in (name for name in options.names if name != "twins"):
        model = MODELS[name]()
        prepare(options.folder, name, model)
        times = race(name, model, options.folder / name, peers, options.rounds)
        if not options.rounds:
            continue
        cells = "".join(f"{times.get(peer, np.nan) * 1e3:13.1f}" for peer in peers)
        share = memory_share(name, options.folder)
        holds &= len(times) == len(peers) and share <= 1.25
        own = times.pop("tvmlite", np.nan)
        ratios.append(min(times.values()) / own)
        print(f"{name:10}{cells}{ratios[-1]:12.2f}x{share:12.2f}x", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"over the fastest peer: geometric mean {mean:.2f}x, lowest {min(ratios):.2f}x")
        holds &= mean >= options.goal and min(ratios) >= min(options.goal, 1)
    if "twins" in options.names:
        holds &= race_twins(options.folder / "twins")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
