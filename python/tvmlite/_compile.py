"""From a PyTorch model or a file to a compiled module."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast

from tvmlite import _core
from tvmlite._export import exported_program_of
from tvmlite._files import PathOrFile, is_path_or_file, read_instance
from tvmlite._interop import check_default_dtype
from tvmlite._module import Module, checked_module
from tvmlite._options import checked_options


@contextmanager
def needs_torch(feature: str) -> Iterator[None]:
    """Around imports: says what to do if PyTorch is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"{feature} needs PyTorch: pip install torch. "
            "tvmlite.load opens a saved model without it.",
            name="torch",
        ) from None


def _new_module(instance: _core.Instance) -> Module:
    module = checked_module(instance)
    if warning := _core.warning(instance):
        warnings.warn(warning, stacklevel=3)
    return module


def compile(
    model: object,
    *,
    optimize: bool = True,
    disable: Iterable[str] = (),
    methods: Iterable[str] | None = None,
    mutable: Iterable[str] = (),
    strict: bool = True,
    weights: str | None = None,
) -> Module:
    """Compiles a PyTorch model, for every shape and dtype.

    Args:
        model: A scripted, traced, frozen or loaded module or function; an `ExportedProgram`; a
            plain `nn.Module` or function, which is scripted first; or a path or a binary file, as
            for `load`.
        optimize: If false, only the folding that drops dead branches is done.
        disable: Passes to leave out, from `tvmlite.passes()`.
        methods: Just these methods, each of which must compile. By default `forward` must, and
            any other that cannot raises when it is called.
        mutable: Dotted paths of attributes that stay assignable. Any other that the program never
            writes is a constant. The path of a submodule stands for all of its attributes.
        strict: If false, a missing operator raises only when a call reaches it.
        weights: "float16", "bfloat16", "int8" or "int4", to round the layers' constant weights to
            that width. The module is then smaller and often faster, and less exact.

    Raises:
        UnsupportedError: Lists every operator that is missing, with its source line.
    """
    options = checked_options(optimize, disable, methods, mutable, strict, weights)
    if is_path_or_file(model):
        return _new_module(read_instance(cast(PathOrFile, model), options))
    if (program := exported_program_of(model)) is not None:
        from tvmlite._export.programs import transcribe_program

        check_default_dtype()
        return _new_module(_core.load_transcript(transcribe_program(program), options))
    with needs_torch("Compiling a model that is not in a file"):
        from tvmlite._torch import describe

    check_default_dtype()
    return _new_module(_core.compile(describe(model), options))


def load(
    file: PathOrFile,
    *,
    optimize: bool = True,
    disable: Iterable[str] = (),
    methods: Iterable[str] | None = None,
    mutable: Iterable[str] = (),
    strict: bool = True,
    weights: str | None = None,
) -> Module:
    """Opens a model from a path or a binary file. This needs no PyTorch.

    The file is TorchScript (.pt, .ptl), an exported program (.pt2) or what `Module.save` wrote
    (.tvml); its content tells which. The options are those of `compile`. A .tvml file also keeps
    the ones that it was compiled with.

    Raises:
        FormatError: The file is damaged, truncated, too new or of another kind.
        UnsupportedError: Lists every operator that is missing, with its source line.
    """
    options = checked_options(optimize, disable, methods, mutable, strict, weights)
    return _new_module(read_instance(file, options))
