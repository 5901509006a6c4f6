"""The notebooks that need real models. Each checks its own numbers against PyTorch."""

import shutil

import pytest
from notebooks import run_notebook


def test_voice_activity():
    shown = run_notebook("voice_activity")
    assert "image/png" in shown
    assert "((2, 1, 128), (0,))" in shown["text/plain"]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_deploy_classifier():
    assert "military uniform" in run_notebook("deploy_classifier")["text/plain"]
