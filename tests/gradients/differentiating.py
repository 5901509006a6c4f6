"""Compares gradients with PyTorch's."""

import textwrap

import torch
from comparison import TORCH_ERRORS, compare, script_source, to_numpy, twin

import tvmlite


def script_of(body, parameters):
    """`grad(y, x)` is the gradient of the sum of `y`; a third argument is `create_graph`."""
    helper = (
        "def grad(y: Tensor, x: Tensor, again: bool = False):\n"
        "    found = torch.autograd.grad([y.sum()], [x], create_graph=again)[0]\n"
        "    assert found is not None\n"
        "    return found\n"
    )
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return script_source(f"{helper}def program({parameters}):\n{lines}\n")


def with_gradients_on(scripted, args):
    try:
        with torch.jit.optimized_execution(False):
            return scripted(*twin(args))
    except TORCH_ERRORS as error:
        return error


def assert_differentiates_itself(scripted, *calls):
    """Each call is made twice, since the second finds its backward program ready."""
    for optimize in (True, False):
        module = tvmlite.compile(scripted, optimize=optimize)
        for args in calls * 2:
            want = with_gradients_on(scripted, args)
            assert not isinstance(want, Exception), want
            compare(module(*to_numpy(twin(args))), want, strides=False)


def torch_vjp(function, args):
    """Seeded cotangents for the results, and the gradients of the arguments."""
    inputs = [t.requires_grad_(t.is_floating_point()) for t in twin(args)]
    with torch.jit.optimized_execution(False):
        result = function(*inputs)
    results = result if isinstance(result, tuple) else (result,)
    torch.manual_seed(0)
    seeds = [torch.randn_like(r) if r.is_floating_point() else None for r in results]
    total = sum((r * seed).sum() for r, seed in zip(results, seeds) if seed is not None)
    wanted = [t for t in inputs if t.requires_grad]
    found = iter(torch.autograd.grad(total, wanted, materialize_grads=True))
    gradients = tuple(next(found) if t.requires_grad else None for t in inputs)
    return tuple(seeds) if isinstance(result, tuple) else seeds[0], gradients


def assert_same_vjp(scripted, *args, module=None):
    seeds, want = torch_vjp(scripted, args)
    _, pull = tvmlite.vjp(module or tvmlite.compile(scripted), *to_numpy(twin(args)))
    compare(pull(to_numpy(seeds)), want, strides=False)
