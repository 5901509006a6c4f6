"""A wheel made from the sdist, and an install from git, each in a clean environment.

Both build from the last commit, and need the package index.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import specimen
import torch
from archive_files import SILERO

import tvmlite

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]

CHECK = """
import importlib.util, sys, numpy as np, tvmlite
assert importlib.util.find_spec("torch") is None and tvmlite.__file__.startswith(sys.prefix)
cases = np.load("cases.npz")
speech = tvmlite.load("silero_vad.jit")(cases["audio"], 16000)
np.testing.assert_allclose(speech, cases["speech"], atol=1e-4)
np.testing.assert_allclose(tvmlite.load("network.tvml")(cases["image"]), cases["scores"], atol=1e-4)
product = tvmlite.load("version1.tvml").multiply(cases["matrix"], cases["matrix"])
np.testing.assert_allclose(product, cases["product"])
assert "tvmlite/.libs/libscipy_openblas" in open("/proc/self/maps").read()
"""


def run(*command, cwd):
    hidden = ("PYTHONPATH", "TVMLITE_OPENBLAS")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    subprocess.run(command, cwd=cwd, env=environment, check=True)


def new_environment(folder):
    run(sys.executable, "-m", "venv", folder, cwd=folder.parent)
    return folder / "bin"


def network():
    """ResNet-18 where there is torchvision, and otherwise its stem."""
    if importlib.util.find_spec("torchvision"):
        import torchvision

        return torchvision.models.resnet18().eval()
    stem = torch.nn.Conv2d(3, 64, 7, 2, 3), torch.nn.BatchNorm2d(64), torch.nn.MaxPool2d(3, 2, 1)
    return torch.nn.Sequential(*stem).eval()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    silero, vision = torch.jit.load(SILERO), network()
    shutil.copy(SILERO, folder)
    tvmlite.compile(vision).save(folder / "network.tvml")
    shutil.copy(specimen.VERSION_1, folder)
    audio, image = torch.randn(1, 512), torch.randn(1, 3, 64, 64)
    matrix = torch.rand(200, 200, dtype=torch.float64) / 10
    with torch.no_grad():
        results = {"speech": silero(audio, 16000), "scores": vision(image)}
    results["product"] = torch.softmax(matrix @ matrix, 1)
    np.savez(folder / "cases.npz", audio=audio, image=image, matrix=matrix, **results)
    np.save(folder / "audio.npy", audio)
    return folder


def check_installation(programs, models):
    run(programs / "python", "-c", CHECK, cwd=models)
    output = programs / "speech.npy"
    run(programs / "tvmlite", "run", SILERO.name, "audio.npy", "16000", "-o", output, cwd=models)
    np.testing.assert_allclose(np.load(output), np.load(models / "cases.npz")["speech"], atol=1e-4)


def test_a_wheel_from_the_sdist(tmp_path, models):
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    builder = new_environment(tmp_path / "builder")
    run(builder / "pip", "install", "--quiet", "build", cwd=tmp_path)
    run(builder / "python", "-m", "build", "--outdir", "dist", "source", cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    sizes = {item.filename: item.file_size for item in zipfile.ZipFile(wheel).infolist()}
    assert {"tvmlite/py.typed", "tvmlite/_core.pyi", "tvmlite/.libs/LICENSE.txt"} <= set(sizes)
    assert f"tvmlite-{tvmlite.__version__}.dist-info/licenses/LICENSE" in sizes
    (extension,) = (size for name, size in sizes.items() if name.startswith("tvmlite/_core.cp"))
    assert extension < 8_000_000

    programs = new_environment(tmp_path / "clean")
    run(programs / "pip", "install", "--quiet", wheel, cwd=tmp_path)
    check_installation(programs, models)


def test_the_sdist_has_all_that_building_and_testing_need(tmp_path):
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    run("make", "sdist", cwd=tmp_path / "source")
    (sdist,) = tmp_path.glob("source/dist/*.tar.gz")
    run("tar", "--extract", "--strip-components=1", "--file", sdist, cwd=tmp_path)
    tracked = subprocess.check_output(["git", "ls-files"], cwd=tmp_path / "source", text=True)
    missing = [name for name in tracked.splitlines() if not (tmp_path / name).exists()]
    assert missing == [".ci/run", ".gitignore"]
    run("make", "lib", "OPTIMIZE=-O0", cwd=tmp_path)
    assert (tmp_path / "build/lib/libtvmlite.so").exists()


def test_an_install_from_git(tmp_path, models):
    programs = new_environment(tmp_path / "clean")
    run(programs / "pip", "install", "--quiet", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    check_installation(programs, models)
