"""Differentiating a compiled method from outside."""

import threading
from collections.abc import Callable
from typing import Any

from tvmlite import _core
from tvmlite._module import Method, Module


def vjp(
    function: Module | Method, /, *args: Any, **kwargs: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Calls a module or a method, and gives its result with a function for its gradients.

    >>> energy, pull = tvmlite.vjp(m, positions, species)
    >>> slope, _ = pull(np.ones_like(energy))

    `pull` takes a cotangent with the structure of the result, and gives the gradient of each
    positional argument. None stands for whatever is not a floating tensor, in both directions. As
    in `torch.func.vjp`, keyword arguments are passed on and get no gradient.
    """
    result, pullback = _core.vjp(function, *args, **kwargs)
    count, lock = len(args), threading.Lock()

    def pull(cotangent: Any, /) -> tuple[Any, ...]:
        with lock:
            return pullback(cotangent)[:count]

    return result, pull
