"""The rare and slow cases of the boundary, which the extension calls by name.

PyTorch is used only for callers who hold its tensors, and so have imported it.
"""

from __future__ import annotations

import collections
import enum
import functools
import reprlib
import sys
import types
import warnings
from typing import Any, NoReturn

import numpy as np

from tvmlite import _quantized, _torch_memory
from tvmlite._errors import UnsupportedError
from tvmlite._export import objects

# The integers that stand for these in a script.
_DTYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    9: "complex64",
    10: "complex128",
    11: "bool",
    15: "bfloat16",
    27: "uint16",
    28: "uint32",
    29: "uint64",
}
_MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_COMPLEX, _BFLOAT16 = (9, 10), 15


@functools.cache
def _torch() -> Any:
    import torch

    return torch


@functools.cache
def option_numbers() -> dict[object, int]:
    names = [*_DTYPES.items(), *enumerate(_MEMORY_FORMATS), (0, "strided")]
    return {getattr(_torch(), name): number for number, name in names}


def option_number(option: object) -> int:
    """The integer for a torch dtype, layout or memory format."""
    try:
        return _quantized.DTYPE_NUMBERS.get(str(option)) or option_numbers()[option]
    except KeyError:
        raise UnsupportedError(f"{option} is not supported") from None


def check_default_dtype() -> None:
    """Warns the caller of the function that calls this one."""
    torch = _torch()
    if (dtype := torch.get_default_dtype()) is not torch.float32:
        warnings.warn(
            f"PyTorch's default dtype is {dtype}, but tvmlite's is always float32: where a script "
            "makes floats from integers or from nothing, give it the dtype",
            stacklevel=3,
        )


def _refuse_tensor(tensor: Any, name: str) -> NoReturn:
    if not tensor.is_cpu:
        problem = f"is on {tensor.device}, and tvmlite runs on the CPU: pass .cpu() of it"
    elif tensor.is_nested:
        problem = "is a nested tensor: pad it, or pass its parts one by one"
    elif tensor.layout not in option_numbers():
        problem = f"has the layout {tensor.layout}: pass .to_dense() of it"
    elif tensor.is_quantized:
        problem = "is quantized to fewer than 8 bits: pass .dequantize() of it"
    elif tensor.dtype not in option_numbers():
        problem = f"has the dtype {tensor.dtype}, which is not supported: convert it with .to()"
    else:
        problem = "has no memory behind it"
    raise UnsupportedError(f"argument '{name}' {problem}")


def describe_tensor(
    tensor: Any, name: str, takes_gradients: bool
) -> tuple[Any, int, int, int, Any, Any, bool]:
    """The owner of the tensor or of an addressable copy, and its address, offset and layout."""
    try:  # Sparse and nested tensors lack one of these.
        dtype, address, sizes = option_numbers()[tensor.dtype], tensor.data_ptr(), tensor.shape
    except (KeyError, RuntimeError):
        _refuse_tensor(tensor, name)
    if not tensor.is_cpu or (not address and tensor.numel()):
        _refuse_tensor(tensor, name)
    check_default_dtype()
    requires_grad = tensor.requires_grad
    if requires_grad and not takes_gradients and _torch().is_grad_enabled():
        warnings.warn(
            f"argument '{name}' requires gradients, but none flow back through a compiled module: "
            "use tvmlite.vjp to get them, pass .detach() of it, or call under torch.no_grad()",
            stacklevel=2,
        )
    unaligned = address % 8 and address % tensor.dtype.to_real().itemsize
    if unaligned or tensor.is_neg() or (dtype in _COMPLEX and tensor.is_conj()):
        tensor = tensor.detach().clone()
        address = tensor.data_ptr()
    owner = tensor, tensor.untyped_storage()
    return owner, address, tensor.storage_offset(), dtype, sizes, tensor.stride(), requires_grad


