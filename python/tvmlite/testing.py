"""Checks a compiled model against PyTorch, for test suites."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any, cast

from tvmlite._compile import compile, needs_torch
from tvmlite._files import PathOrFile, is_path_or_file, read_contents
from tvmlite._options import passes

__all__ = ["assert_matches"]


def assert_matches(
    scripted: object,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    method: str = "forward",
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Makes one call in PyTorch and in tvmlite, and compares all that a caller can see.

    That is whether it raises; the values, dtypes, shapes and strides of the result; the arguments
    and the module's state afterwards; and which of these share memory. Both run on copies, so
    `scripted` and the arguments stay as they are.

    Args:
        scripted: Anything that `tvmlite.compile` takes.
        args: The call's arguments. Tensors may be PyTorch's or NumPy's.
        rtol: By default 1e-4 for float32, 1e-9 for float64, 2e-3 for float16 and 1.6e-2 for
            bfloat16. Integers must be equal.
        atol: By default `rtol` times the median size of the expected values, or of 0.01.

    Raises:
        AssertionError: Says what differs and by how much, and which pass makes the difference.
    """
    __tracebackhide__ = True
    if not isinstance(args, (tuple, list)):
        raise TypeError("args must be a tuple of the call's arguments, such as (x,)")
    with needs_torch("tvmlite.testing"):
        from tvmlite._export.reference import reference_for
        from tvmlite._torch.differences import Tolerance, differences

    contents = read_contents(cast(PathOrFile, scripted)) if is_path_or_file(scripted) else None
    if contents is not None:  # we name a file of the wrong kind better than PyTorch does
        compile(io.BytesIO(contents), optimize=False, strict=False)
        scripted = io.BytesIO(contents)
    reference = reference_for(scripted, method, args, kwargs or {})

    def compare(**options: Any) -> list[str]:
        model = reference.model if contents is None else io.BytesIO(contents)
        module = compile(model, methods=reference.methods, **options)
        return differences(*reference.outcomes(module), Tolerance(rtol, atol))

    if not (found := compare()):
        return
    if compare(optimize=False):
        verdict = "No pass is the cause: they differ with optimize=False too."
    elif causes := [name for name in passes() if not compare(disable=[name])]:
        verdict = "They match with " + ", or with ".join(f"disable=[{n!r}]" for n in causes) + "."
    else:
        verdict = "They match with optimize=False, though no single pass makes the difference."
    raise AssertionError("\n  ".join(["tvmlite and PyTorch differ:", *found]) + f"\n{verdict}")
