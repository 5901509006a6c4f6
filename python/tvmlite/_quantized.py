"""Quantised tensors, between PyTorch's form and the parts that the core keeps."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

DTYPE_NUMBERS = {"torch.qint8": 12, "torch.quint8": 13, "torch.qint32": 14}
_INTEGERS = {"torch.qint8": "int8", "torch.quint8": "uint8", "torch.qint32": "int32"}


@dataclass
class QuantizedTensor:
    """What a NumPy caller gets and may pass back. With an axis, each channel has its own scale."""

    integers: Any
    scale: Any
    zero_point: Any
    axis: int | None = None


def parts_of(tensor: Any) -> tuple[Any, ...] | None:
    """The integers, the scale, the zero point and any axis. None if we cannot hold the tensor."""
    if isinstance(tensor, QuantizedTensor):
        if tensor.axis is None:
            return tensor.integers, float(tensor.scale), int(tensor.zero_point)
        return tensor.integers, tensor.scale, tensor.zero_point, int(tensor.axis)
    if str(getattr(tensor, "dtype", None)) not in _INTEGERS or not tensor.is_cpu:
        return None
    torch = sys.modules["torch"]
    integers = torch.empty(0, dtype=getattr(torch, _INTEGERS[str(tensor.dtype)]))
    integers.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    return integers, *_parameters_of(tensor)


def _parameters_of(tensor: Any) -> tuple[Any, ...]:
    if tensor.qscheme() == sys.modules["torch"].per_tensor_affine:
        return tensor.q_scale(), tensor.q_zero_point()
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return scales, zero_points, tensor.q_per_channel_axis()


def make_tensor(fields: dict[str, Any]) -> object:
    """A tensor of PyTorch's if the integers are one."""
    parts = QuantizedTensor(**fields)
    if isinstance(parts.integers, np.ndarray):
        return parts
    torch, integers = sys.modules["torch"], parts.integers
    if parts.axis is not None:
        return torch._make_per_channel_quantized_tensor(*vars(parts).values())
    made = torch._make_per_tensor_quantized_tensor(
        integers.new_empty(0), parts.scale, parts.zero_point
    )
    return made.set_(
        integers.untyped_storage(), integers.storage_offset(), integers.shape, integers.stride()
    )


def packed_state(packed: Any) -> tuple[Any, str] | None:
    """The pickled state and the class of a quantised layer's parameters; None for other objects."""
    name = packed._type().qualified_name()
    if not name.endswith(("PackedParamsBase", "CellParamsBase")) or ".sparse." in name:
        return None
    state = packed.__getstate__()[0]
    if "Embedding" in name and state[3] == [4]:
        torch, (weight,) = sys.modules["torch"], state[1]
        pairs = weight.int_repr()
        integers = torch.stack([pairs & 15, pairs >> 4], -1).flatten()[: weight.numel()]
        weight = torch._make_per_channel_quantized_tensor(
            integers.view(weight.shape), *_parameters_of(weight)
        )
        state = state[0], [weight], *state[2:]
    return state, name
