"""PyTorch's own operator database (OpInfo): each sample is traced, and then run in both.

`make test` takes a few samples of every entry. `make zoo` takes more, in five dtypes, and the
inputs that must raise.
"""

import itertools

import pytest
import torch
from comparison import (
    TORCH_ERRORS,
    annotation,
    bits,
    compare,
    compare_programs,
    compiled_expression,
    run_in_torch,
    script_number,
    tensors_in,
    to_numpy,
    twin,
)
from ops.samples import restrided
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import tvmlite

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = (torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool)
# Random, uninitialised, or reading memory outside the array that was passed in.
UNREPEATABLE = ("rand", "dropout", "empty", "resize", "partial_views")
# Which of several equal elements these pick is unspecified, so only their values are compared.
TIES = ("topk", "kthvalue", "mode", "median", "nanmedian")
UNSPECIFIED = (
    # The order of equal elements, unless the sort is asked to be stable.
    "sort",
    "argsort",
    # The sign of each vector.
    "svd",
    "linalg.svd",
    "linalg.eig",
    "linalg.eigh",
    "svd_lowrank",
    "pca_lowrank",
)
# May be refused. A refusal of any other entry is a failure.
MISSING = (
    "_softmax_backward_data",
    "hash_tensor",
    "max_pool2d_with_indices_backward",
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
    # In float64.
    "special.airy_ai",
    "special.bessel_j0",
    "special.bessel_j1",
    "special.bessel_y0",
    "special.bessel_y1",
)
# These accept an `out=` that PyTorch rejects: one that overlaps an input, or of a narrower dtype.
LENIENT = ("cat", "complex", "take")
# PyTorch reads the weights of this as if they were contiguous.
MISREAD = ("native_group_norm",)
# PyTorch does not check what cutting their samples down can spoil; NumPy has no bfloat16.
UNCHECKED = ("lu_unpack", "nn.functional.ctc_loss", "_segment_reduce", "bfloat16")
# The first reads outside its argument. In the second, a dim of length 1 may get another stride.
OTHER_STRIDES = ("as_strided.partial_views", "ldexp")
# Random, with so few outcomes that two runs of PyTorch often agree.
COIN_TOSSES = ("bernoulli", "nn.functional.fractional_max_pool3d")

ENTRIES = [
    op
    for op in op_db
    if op.full_name not in UNSPECIFIED and not any(word in op.full_name for word in UNREPEATABLE)
]


def each_of(entries):
    return pytest.mark.parametrize("op", entries, ids=lambda op: op.full_name)


