"""A published file, silero-vad's, in processes where PyTorch cannot be imported."""

import subprocess
import sys

import numpy as np
import torch
from archive_files import SILERO

PROGRAM = """
import sys
sys.modules["torch"] = None
import numpy as np, tvmlite
from tvmlite._cli import main

model = sys.argv[1]
detector = tvmlite.load(model)
np.save("speech.npy", [detector(chunk, 16000) for chunk in np.load("audio.npy")])
assert tvmlite.compile(model).sample_rates == [8000, 16000]
np.save("chunk.npy", np.load("audio.npy")[0])
for command in [
    ["check", model],
    ["inspect", model],
    ["bench", model, "chunk.npy", "16000", "--seconds", "0"],
    ["run", model, "chunk.npy", "16000", "-o", "first.npy"],
    ["compile", model, "-o", "silero.tvml"],
    ["check", "silero.tvml"],
]:
    assert main(command) == 0, command
"""


def test_silero_vad_runs_from_python_and_from_the_command_line(tmp_path):
    audio, reference = torch.randn(4, 1, 512), torch.jit.load(SILERO)
    np.save(tmp_path / "audio.npy", audio)
    subprocess.run([sys.executable, "-c", PROGRAM, SILERO], cwd=tmp_path, check=True)
    expected = torch.stack([reference(chunk, 16000) for chunk in audio]).detach().numpy()
    np.testing.assert_allclose(np.load(tmp_path / "speech.npy"), expected, atol=1e-5)
    np.testing.assert_allclose(np.load(tmp_path / "first.npy"), expected[0], atol=1e-5)
