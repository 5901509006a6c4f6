import shutil

import pytest
from notebooks import run_notebook


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_tour():
    shown = run_notebook("tour")
    assert "ValueError: no square root" in shown["stdout"]
    assert ">recent</td>" in shown["text/html"]
    assert shown["image/svg+xml"].count("<svg") == 3