def make_tensor(array: Any, dtype_number: int, owner: object, byte_offset: int) -> Any:
    """A torch tensor over the elements of `array`, which lie in the memory of `owner`, if any."""
    torch = _torch()
    if isinstance(owner, tuple) and array.size:
        dtype, size = getattr(torch, _DTYPES[dtype_number]), array.itemsize
        strides = [stride // size for stride in array.strides]
        return _torch_memory.view(owner, dtype, array.shape, strides, byte_offset // size)
    if owner is not None and (not array.flags.writeable or min(array.strides, default=0) < 0):
        array = array.copy(order="K")  # A tensor can be neither read-only nor reversed.
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if dtype_number == _BFLOAT16 else tensor


def keep(owner: _torch_memory.Owner) -> _torch_memory.Owner:
    return _torch_memory.keep(owner)


def as_bfloat16(array: Any) -> Any:
    """The same bits, for a caller who has the type."""
    if not sys.modules.get("ml_dtypes"):
        raise UnsupportedError(
            "NumPy has no bfloat16: import ml_dtypes, which adds it; pass a torch tensor, and "
            "results are torch tensors too; or end the script with .float()"
        )
    return array.view(sys.modules["ml_dtypes"].bfloat16)


def addressable_copy(array: Any) -> Any:
    """An aligned copy in the machine's byte order, with the same dim order."""
    return np.asarray(array).astype(array.dtype.newbyteorder("="), order="K")


def finish_write(original: Any, stand_in: Any) -> None:
    """Makes a program's write visible: in the original of a copy, and to autograd."""
    if isinstance(original, np.ndarray):
        np.copyto(np.asarray(original), stand_in)
    elif stand_in is not None:
        original.detach().copy_(stand_in)
    elif not original.is_inference():
        _torch().autograd.graph.increment_version(original)


def check_apart(loans: list[tuple[Any, str, bool, bool]]) -> None:
    from tvmlite import _overlap

    _overlap.check_apart(loans)


def _own_name(qualified_name: str) -> str:
    return qualified_name.rpartition(".")[2]


def _qualified_name(cls: type) -> str:
    module = "" if cls.__module__ == "__main__" else f"{cls.__module__}."
    return f"__torch__.{module}{cls.__name__}"


def _find_class(qualified_name: str) -> Any:
    """The Python class that a script class was compiled from, if this process has it."""
    state = sys.modules.get("torch.jit._state")
    if state and (found := state._get_python_class(qualified_name)):
        return found
    path = [part for part in qualified_name.split(".")[1:-1] if "_torch_mangle_" not in part]
    members = getattr(sys.modules.get(".".join(path) or "__main__"), "__dict__", {})
    found = members.get(_own_name(qualified_name))
    return found if isinstance(found, type) else None


def script_class_name(value: object, expected: str | None) -> str | None:
    """The name that a script knows the object's class by; None if it is not the expected one."""
    cls = type(value)
    if expected is None and objects.is_container(cls):
        return _qualified_name(cls)
    if not hasattr(value, "__dict__") or isinstance(value, (type, enum.Enum)) or callable(value):
        return None
    if expected is not None:
        return expected if cls.__name__ == _own_name(expected) else None
    return _qualified_name(cls)


def describe_enum_member(value: object) -> tuple[str, dict[str, object]] | None:
    """Its class's name in a script, and its fields; None if a script has no such enum."""
    if not isinstance(value, enum.Enum) or not isinstance(value.value, (int, float, str)):
        return None
    return _qualified_name(type(value)), {"name": value.name or "", "value": value.value}


def object_fields(value: object, expected: str | None) -> dict[str, Any]:
    return vars(value) if expected else objects.fields_of(value)


@functools.cache
def _stand_in_class(name: str) -> type:
    return type(name, (types.SimpleNamespace,), {})


def make_object(class_name: str, fields: dict[str, Any]) -> object:
    if class_name.startswith(objects.CLASS_PREFIX):
        return objects.rebuild(class_name, fields)
    cls = _find_class(class_name)
    if cls is None or cls.__new__ is not object.__new__ or hasattr(cls, "forward"):
        return _stand_in_class(_own_name(class_name))(**fields)
    instance = object.__new__(cls)
    vars(instance).update(fields)
    return instance


@functools.cache
def _stand_in_member(class_name: str, name: str, value: object) -> object:
    make_enum: Any = enum.Enum
    return make_enum(class_name, {name: value})[name]


def make_enum_member(class_name: str, fields: dict[str, Any]) -> object:
    members = getattr(_find_class(class_name), "__members__", {})
    if fields["name"] in members:
        return members[fields["name"]]
    return _stand_in_member(_own_name(class_name), fields["name"], fields["value"])


@functools.cache
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(
        name if name.isidentifier() else "NamedTuple", fields, rename=True
    )


def make_named_tuple(name: str | None, fields: list[str], items: tuple[Any, ...]) -> Any:
    if cls := objects.named_tuple_class(name or "", fields):
        return tuple.__new__(cls, items)
    return _named_tuple_class(_own_name(name or ""), tuple(fields))(*items)


def make_device(name: str) -> object:
    return _torch().device(name) if sys.modules.get("torch") else name


def print_text(text: str) -> None:
    print(text, end="")


def warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


def raise_misfit(name: str, expected: str, value: object) -> NoReturn:
    is_array = isinstance(value, np.ndarray)
    shown = "an array" if is_array else f"{type(value).__name__} {reprlib.repr(value)}"
    raise TypeError(f"argument '{name}' must be {expected}, not {shown}")


def raise_unsupported(methods: list[tuple[str, str, list[str]]]) -> NoReturn:
    """Raises one error for methods given as (name, what they lack, the operators in that)."""
    message = "\n".join(f"cannot compile {name}():\n{text.rstrip()}" for name, text, _ in methods)
    message += "\nWith strict=False (--no-strict), each raises only if a call reaches it."
    raise UnsupportedError(message, (name for *_, names in methods for name in names))
