"""Runs a program as bytecode, as an interpreted typed program and as machine code, bit for bit."""

import contextlib
import itertools

import numpy as np
import torch
from comparison import tensors_in, to_numpy, twin

import tvmlite
from tvmlite import _core
from tvmlite._module import checked_module
from tvmlite._options import Options
from tvmlite._torch import describe

# The passes that each leaves out.
ENGINES = {
    "bytecode": ["compile_loops"],
    "typed interpreter": ["emit_machine_code"],
    "machine code": [],
}


@contextlib.contextmanager
def compiling_at_once():
    """A loop is compiled after its second trip."""
    usual = _core.set_warm_up_trips(0)
    try:
        yield
    finally:
        _core.set_warm_up_trips(usual)


def fingerprint(value, arrays):
    """Equal only for the same bits and layouts. Collects the arrays."""
    if isinstance(value, (tuple, list)):
        return type(value), [fingerprint(item, arrays) for item in value]
    if not isinstance(value, np.ndarray):
        return repr(value)
    arrays.append(value)
    return value.dtype, value.shape, value.strides, value.tobytes()


def with_one_nan(part):
    """Which NaN an operation gives is up to the processor."""
    if not isinstance(part, (tuple, list)):
        return part
    if len(part) == 4 and isinstance(part[0], np.dtype) and part[0].kind == "f":
        elements = np.frombuffer(part[3], part[0])
        return *part[:3], np.where(elements == elements, elements, np.nan).tobytes()
    return [with_one_nan(item) for item in part]


def outcome(module, args):
    try:
        result = module(*args)
    except tvmlite.Error as error:
        result = error
    arrays, places = [], {}
    return {
        "result": fingerprint(result, arrays),
        "arguments": fingerprint(args, arrays),
        "sharing": list(itertools.starmap(np.shares_memory, itertools.combinations(arrays, 2))),
        "identities": [places.setdefault(id(array), len(places)) for array in arrays],
    }


def outcomes(modules, call):
    """Each module gets the same arguments, whose memory is restored in between."""
    ours = twin(call)
    args = to_numpy(ours)
    blocks = [
        torch.empty(0, dtype=torch.uint8).set_(t.untyped_storage()).numpy()
        for t in tensors_in(ours)
    ]
    originals = [block.copy() for block in blocks]
    for module in modules:
        yield outcome(module, args)
        for block, original in zip(blocks, originals):
            block[:] = original


def compare_engines(scripted, calls):
    """Gives the module that makes machine code, after the calls."""
    description = describe(scripted)  # which takes longer than compiling
    modules = {
        name: checked_module(_core.compile(description, Options(disable=tuple(off))))
        for name, off in ENGINES.items()
    }
    with compiling_at_once():
        for index, call in enumerate(calls):
            want, *others = outcomes(modules.values(), call)
            for name, got in zip(list(modules)[1:], others):
                for part in want:
                    is_alike = got[part] == want[part] or with_one_nan(got[part]) == with_one_nan(
                        want[part]
                    )
                    assert is_alike, f"call {index}: {part} of the {name}"
    return modules["machine code"]
