"""The C library through ctypes, with Python's values for tvmlite.h's."""

import ctypes as c
import functools
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "build" / "lib"
needs_library = pytest.mark.skipif(
    not (FOLDER / "libtvmlite.so").exists(), reason="needs `make lib`"
)

STATUSES = ("OK", "EXECUTION", "UNSUPPORTED", "ARGUMENT", "FORMAT", "IO", "MEMORY", "INTERNAL")
NONE, BOOL, INT, FLOAT, COMPLEX, STRING, TENSOR, LIST, TUPLE, DICT, REQUIRING_GRAD = range(11)
DTYPES = {
    0: np.dtype("uint8"),
    4: np.dtype("int64"),
    6: np.dtype("float32"),
    7: np.dtype("float64"),
}


def structure(**fields):
    """`...` stands for a pointer to the structure itself."""
    made = type("Structure", (c.Structure,), {})
    made._fields_ = [(name, c.POINTER(made) if of is ... else of) for name, of in fields.items()]
    return made


Sizes, Text = c.POINTER(c.c_int64), c.c_char_p
Tensor = structure(
    data=c.c_void_p, dtype=c.c_int, rank=c.c_int, sizes=Sizes, strides=Sizes, read_only=c.c_bool,
    release=c.c_void_p, owner=c.c_void_p,
)  # fmt: skip
Value = structure(
    kind=c.c_int, integer=c.c_int64, real=c.c_double, imaginary=c.c_double, count=c.c_size_t,
    string=c.POINTER(c.c_char), items=..., tensor=Tensor,
)  # fmt: skip
Type = c.POINTER(structure(next=..., kind=c.c_int, text=Text, field=Text, items=...))
Parameter = structure(next=..., name=Text, type=Type, default_value=c.POINTER(Value))
Method = structure(
    next=..., name=Text, parameters=c.POINTER(Parameter), result=Type, is_supported=c.c_bool,
    uses_state=c.c_bool,
)  # fmt: skip
Attribute = structure(next=..., path=Text, type=Type, is_readable=c.c_bool, is_assignable=c.c_bool)
Description = structure(
    name=Text, warning=Text, methods=c.POINTER(Method), attributes=c.POINTER(Attribute)
)


class LibraryError(Exception):
    """Its text is the name of the status, and the message."""


@functools.cache
def library():
    loaded = c.CDLL(FOLDER / "libtvmlite.so")
    loaded.tvmlite_last_error.restype = loaded.tvmlite_version.restype = Text
    return loaded


def check(function, *args):
    encoded = [str(arg).encode() if isinstance(arg, (str, Path)) else arg for arg in args]
    if status := getattr(library(), f"tvmlite_{function}")(*encoded):
        raise LibraryError(f"{STATUSES[status]}: {library().tvmlite_last_error().decode()}")


def chain(pointer):
    while pointer:
        yield pointer.contents
        pointer = pointer.contents.next


def tensor_of(array):
    (dtype,) = (number for number, each in DTYPES.items() if each == array.dtype)
    dims = c.c_int64 * array.ndim
    strides = dims(*(stride // array.itemsize for stride in array.strides))
    return Tensor(array.ctypes.data, dtype, array.ndim, dims(*array.shape), strides)


def values_of(objects):
    return (Value * len(objects))(*map(value_of, objects))


def value_of(x):
    match x:
        case Value():
            return x
        case None:
            return Value(NONE)
        case int():
            return Value(BOOL if isinstance(x, bool) else INT, x)
        case float() | complex():
            return Value(FLOAT if isinstance(x, float) else COMPLEX, real=x.real, imaginary=x.imag)
        case str():
            return Value(STRING, count=len(x.encode()), string=c.create_string_buffer(x.encode()))
        case np.ndarray():
            return Value(TENSOR, tensor=tensor_of(x))
        case dict():
            return Value(DICT, count=len(x), items=values_of([y for kv in x.items() for y in kv]))
    return Value(LIST if isinstance(x, list) else TUPLE, count=len(x), items=values_of(x))


def object_of(value):
    if value.kind == TENSOR:
        array = np.empty(value.tensor.sizes[: value.tensor.rank], DTYPES[value.tensor.dtype])
        check("copy_tensor", c.byref(tensor_of(array)), c.byref(value.tensor))
        return array
    if value.kind == STRING:
        return value.string[: value.count].decode()
    if value.kind < STRING:
        number = complex(value.real, value.imaginary)
        return (None, bool(value.integer), value.integer, value.real, number)[value.kind]
    items = [object_of(value.items[i]) for i in range(value.count * (1 + (value.kind == DICT)))]
    if value.kind == DICT:
        return dict(zip(items[::2], items[1::2], strict=True))
    return items if value.kind == LIST else tuple(items)


def result_of(function, *args):
    result = c.POINTER(Value)()
    check(function, *args, c.byref(result))
    converted = object_of(result.contents)
    library().tvmlite_free_result(result)
    return converted


class Module:
    def __init__(self, source, *options):
        """From a path or a file's contents, with pairs of texts for options."""
        self._as_parameter_ = c.c_void_p()
        texts = (Text * (2 * len(options)))(*(text.encode() for pair in options for text in pair))
        rest = texts, c.c_size_t(len(options)), c.byref(self._as_parameter_)
        if isinstance(source, bytes):
            check("load_memory", source, c.c_size_t(len(source)), *rest)
        else:
            check("load_with_options", source, *rest)

    def __del__(self):
        library().tvmlite_free(self)

    def call(self, method, *args):
        return result_of("call", self, method, values_of(args), c.c_size_t(len(args)))

    def __getitem__(self, path):
        return result_of("get_attribute", self, path)

    def __setitem__(self, path, value):
        check("set_attribute", self, path, values_of([value]))
