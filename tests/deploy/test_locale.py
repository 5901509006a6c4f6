"""A host that has chosen a locale with a decimal comma changes no result."""

import io
import locale
import shutil
import subprocess

import pytest
import torch

import tvmlite

# A locale of this one category builds in a moment.
DEFINITION = """LC_NUMERIC
decimal_point ","
thousands_sep "."
grouping 3
END LC_NUMERIC
"""


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """Call it to switch."""
    if shutil.which("localedef"):
        command = ["localedef", "--force", str(tmp_path / "comma")]
        subprocess.run(command, input=DEFINITION.encode(), capture_output=True, check=False)
    if not (tmp_path / "comma" / "LC_NUMERIC").exists():
        pytest.skip("needs localedef, and its character maps")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    yield lambda: locale.setlocale(locale.LC_NUMERIC, "comma")
    locale.setlocale(locale.LC_NUMERIC, before)


def speak(x, value: float, text: str):
    spoken = [str(value), "{}".format([value]), "%f %e" % (value, value), str(x * 0.25), str(1.5)]
    return spoken, float(text), torch.dropout(x, value - 2, False).dim()


def observe(scripted):
    module, file = tvmlite.compile(scripted), io.BytesIO()
    module.save(file)
    x = torch.tensor([1.5e-7, 2.5e-7])
    with pytest.raises(tvmlite.ExecutionError) as bad_probability:
        module(x, 3.5, "1")
    with pytest.raises(tvmlite.ExecutionError) as bad_text:
        module(x, 2.5, "1,25")
    errors = str(bad_probability.value), str(bad_text.value)
    return module(x, 2.5, "1.25"), errors, module.ir(), module.ir(stage="bytecode"), file.getvalue()


def test_a_decimal_comma_changes_nothing(decimal_comma):
    scripted = torch.jit.script(speak)
    expected = observe(scripted)
    assert expected[0] == scripted(torch.tensor([1.5e-7, 2.5e-7]), 2.5, "1.25")
    decimal_comma()
    assert locale.localeconv()["decimal_point"] == ","
    assert observe(scripted) == expected
