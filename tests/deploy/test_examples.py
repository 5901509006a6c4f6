"""The examples of deployment, run as their readers would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import specimen
import torch
from archive_files import SILERO

import tvmlite

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "build" / "lib"

# Every process of the cluster starts with this.
SITE = """
import sys

sys.modules["torch"] = None

def keep_to_loopback(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(args[1], tuple):
        if args[1][0] != "127.0.0.1":
            raise RuntimeError(f"{event} to {args[1]}")

sys.addaudithook(keep_to_loopback)
"""


@pytest.mark.skipif(not (LIBRARY / "libtvmlite.so").exists(), reason="needs `make lib`")
def test_the_c_example(tmp_path):
    program = tmp_path / "call"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/csrc/include"]
    linking = [f"-L{LIBRARY}", "-ltvmlite", f"-Wl,-rpath,{LIBRARY}", "-o", program]
    subprocess.run(["cc", *flags, ROOT / "examples/call_from_c.c", *linking], check=True)

    printed = subprocess.check_output([program, specimen.VERSION_1, "0.5", "1", "2"], text=True)
    expected = tvmlite.load(specimen.VERSION_1)(np.array([[0.5, 1, 2]], np.float32))
    np.testing.assert_allclose(np.array(printed.split(), float), expected[0], 1e-5)
    failed = subprocess.run([program, specimen.VERSION_1, "1"], capture_output=True, text=True)
    assert failed.returncode == 1 and "aten::linear" in failed.stderr

    audio = torch.randn(1, 512)
    printed = subprocess.check_output(
        [program, SILERO, *map(str, audio[0].tolist()), "--", "16000"]
    )
    assert float(printed) == pytest.approx(torch.jit.load(SILERO)(audio, 16000).item(), abs=1e-5)


def run_without_torch(folder, *command):
    pytest.importorskip("distributed")
    (folder / "sitecustomize.py").write_text(SITE)
    paths = [folder, ROOT / "examples", Path(tvmlite.__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    subprocess.run([sys.executable, *command], env=environment, cwd=folder, check=True, timeout=300)


def test_no_result_is_lost_when_a_dask_worker_is_killed(tmp_path):
    run_without_torch(tmp_path, Path(__file__).with_name("kill_a_worker.py"), specimen.VERSION_1)


@pytest.mark.slow
def test_the_dask_example(tmp_path):
    inputs = np.random.default_rng(0).random((70, 3), np.float32)
    np.save(tmp_path / "in.npy", inputs)
    example = ROOT / "examples/dask_inference.py"
    run_without_torch(tmp_path, example, specimen.VERSION_1, "in.npy", "out.npy")
    expected = tvmlite.load(specimen.VERSION_1)(inputs)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, 1e-5)
