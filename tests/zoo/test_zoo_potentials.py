"""Interatomic potentials: saved files give PyTorch's energies and forces without it."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from comparison import compare, map_tensors, to_numpy

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ROOT = Path(__file__).parents[2]
MODELS = runpy.run_path(str(ROOT / "benchmarks" / "potential_models.py"), run_name="potentials")
WITHOUT_PYTORCH = 'import sys\nsys.modules["torch"] = None\n'
CALLS = """
import pickle, tvmlite
model = tvmlite.load("model.pt")
model.save("model.tvml")
frames = pickle.load(open("frames", "rb"))
results = [[m(*args) for args in frames] for m in (model, tvmlite.load("model.tvml"))]
pickle.dump(results, open("results", "wb"))
"""
DYNAMICS = """
import runpy
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_without_pytorch(program, folder, *args):
    command = [sys.executable, "-c", WITHOUT_PYTORCH + program, *map(str, args)]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare_files(name, dtype, folder, *options):
    MODELS[name](dtype).save(folder / "model.pt")
    arguments = MODELS[f"{name}_arguments"]
    frames = [(*arguments(count, dtype, seed), *options) for seed, count in enumerate((21, 64, 2))]
    (folder / "frames").write_bytes(pickle.dumps(to_numpy(frames)))
    run_without_pytorch(CALLS, folder)

    def as_computed(tensor):
        """Both models widen some energies that they have computed in float32."""
        return torch.as_tensor(tensor).to(dtype)

    reference = torch.jit.load(folder / "model.pt")
    with torch.jit.optimized_execution(False):
        want = [reference(*args) for args in frames]
    for got in pickle.loads((folder / "results").read_bytes()):
        compare(*map_tensors(as_computed, (got, want)), strides=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_torchani(dtype, tmp_path):
    compare_files("ani", dtype, tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_mace_with_its_stress(dtype, tmp_path):
    training, compute_force, compute_virials, compute_stress = False, True, True, True
    compare_files("mace", dtype, tmp_path, training, compute_force, compute_virials, compute_stress)


def test_the_example_conserves_energy(tmp_path):
    MODELS["ani"](torch.float64).save(tmp_path / "ani.pt")
    table = run_without_pytorch(DYNAMICS, tmp_path, ROOT / "examples/ase_dynamics.py", "ani.pt")
    _, _, kinetic, total = np.loadtxt(table.splitlines(), skiprows=1).T
    assert len(total) == 101 and np.ptp(kinetic) > 0.1
    assert np.ptp(total) < 0.01 * np.ptp(kinetic)