def spread(samples, count):
    samples = list(samples)
    return samples[:: -(-len(samples) // count) or 1]


def trace(op, sample):
    """The program and its arguments: the sample's tensors. Its other values become constants."""
    flat, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    tensors = tuple(twin(value) for value in flat if isinstance(value, torch.Tensor))

    def program(*given):
        rest = iter(given)
        values = [next(rest) if isinstance(value, torch.Tensor) else value for value in flat]
        args, kwargs = pytree.tree_unflatten(values, structure)
        result = op(*args, **kwargs)
        if not isinstance(result, (list, tuple)):
            return result
        return result[0] if op.name in TIES else tuple(result)

    return torch.jit.trace(program, twin(tensors), check_trace=False), tensors


def check_sample(op, sample):
    """False if PyTorch cannot trace the sample, or NumPy cannot hold it."""
    try:
        traced, args = trace(op, sample)
        want = run_in_torch(traced, *twin(args))
        want, ours = to_numpy(want), to_numpy(twin(args))
    except (*TORCH_ERRORS, AssertionError, AttributeError):
        return False
    if isinstance(want, Exception):
        return False
    try:
        compare(to_numpy(run_in_torch(traced, *twin(args))), want)
    except AssertionError:
        pytest.skip("PyTorch's result is random")
    try:
        got = tvmlite.compile(traced)(*ours)
    except tvmlite.UnsupportedError:
        if op.full_name in MISSING:
            pytest.skip("refused")
        raise
    compare(got, want, sample.summary()[:200])
    return True


def samples_of(op, dtype):
    torch.manual_seed(0)
    # op.sample_inputs would inspect the whole stack for each sample, which is slow under pytest.
    samples = op.sample_inputs_func(op, "cpu", dtype, False)
    return (sample for sample in samples if not sample.kwargs.get("dropout_p"))


def dtypes_of(op):
    return [dtype for dtype in DTYPES if op.supports_dtype(dtype, "cpu")]


def check_samples(op, samples):
    if not sum(check_sample(op, sample) for sample in samples):
        pytest.skip("no sample can be traced")


@each_of(ENTRIES)
def test_some_samples(op):
    firsts = (itertools.islice(samples_of(op, dtype), 12) for dtype in dtypes_of(op)[:1])
    check_samples(op, (sample for samples in firsts for sample in spread(samples, 2)))


@pytest.mark.slow
@each_of(ENTRIES)
def test_samples_in_every_dtype(op):
    check_samples(op, (s for dtype in dtypes_of(op) for s in spread(samples_of(op, dtype), 16)))


def rearranged(value):
    """The same elements in a random dim order, perhaps with gaps."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.numel() < 2:
        return value
    order, step = torch.randperm(value.dim()), int(torch.randint(1, 3, ()))
    whole = value.new_empty([value.size(d) * step for d in order.tolist()])
    return (
        whole[(slice(None, None, step),) * value.dim()]
        .permute(order.argsort().tolist())
        .copy_(value)
    )


@pytest.mark.slow
@each_of([op for op in ENTRIES if op.name not in MISREAD + COIN_TOSSES])
def test_samples_in_other_layouts(op):
    samples = (s for dtype in dtypes_of(op) for s in spread(samples_of(op, dtype), 4))
    check_samples(op, (sample.transform(rearranged) for sample in samples))


def shortened(sample, length):
    """Every dim of this length is cut down to 1, in all the tensors alike."""

    def cut(value):
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        return value[tuple(slice(1 if n == length else None) for n in value.shape)].contiguous()

    return sample.transform(cut)


def layouts_of(results):
    return [(a.shape, a.strides) for a in map(bits, tensors_in(results)) if a.size]


def check_strides(op, sample):
    """Values are left to the other tests: broadcasting makes ties and singular matrices."""
    try:
        traced, args = trace(op, sample)
        compiled = tvmlite.compile(traced)
    except (*TORCH_ERRORS, AssertionError, AttributeError, tvmlite.UnsupportedError):
        return False
    for _ in range(8):
        given = tuple(restrided(tensor) for tensor in args)
        want = run_in_torch(traced, *twin(given))
        if isinstance(want, Exception):
            continue
        try:
            got = compiled(*to_numpy(twin(given)))
        except tvmlite.Error:
            if op.name.startswith("linalg") or op.name in MISSING + UNCHECKED:
                continue
            raise
        shown = [(tuple(tensor.shape), tensor.stride()) for tensor in given]
        ours, theirs = layouts_of(got), layouts_of(want)
        assert ours == theirs, f"{ours}, expected {theirs}, for {shown}, {sample.summary()}"
    return True


@pytest.mark.slow
@each_of([op for op in op_db if op.full_name not in OTHER_STRIDES])
def test_strides_after_short_and_broadcast_dims(op):
    dtypes = dtypes_of(op)[:1]
    checked = 0
    for sample in (s for dtype in dtypes for s in spread(samples_of(op, dtype), 6)):
        lengths = {n for tensor in tensors_in(sample.input) for n in tensor.shape if n > 1}
        for length in [None, *sorted(lengths)[:4]]:
            checked += check_strides(op, shortened(sample, length))
    if not checked:
        pytest.skip("no sample can be traced")


def script_call(op, sample):
    """What raises cannot be traced, so this scripts a call that takes the sample's values."""
    args = {f"a{index}": value for index, value in enumerate((sample.input, *sample.args))}
    passed = [*args, *(f"{name}={name}_" for name in sample.kwargs)]
    args |= {f"{name}_": value for name, value in sample.kwargs.items()}
    args = {name: script_number(value) for name, value in args.items()}
    parameters = ", ".join(f"{name}: {annotation(value)}" for name, value in args.items())
    source = f"return torch.{op.name}({', '.join(passed)})"
    return *compiled_expression(source, parameters), tuple(args.values())


def check_error(op, sample):
    """False if the sample cannot be scripted or passed. A refusal is as good as an error."""
    if op.name in LENIENT and "out" in sample.kwargs:
        return False
    if op.name == "nn.functional.group_norm" and 0 in sample.input.shape[1:]:
        return False  # PyTorch 2.14 raises, and 2.13 gives our empty result.
    try:
        compiled, scripted, args = script_call(op, sample)
        to_numpy(twin(args))
    except (*TORCH_ERRORS, AttributeError, torch.jit.frontend.FrontendError):
        return False
    if not isinstance(run_in_torch(scripted, *twin(args)), Exception):
        return False
    try:
        compare_programs(compiled, scripted, args, raises=True)
    except tvmlite.UnsupportedError:
        return False
    except AssertionError as error:
        raise AssertionError(f"{sample.summary()[:300]}: {error}") from error
    return True


@pytest.mark.slow
@each_of([op for op in op_db if op.error_inputs_func])
def test_inputs_that_raise(op):
    if not sum(check_error(op, error.sample_input) for error in op.error_inputs_func(op, "cpu")):
        pytest.skip("no sample can be scripted")
