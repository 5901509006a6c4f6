"""Quantised tensors and models for the tests, and comparing results in steps of their grid."""

import copy
import functools
import textwrap

import numpy as np
import torch
from comparison import annotation, compare, run_in_torch, script_source
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

import tvmlite

LIMITS = {torch.quint8: (0, 255), torch.qint8: (-128, 127), torch.qint32: (-5000, 5000)}
INTEGERS = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}


def quantized(*shape, scale=0.05, zero_point=17, dtype=torch.quint8, top=None):
    """Random integers. With `top=127`, PyTorch's x86 engine cannot saturate on them."""
    low, high = LIMITS[dtype]
    integers = torch.randint(low, (top or high) + 1, shape, dtype=INTEGERS[dtype])
    return torch._make_per_tensor_quantized_tensor(integers, scale, zero_point)


def weight(*shape, per_channel=False, symmetric=True):
    if not per_channel:
        return quantized(*shape, scale=0.003, zero_point=0 if symmetric else -5, dtype=torch.qint8)
    integers = torch.randint(-128, 128, shape, dtype=torch.int8)
    scales = torch.rand(shape[0], dtype=torch.float64) * 0.004 + 0.001
    zero_points = torch.randint(-9, 10, shape[:1]) * (not symmetric)
    return torch._make_per_channel_quantized_tensor(integers, scales, zero_points, 0)


def grid_of(tensor):
    """Some of PyTorch's operators round a scale to float32, as all of them do to compute."""
    if tensor.qscheme() == torch.per_tensor_affine:
        return np.float32(tensor.q_scale()), tensor.q_zero_point()
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return scales.float().tolist(), zero_points.tolist(), tensor.q_per_channel_axis()


def long_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride()) if size > 1]


def assert_within(got, want, steps=0, strides=True):
    """Quantised results may differ by `steps`; with none, floats must be equal too."""
    if isinstance(want, (tuple, list)):
        for ours, theirs in zip(got, want, strict=True):
            assert_within(ours, theirs, steps, strides)
    elif isinstance(want, torch.Tensor) and want.is_quantized:
        assert (got.dtype, got.shape, grid_of(got)) == (want.dtype, want.shape, grid_of(want))
        if want.numel():
            assert (got.int_repr().long() - want.int_repr().long()).abs().max() <= steps
            assert not strides or long_strides(got) == long_strides(want)
    else:
        compare(got, want, strides=False)
        if isinstance(want, torch.Tensor) and not steps:
            assert torch.equal(got, want)


@functools.cache
def programs(source, parameters):
    body = textwrap.dedent(source).strip().replace("ops.", "torch.ops.quantized.")
    body = body if "return" in body else f"return {body}"
    scripted = script_source(f"def program({parameters}):\n{textwrap.indent(body, '    ')}\n")
    return tvmlite.compile(scripted), scripted


def both(source, **args):
    """`source` is an expression of `args`, or lines with a return. `ops` is PyTorch's namespace."""
    return programs(source, ", ".join(f"{name}: {annotation(v)}" for name, v in args.items()))


def assert_operator(source, /, steps=0, strides=True, **args):
    compiled, scripted = both(source, **args)
    ours, theirs = copy.deepcopy(list(args.values())), copy.deepcopy(list(args.values()))
    want = run_in_torch(scripted, *theirs)
    assert not isinstance(want, Exception), f"{source}: PyTorch raises {str(want)[-300:]}"
    try:
        assert_within(compiled(*ours), want, steps, strides)
        assert_within(ours, theirs, steps)
    except AssertionError as error:
        raise AssertionError(f"{source}: {error}") from error


def with_fx(model, *args, engine="x86"):
    mapping = quantization.get_default_qconfig_mapping(engine)
    observed = quantize_fx.prepare_fx(copy.deepcopy(model).eval(), mapping, args)
    observed(*args)
    return quantize_fx.convert_fx(observed)


def eagerly(model, *args, qconfig=None):
    model.eval().qconfig = qconfig or quantization.get_default_qconfig("x86")
    observed = quantization.prepare(model)
    observed(*args)
    return quantization.convert(observed)
