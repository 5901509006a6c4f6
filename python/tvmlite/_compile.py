"""From a PyTorch model to a compiled module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tvmlite import _core
from tvmlite._interop import check_default_dtype
from tvmlite._module import Module, checked_module


def passes() -> list[str]:
    """The names that `compile` accepts in `disable`, in the order that the passes run."""
    return _core.passes()


@contextmanager
def needs_torch(feature: str) -> Iterator[None]:
    """Around imports: says what to do if PyTorch is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"{feature} needs PyTorch: pip install 'tvmlite[torch]'. "
            "tvmlite.load runs a saved module without it.",
            name="torch",
        ) from None


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def compile(
    model: object,
    *,
    optimize: bool = True,
    disable: Iterable[str] = (),
    methods: Iterable[str] | None = None,
) -> Module:
    """Compiles a TorchScript model, for every shape and dtype. This needs PyTorch.

    Args:
        model: A scripted, traced, frozen or loaded module or function; the path or file of a
            `.pt`; or a plain `nn.Module` or function, which is scripted first.
        optimize: If false, only the folding that drops dead branches is done.
        disable: Passes to leave out, from `tvmlite.passes()`.
        methods: Just these methods, each of which must compile. By default `forward` must, and
            any other that cannot raises when it is called.

    Raises:
        UnsupportedError: Lists every operator that is missing, with its source line.
    """
    disabled = _names(disable)
    if unknown := [name for name in disabled if name not in passes()]:
        raise ValueError(f"no pass is named {unknown[0]!r}; there are {', '.join(passes())}")
    with needs_torch("tvmlite.compile"):
        from tvmlite._torch import describe

    check_default_dtype()
    description = describe(model, None if methods is None else _names(methods))
    return checked_module(_core.compile(description, optimize, tuple(disabled)))
