"""Makes archives around handwritten code, and compares what an archive does with PyTorch."""

import io
import textwrap

import torch
from archive_files import load, zipped
from comparison import compare_programs

CODE = "code/__torch__.py"
MODULE = "class M(Module):\n  __parameters__ = []\n  __buffers__ = []\n"


def load_in_torch(archive):
    return torch.jit.load(io.BytesIO(archive))


def handwritten(methods, *, rest="", version=10):
    """A module `__torch__.M` with no fields. `rest` has the other classes and functions."""
    code = MODULE + textwrap.indent(textwrap.dedent(methods), "  ") + "\n" + textwrap.dedent(rest)
    root = b"\x80\x02c__torch__\nM\n)\x81}b."
    return zipped(
        {"version": f"{version}\n", "constants.pkl": b"\x80\x02).", "data.pkl": root, CODE: code}
    )


def with_forward(parameters, result, body, **options):
    header = f"def forward(self: __torch__.M, {parameters}) -> {result}:\n"
    return handwritten(header + textwrap.indent(textwrap.dedent(body), "  "), **options)


def assert_file_matches(archive, *calls, method="__call__"):
    """Against torch.jit.load of the same file, on each tuple of arguments in turn."""
    ours, theirs = (getattr(open_(archive), method) for open_ in (load, load_in_torch))
    for args in calls:
        compare_programs(ours, theirs, args)
