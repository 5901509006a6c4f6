"""Runs the notebooks in examples/."""

from pathlib import Path

import nbclient
import nbformat


def run_notebook(name):
    """All that its cells showed, as {MIME type or "stdout": text}. A cell that fails raises."""
    notebook = nbformat.read(Path(__file__).parent.parent / "examples" / f"{name}.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600).execute()
    shown = {}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        for kind, text in (output.get("data") or {output.name: output.text}).items():
            shown[kind] = shown.get(kind, "") + text
    return shown
