"""The five commands, and how they fail."""

import json
import os
import pty
import subprocess
import sys
from typing import Dict

import numpy as np
import pytest
import torch
from torch import nn

import tvmlite
from tvmlite._cli import main

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Model(nn.Module):
    def forward(self, x, scale: float = 2.0, label: str = "none"):
        return x.view(-1, 3) * scale, {"sizes": x.size()}, label

    @torch.jit.export
    def total(self, parts: Dict[str, torch.Tensor]):
        return parts["x"].sum()

    @torch.jit.export
    def in_mkldnn(self, x):
        return x.to_mkldnn()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("models")
    torch.jit.script(Model()).save(path / "model.pt")
    tvmlite.compile(path / "model.pt").save(path / "ready.tvml")
    torch.save(nn.Linear(1, 1).state_dict(), path / "weights.pt")
    np.save(path / "x.npy", X)
    np.savez(path / "named.npz", x=X)
    np.savez(path / "unnamed.npz", X)
    (path / "text.npy").write_text("1, 2")
    return path


@pytest.fixture
def shell(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_check(shell):
    status, out, _ = shell("check model.pt")
    assert (
        status == 0 and "in_mkldnn() will raise" in out and "forward(), total() is supported" in out
    )
    status, out, _ = shell("check model.pt --method in_mkldnn")
    assert status == 1 and "aten::to_mkldnn" in out and "return x.to_mkldnn()" in out


def test_compile(shell):
    assert shell("compile model.pt")[0] == 0
    assert tvmlite.load("model.tvml")(X)[2] == "none"
    assert shell("compile model.pt -o one.tvml --method total --no-optimize")[0] == 0
    assert list(tvmlite.load("one.tvml").methods) == ["total"]


@pytest.mark.parametrize(
    "inputs", ["x.npy -3 hi", "named.npz label=hi scale=-3", "unnamed.npz --method forward -3.0 hi"]
)
def test_run(shell, inputs):
    assert shell(f"run ready.tvml {inputs} -o y.npz")[0] == 0
    with np.load("y.npz") as saved:
        np.testing.assert_array_equal(saved["output.0"], X * -3)
        assert saved["output.1.sizes"].tolist() == [2, 3] and saved["output.2"] == "hi"


def test_run_prints_or_saves_one_array(shell):
    command = "run ready.tvml --method total parts=named.npz"
    assert shell(command) == (0, "output: float32[]\n15.0\n", "")
    assert shell(f"{command} -o y.npy")[0] == 0 and np.load("y.npy") == 15


def test_inspect(shell):
    assert "forward(x: Tensor, scale: float = 2.0" in shell("inspect ready.tvml")[1]
    assert "aten::sum" in shell("inspect ready.tvml --ir --method total")[1]
    assert "as converted" in shell("inspect ready.tvml --explain")[1]


def test_bench(shell, folder):
    status, out, _ = shell("bench ready.tvml random:4x3 --seconds 0 --profile --trace trace.json")
    assert status == 0 and "median" in out and "Operator" in out
    assert json.loads((folder / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("command", ["", "check", "compile", "run", "inspect", "bench"])
def test_help(shell, command):
    status, out, _ = shell(f"{command} --help")
    assert status == 0 and "Exit status" in out


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "--help"),
        ("run ready.tvml --fast", 2, "unrecognized arguments: --fast"),
        ("check absent.pt", 2, "absent.pt: No such file"),
        ("check weights.pt", 2, "state_dict"),
        ("compile ready.tvml", 2, "the model itself"),
        ("compile model.pt --disable everything", 2, "no pass is named"),
        ("compile model.pt -o absent/out.tvml", 2, "No such file"),
        ("compile model.pt --method in_mkldnn", 1, "aten::to_mkldnn"),
        ("run model.pt x.npy --mutable absent", 2, "cannot be mutable"),
        ("run ready.tvml", 2, "'x'"),
        ("run ready.tvml absent.npy", 2, "absent.npy: No such file"),
        ("run ready.tvml text.npy", 2, "np.save"),
        ("run ready.tvml x.npy --method nope", 2, "no method 'nope'"),
        ("run ready.tvml x.npy -o y.npy", 2, "name a .npz"),
        ("run ready.tvml x.npy --threads 0", 2, "thread"),
        ("run ready.tvml random:5", 1, "aten::view"),
        ("inspect ready.tvml --graph picture.docx", 2, ".svg"),
    ],
)
def test_a_mistake_gets_one_line(shell, command, status, message):
    got, out, err = shell(command)
    assert (got, out) == (status, "")
    assert message in err and err.count("\n") == 1


def test_long_work_shows_progress_on_a_terminal(folder):
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "tvmlite", "bench", "ready.tvml", "x.npy", "--seconds", "0.6"]
    subprocess.run(command, cwd=folder, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    shown = os.read(controller, 4096)
    os.close(controller)
    assert b"Timing forward ... " in shown and shown.endswith(b"\r\x1b[K")
