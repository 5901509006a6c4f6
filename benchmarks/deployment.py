"""What a saved model costs to start and to keep, beside PyTorch and ONNX Runtime.

Each figure is the median over fresh processes. The models are written to
build/deployment once; delete that folder to write them again.
"""

import importlib.util
import shutil
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "deployment"
ROUNDS = 5

IMAGE = "x = np.ones((1, 3, 224, 224), 'f4')"
AUDIO = "x = np.ones((1, 576), 'f4')"
SESSION = "import onnxruntime; m = onnxruntime.InferenceSession('{}.onnx')"
LOAD = "import tvmlite; m = tvmlite.load('{}')"
JIT_LOAD = "import torch; torch.set_grad_enabled(False); m = torch.jit.load('{}.pt')"
TO_TORCH = "x = torch.from_numpy(x)"
SILERO_FEED = "{'input': x, 'state': np.zeros((2, 1, 128), 'f4'), 'sr': np.array(16000)}"


def ways_to_start(model: str, argument: str, call: str, feed: str) -> dict[str, list[str]]:
    return {
        "tvmlite .pt": [argument, LOAD.format(f"{model}.pt"), call],
        "tvmlite .tvml": [argument, LOAD.format(f"{model}.tvml"), call],
        "torch.jit.load": [argument, JIT_LOAD.format(model), TO_TORCH, call],
        "onnxruntime": [argument, SESSION.format(model), f"m.run(None, {feed})"],
    }


PROGRAMS = {
    "silero": ways_to_start("silero", AUDIO, "m(x[:, 64:], 16000)", SILERO_FEED),
    "resnet50": ways_to_start("resnet50", IMAGE, "m(x)", "{'x': x}"),
    "nothing": {"numpy": []},
}
REPORT = "print(time.monotonic(), open('/proc/self/status').read())"


def package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin, f"{name} is not installed"
    return Path(spec.origin).parent


def write_models() -> None:
    import torch
    import torchvision

    import tvmlite

    warnings.simplefilter("ignore")
    FOLDER.mkdir(parents=True, exist_ok=True)
    published = package_folder("silero_vad") / "data"
    shutil.copy(published / "silero_vad.onnx", FOLDER / "silero.onnx")
    shutil.copy(published / "silero_vad.jit", FOLDER / "silero.pt")
    network, image = torchvision.models.resnet50().eval(), torch.ones(1, 3, 224, 224)
    torch.onnx.export(network, (image,), FOLDER / "resnet50.onnx", input_names=["x"], dynamo=False)
    torch.jit.script(network).save(FOLDER / "resnet50.pt")
    for model in ("silero", "resnet50"):
        tvmlite.load(FOLDER / f"{model}.pt").save(FOLDER / f"{model}.tvml")


def start(lines: list[str]) -> tuple[float, float, float]:
    """Milliseconds to the first result, and the megabytes resident then and at the peak."""
    source = "\n".join(["import time, numpy as np", *lines, REPORT])
    began = time.monotonic()
    words = subprocess.check_output([sys.executable, "-c", source], cwd=FOLDER, text=True).split()
    resident, peak = (int(words[words.index(key) + 1]) / 1024 for key in ("VmRSS:", "VmHWM:"))
    return (float(words[0]) - began) * 1000, resident, peak


def megabytes(paths: list[Path]) -> float:
    return sum(path.stat().st_size for path in paths if path.is_file()) / 2**20


def main() -> None:
    if not all((FOLDER / name).exists() for name in ("resnet50.pt", "resnet50.tvml")):
        write_models()
    print(f"{'':26}{'first result':>14}{'resident':>12}{'peak':>12}")
    for model, runners in PROGRAMS.items():
        rounds = [[start(lines) for lines in runners.values()] for _ in range(ROUNDS)]
        medians = {}
        for runner, samples in zip(runners, zip(*rounds)):
            medians[runner] = took, resident, peak = [*map(statistics.median, zip(*samples))]
            print(f"{model:10}{runner:16}{took:11.0f} ms{resident:9.1f} MB{peak:9.1f} MB")
        if "torch.jit.load" in medians:
            ours, theirs = medians["tvmlite .pt"], medians["torch.jit.load"]
            print(
                f"{'':10}the .pt starts {theirs[0] / ours[0]:.1f} times as fast as in PyTorch, "
                f"with {ours[2] / theirs[2]:.0%} of its peak memory"
            )
    for name in ("tvmlite", "onnxruntime"):
        print(f"{name} takes {megabytes(list(package_folder(name).rglob('*'))):.1f} MB on disk")
    print(f"our extension takes {megabytes(list(package_folder('tvmlite').glob('*.so'))):.1f} MB")


if __name__ == "__main__":
    main()
