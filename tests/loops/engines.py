"""Runs a program as bytecode, as an interpreted typed program and as machine code, bit for bit."""

import contextlib
import itertools

import numpy as np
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


def fingerprint(value):
    """Equal only for the same bits and layouts, except that all NaNs are alike."""
    if isinstance(value, (tuple, list)):
        return type(value), [fingerprint(item) for item in value]
    if not isinstance(value, np.ndarray):
        return repr(value)
    plain = np.where(value == value, value, np.nan) if value.dtype.kind == "f" else value
    return value.dtype, value.shape, value.strides, plain.tobytes()


def outcome(module, call):
    args = to_numpy(twin(call))
    try:
        result = module(*args)
    except tvmlite.Error as error:
        result = error
    arrays = list(tensors_in((args, result)))
    places = [next(i for i, other in enumerate(arrays) if other is array) for array in arrays]
    return {
        "result": fingerprint(result),
        "arguments": fingerprint(args),
        "sharing": list(itertools.starmap(np.shares_memory, itertools.combinations(arrays, 2))),
        "identities": places,
    }


def compare_engines(scripted, calls):
    """Gives the module that makes machine code, after the calls."""
    description = describe(scripted)  # which takes longer than compiling
    modules = {
        name: checked_module(_core.compile(description, Options(disable=tuple(off))))
        for name, off in ENGINES.items()
    }
    with compiling_at_once():
        for index, call in enumerate(calls):
            want, *others = (outcome(module, call) for module in modules.values())
            for name, got in zip(list(modules)[1:], others):
                for part in want:
                    assert got[part] == want[part], f"call {index}: {part} of the {name}"
    return modules["machine code"]
