"""Makes the same call in PyTorch and in a compiled module, each on its own copy of everything."""

from __future__ import annotations

import copy
import functools
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.jit._fuser import optimized_execution

from tvmlite import _core
from tvmlite._errors import ExecutionError
from tvmlite._module import Module
from tvmlite._torch.scripting import as_scripted

_TORCH_ERRORS = (RuntimeError, torch.jit.Error, LookupError, ValueError)


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    arguments: dict[str, Any]
    state: dict[str, Any]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (torch.Tensor, np.ndarray)):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)


def _as_tensor(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array.detach().resolve_conj().resolve_neg()
    is_addressable = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    if not (is_addressable and array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="K")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not writable")  # it is only read
        return torch.from_numpy(array)


def _twin(value: Any) -> Any:
    """A deep copy with torch tensors, which have the same strides and overlap in the same way."""
    tensors = {id(leaf): _as_tensor(leaf) for leaf in _leaves(value)}
    spans: list[list[int]] = []
    for storage in sorted(
        (t.untyped_storage() for t in tensors.values()), key=lambda s: s.data_ptr()
    ):
        start, end = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        if spans and start < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    copies = {start: torch.empty(end - start, dtype=torch.uint8) for start, end in spans}
    twins: dict[int, Any] = {}
    for key, tensor in tensors.items():
        storage = tensor.untyped_storage()
        start = max(start for start in copies if start <= storage.data_ptr())
        shift = storage.data_ptr() - start
        copies[start][shift : shift + storage.nbytes()] = torch.empty(0, dtype=torch.uint8).set_(
            storage
        )
        offset = shift // tensor.element_size() + tensor.storage_offset()
        view: Any = torch.empty(0, dtype=tensor.dtype)
        twins[key] = view.set_(
            copies[start].untyped_storage(), offset, tensor.shape, tensor.stride()
        )
    return copy.deepcopy(value, memo=twins)


def _has_lost_numbers(graph: Any) -> bool:
    """Whether it is a saved trace that computes with Python numbers. Saving makes tensors of those,
    and only PyTorch's optimizations turn them back."""
    kinds = ("aten::add", "aten::sub", "aten::mul", "aten::div")
    for node in (node for kind in kinds for node in graph.findAllNodes(kind)):
        operand = node.inputsAt(1)
        if operand.type().kind() != "TensorType" or operand.node().kind() != "prim::Constant":
            continue
        tensor = operand.toIValue()
        place = node.sourceRange()
        may_be_traced = _core.traced_place(place) or place.lstrip().startswith('File "code/')
        was_saved = may_be_traced and not node.output().isCompleteTensor()
        if was_saved and isinstance(tensor, torch.Tensor) and tensor.dim() == 0:
            return True
    return False


def _attribute(owner: Any, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), owner)


class Reference:
    """One call, which PyTorch makes once and any number of compiled modules repeat."""

    def __init__(
        self, model: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.model = model
        self.methods = None if method == "forward" else [method]
        self._method = method
        self._arguments = (tuple(args), dict(kwargs))
        self._expected: tuple[Outcome, Any] | None = None

    def outcomes(self, module: Module) -> tuple[Outcome, Outcome]:
        """The compiled module's, and PyTorch's."""
        target = module if self._method == "forward" else module.methods[self._method]
        ours = self._call(target, (ExecutionError,))
        theirs, owner = self._expected = self._expected or self._run_in_torch(module)
        state = {}
        for path in module.attributes:
            try:
                state[path] = _attribute(owner, path)
            except (RuntimeError, AttributeError):
                continue  # it is inside an object whose class this process lacks
            ours.state[path] = module.attributes[path]
        return ours, theirs._replace(state=state)

    def _run_in_torch(self, module: Module) -> tuple[Outcome, Any]:
        # A deep copy would part views from their bases, and a saved copy does not.
        model = self.model
        if module.attributes:
            model = as_scripted(io.BytesIO(model.save_to_buffer()))
        name, outcomes = self._method, []
        overloads = [each for each in module.methods if re.fullmatch(rf"{name}__\d+", each)]
        targets = [getattr(model, each) for each in overloads]
        for target in targets or [model if name == "forward" else getattr(model, name)]:
            with torch.no_grad(), optimized_execution(_has_lost_numbers(target.inlined_graph)):
                outcomes.append(self._call(target, _TORCH_ERRORS))
            if outcomes[-1].error is None:
                return outcomes[-1], model
        return outcomes[0], model

    def _call(self, target: Callable[..., Any], errors: tuple[type[Exception], ...]) -> Outcome:
        args, kwargs = _twin(self._arguments)
        arguments = {
            **{f"argument {i}": arg for i, arg in enumerate(args)},
            **{f"argument {name}": arg for name, arg in kwargs.items()},
        }
        try:
            return Outcome(target(*args, **kwargs), None, arguments, {})
        except errors as error:
            return Outcome(None, error, arguments, {})
