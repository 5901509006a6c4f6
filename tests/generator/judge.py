"""Compares a generated program with PyTorch, with the passes on and off."""

import functools
import re

import numpy as np
import torch
from archive_files import load, saved
from comparison import SOMETIMES, bits, compare, compare_call, run_in_torch, tensors_in, twin
from saved_code import load_in_torch
from torch.utils._python_dispatch import TorchDispatchMode

import tvmlite

# Beyond this float16 drops whole numbers, and rounding can decide a branch or a cast.
LARGEST_EXACT = 2048
# PyTorch's interpreter can release a variable that a loop reassigns while it is still needed.
LOST_VALUE = re.compile(
    "but got None|were no tensor arguments|[Uu]ndefined ?[Tt]ensor|ivalue.h|IValue is not a Scalar"
)


def has_lost_a_value(outcome):
    """No generated program returns None of itself."""
    if isinstance(outcome, (tuple, list)):
        return any(map(has_lost_a_value, outcome))
    return outcome is None or (isinstance(outcome, Exception) and LOST_VALUE.search(str(outcome)))


def overlaps_itself(tensor):
    addresses = torch.arange(tensor.untyped_storage().nbytes()).as_strided(
        tensor.shape, tensor.stride()
    )
    return len(addresses.unique()) < tensor.numel()


def overlaps_partly(written, read):
    same = written.data_ptr() == read.data_ptr() and written.shape == read.shape
    if same and all(
        n == 1 or a == b for n, a, b in zip(read.shape, written.stride(), read.stride())
    ):
        return False
    return np.shares_memory(bits(written), bits(read))


class Unspecified(TorchDispatchMode):
    """Notes whether a run did something whose result PyTorch leaves to chance: a write that
    overlaps itself or its source in a way that PyTorch does not detect, or inexact arithmetic. So
    does a convolution whose dtypes differ, which PyTorch lets through if the input is empty."""

    found = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags:
            written = kwargs.get("out", args[0])
            fills = operator.overloadpacket in (torch.ops.aten.fill_, torch.ops.aten.zero_)
            self.found |= not fills and overlaps_itself(written)
            self.found |= any(overlaps_partly(written, read) for read in tensors_in(args))
        if operator.name().startswith("aten::conv"):
            self.found |= args[0].dtype != args[1].dtype
        if "empty" not in operator.name():
            self.found |= any(
                bool((t.double().abs() > LARGEST_EXACT).any()) for t in tensors_in(result)
            )
        return result


def is_unspecified(program):
    scripted = program.scripted()
    with Unspecified() as mode:
        for call in program.calls:
            run_in_torch(scripted, *twin(call))
    return mode.found


def count_writes(scripted):
    return len(re.findall(r"aten::\w*[a-z]_\(", str(scripted.graph)))


def compare_runs(program, through_file):
    scripted = program.scripted()
    build = functools.partial(tvmlite.compile, scripted)
    if through_file:
        archive = saved(scripted)
        loaded, build = load_in_torch(archive), functools.partial(load, archive)
        # torch.jit.load drops the writes that it takes for dead, some of which raise or can be
        # seen. The file still has them, and so has the program that was saved.
        if count_writes(loaded) >= count_writes(scripted):
            scripted = loaded
    modules = {optimize: build(optimize=optimize) for optimize in (False, True)}
    returned = []
    for index, call in enumerate(program.calls):
        theirs = twin(call)
        want = run_in_torch(scripted, *theirs)
        if has_lost_a_value(want):
            return False
        for optimize, module in modules.items():
            try:
                got = compare_call(module, twin(call), want, theirs, raises=SOMETIMES)
            except (AssertionError, tvmlite.Error) as error:
                raise AssertionError(f"call {index}, optimize={optimize}: {error}") from None
            if not isinstance(want, Exception):
                returned.append((got, want))
    for got, want in returned:
        compare(got, want, "an earlier result, after later calls")
    return True


def check(program, through_file=False):
    """False if the two differ on a program whose result PyTorch does not specify.

    With `through_file`, both open the program from the same saved file.
    """
    try:
        return compare_runs(program, through_file)
    except AssertionError:
        if is_unspecified(program):
            return False
        raise
