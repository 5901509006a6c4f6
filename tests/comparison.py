"""Runs a program in PyTorch and in tvmlite, and compares all that a caller can see.

That is the result's structure, values, dtypes, shapes and strides; the arguments afterwards; which
arrays share memory; and whether the call raises. This is kept apart from tvmlite.testing, so that
the product is not its own judge.
"""

import copy
import functools
import itertools
import math
import re
import textwrap

import numpy as np
import torch
import torch.nn.functional as F

import tvmlite

# Relative to a value, and to the median size of the values around it.
TOLERANCE = {
    torch.bfloat16: 1.6e-2,
    torch.float16: 2e-3,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
}
# A Python float is a double, and may differ by a few roundings.
FLOAT_TOLERANCE = 1e-13
# For `raises`, in a sweep over inputs of which PyTorch rejects some. The test fails if it rejects
# them all: conftest.py looks at whether each such call returned.
SOMETIMES = "sometimes"
returned_in_sweeps = []
# docs/semantics.md lists what changed with this version.
FROM_2_14 = torch.__version__ >= "2.14"
TORCH_ERRORS = (RuntimeError, torch.jit.Error, IndexError, ValueError, KeyError, TypeError)


def map_tensors(function, value, seen=None):
    """The same structure with `function` applied, once for each distinct tensor."""
    seen = {} if seen is None else seen
    if isinstance(value, (torch.Tensor, np.ndarray)):
        if id(value) not in seen:
            seen[id(value)] = function(value)
        return seen[id(value)]
    if isinstance(value, dict):
        return {key: map_tensors(function, item, seen) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        items = [map_tensors(function, item, seen) for item in value]
        if hasattr(value, "_fields"):
            return type(value)(*items)
        return tuple(items) if isinstance(value, tuple) else items
    return value


def tensors_in(value):
    if isinstance(value, (torch.Tensor, np.ndarray)):
        yield value
    elif isinstance(value, (dict, tuple, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def to_numpy(value):
    return map_tensors(lambda tensor: tensor.detach().resolve_conj().resolve_neg().numpy(), value)


def twin(value):
    """A deep copy with the same strides, offsets and sharing."""
    storages = {}

    def copy_tensor(tensor):
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.clone()
        return torch.empty(0, dtype=tensor.dtype).set_(
            storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride()
        )

    return map_tensors(copy_tensor, value)


def bits(tensor):
    """An array over the same memory, also for bfloat16."""
    if isinstance(tensor, np.ndarray):
        return tensor
    return to_numpy(tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor)


def values(tensor):
    is_bfloat16 = isinstance(tensor, torch.Tensor) and tensor.dtype == torch.bfloat16
    return bits(tensor.float() if is_bfloat16 else tensor)


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("torch.")


def compare_tensors(got, want, where, strides):
    assert isinstance(got, (np.ndarray, torch.Tensor)), f"{where}: {got!r}, expected a tensor"
    ours, theirs = (f"{dtype_name(t)}{tuple(t.shape)}" for t in (got, want))
    assert ours == theirs, f"{where}: {ours}, expected {theirs}"
    a, b = values(got), values(want)
    tolerance = TOLERANCE.get(getattr(torch, dtype_name(want)))
    if tolerance is None or np.array_equal(a, b):
        close = a == b
    else:
        with np.errstate(all="ignore"):
            finite = np.abs(b[np.isfinite(b)]).astype(np.float64)
            scale = max(float(np.median(finite)) if finite.size else 0.0, 1e-2)
            close = np.isclose(a, b, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    assert np.all(close), f"{where}: values {a[~close][:6]}, expected {b[~close][:6]}"
    if strides and b.size:
        ours, theirs = bits(got).strides, bits(want).strides
        assert ours == theirs, f"{where}: byte strides {ours}, expected {theirs}"


def same_float(got, want):
    if got == want:
        return math.copysign(1, got) == math.copysign(1, want)
    with np.errstate(over="ignore"):
        # Two numbers that float32 holds exactly were read from float32 tensors.
        from_tensors = all(float(np.float32(x)) == x for x in (got, want))
    tolerance = TOLERANCE[torch.float32] / 10 if from_tensors else FLOAT_TOLERANCE
    return math.isclose(got, want, rel_tol=tolerance) or (math.isnan(got) and math.isnan(want))


def compare(got, want, where="result", strides=True):
    """Tensors may be NumPy's or PyTorch's on either side."""
    if isinstance(want, (np.ndarray, torch.Tensor)):
        compare_tensors(got, want, where, strides)
    elif isinstance(want, dict):
        assert isinstance(got, dict) and list(got) == list(want), f"{where}: {got!r}, not {want!r}"
        for key in want:
            compare(got[key], want[key], f"{where}[{key!r}]", strides)
    elif isinstance(want, (tuple, list)):
        kind = tuple if isinstance(want, tuple) else list
        assert isinstance(got, kind) and len(got) == len(want), f"{where}: {got!r}, not {want!r}"
        for index, (a, b) in enumerate(zip(got, want)):
            compare(a, b, f"{where}[{index}]", strides)
    elif isinstance(want, float):
        same = type(got) is float and same_float(got, want)
        assert same, f"{where}: {got!r}, expected {want!r}"
    elif isinstance(want, complex):
        same = type(got) is complex and np.isclose(got, want, FLOAT_TOLERANCE, 0, equal_nan=True)
        assert same, f"{where}: {got!r}, expected {want!r}"
    elif isinstance(want, torch.device):
        assert str(got) == str(want), f"{where}: {got!r}, expected {want!r}"
    else:
        assert type(got) is type(want) and got == want, f"{where}: {got!r}, expected {want!r}"


def sharing(value):
    arrays = [bits(tensor) for tensor in tensors_in(value)]
    return [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]


def run_in_torch(program, *args):
    """PyTorch's unoptimized interpreter is the specification. Gives the error if it raises."""
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return program(*args)
    except TORCH_ERRORS as error:
        return error


def compare_call(compiled, ours, want, theirs, raises=False):
    """Calls `compiled` on `ours`, given what PyTorch made of `theirs`. Gives the result or error.

    Tensors cross as NumPy arrays, unless NumPy has no dtype for one of them. `raises` says
    whether both sides are to raise: True, False or SOMETIMES.
    """
    raised = isinstance(want, Exception)
    if raises is SOMETIMES:
        returned_in_sweeps.append(not raised)
    else:
        assert raises or not raised, f"PyTorch raises, and `raises` is not set: {str(want)[-300:]}"
        assert raised or not raises, "PyTorch returns, and `raises` is set"
    if all(tensor.dtype != torch.bfloat16 for tensor in tensors_in((ours, want))):
        ours = to_numpy(ours)
    try:
        got = compiled(*ours)
    except tvmlite.ExecutionError as error:
        if not isinstance(want, Exception):
            raise
        got = error
    if isinstance(want, Exception):
        assert isinstance(got, Exception), f"returned, but PyTorch raises: {str(want)[-300:]}"
    else:
        compare(got, want)
    compare(list(tensors_in(ours)), list(tensors_in(theirs)), "arguments")
    assert sharing((ours, got)) == sharing((theirs, want)), "other arrays share memory"
    return got


def compare_programs(compiled, scripted, args, raises=False):
    """Leaves `args` alone. False if both raised."""
    theirs = twin(args)
    want = run_in_torch(scripted, *theirs)
    compare_call(compiled, twin(args), want, theirs, raises)
    return not isinstance(want, Exception)


def assert_same(program, *args, raises=False, **options):
    """Compiles a function or module, scripted or not, with `options`. False if both raised."""
    if isinstance(program, torch.nn.Module):
        program = copy.deepcopy(program)
    scripted = torch.jit.script(program)
    return compare_programs(tvmlite.compile(scripted, **options), scripted, args, raises)


def annotation(value):
    if isinstance(value, torch.Tensor):
        return "Tensor"
    if isinstance(value, tuple):
        return f"Tuple[{', '.join(map(annotation, value))}]"
    if isinstance(value, list):
        present = [item for item in value if item is not None]
        item = annotation(present[0]) if present else "Tensor" if value else "int"
        return f"List[{item}]" if len(present) == len(value) else f"List[Optional[{item}]]"
    if isinstance(value, dict):
        return "Dict[{}, {}]".format(*map(annotation, next(iter(value.items()))))
    return "None" if value is None else type(value).__name__


def script_source(source):
    """The function `program` that `source` defines. `torch` and `F` are in scope."""
    unit = torch._C.CompilationUnit()
    unit.define(source, {"torch": torch, "F": F, "math": math, "ValueError": ValueError}.get)
    return unit.find_function("program")


@functools.cache
def compiled_expression(source, parameters):
    body = textwrap.dedent(source).strip()
    body = body if re.search(r"\breturn\b", body) else f"return {body}"
    scripted = script_source(f"def program({parameters}):\n{textwrap.indent(body, '    ')}\n")
    return tvmlite.compile(scripted), scripted


def script_number(value):
    """Scripts hold dtypes, layouts and memory formats as ints."""
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return script_source(f"def program():\n    return {value}\n")()
    return value


def assert_expression(source, /, raises=False, **args):
    """`source` is an expression of `args`, or lines with a return. False if both raised."""
    args = {name: script_number(value) for name, value in args.items()}
    parameters = ", ".join(f"{name}: {annotation(value)}" for name, value in args.items())
    try:
        programs = compiled_expression(source, parameters)
        return compare_programs(*programs, tuple(args.values()), raises)
    except (AssertionError, tvmlite.Error) as error:
        shown = map_tensors(lambda t: f"{dtype_name(t)}{tuple(t.shape)}/{t.stride()}", args)
        raise AssertionError(f"{source} with {shown}: {error}") from error
