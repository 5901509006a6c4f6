"""The samples in the README and the manual run, those of each page as one script."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from ir_text import normalized

import tvmlite
from tvmlite._cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_samples_run(page, tmp_path, monkeypatch, request):
    """Shell lines that call tvmlite run after the page's Python, which makes their files."""
    threads = tvmlite.get_num_threads()
    request.addfinalizer(lambda: tvmlite.set_num_threads(threads))
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "samples.py"  # torch.jit.script reads its source from a file
    script.write_text("\n".join(blocks(page, "python")))
    runpy.run_path(str(script), run_name=f"samples_{page.stem.replace('-', '_')}")
    for command in re.findall(r"(?m)^tvmlite (.*)", "".join(blocks(page, "sh"))):
        assert main(shlex.split(command, comments=True)) == 0, command


def test_the_walkthrough_shows_the_real_listings(tmp_path, monkeypatch, capsys):
    page = ROOT / "docs" / "walkthrough.md"
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "samples.py"
    script.write_text("\n".join(blocks(page, "python")))
    runpy.run_path(str(script), run_name="walkthrough")
    printed = capsys.readouterr().out.strip().split("\n\n")
    assert list(map(normalized, blocks(page, "text"))) == list(map(normalized, printed))
