"""Prints the zoo's timings. With ZOO_TABLE=docs/models.md, also writes them into that page."""

import importlib.util
import os
import platform
import re
from pathlib import Path

import torch
import zoo_harness

import tvmlite

if not all(map(importlib.util.find_spec, ("torchvision", "timm", "transformers"))):
    collect_ignore_glob = ["test_*.py"]


def processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def pytest_terminal_summary(terminalreporter):
    if not zoo_harness.timings:
        return
    caption = f"{processor()}, {tvmlite.get_num_threads()} threads, torch {torch.__version__}."
    text = "\n".join([caption, "", *zoo_harness.timing_table()])
    terminalreporter.write_line(f"\n{text}")
    if "ZOO_TABLE" in os.environ:
        page, mark = Path(os.environ["ZOO_TABLE"]), "<!-- timings -->"
        before, _, after = page.read_text().split(mark)
        page.write_text(f"{before}{mark}\n{text}\n{mark}{after}")
