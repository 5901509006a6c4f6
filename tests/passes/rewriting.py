"""Compiles a few lines of script, checks them against PyTorch, and gives the compiled module."""

import collections
import textwrap

import torch
from comparison import annotation, compare_call, run_in_torch, script_source, twin

import tvmlite

# Those up to here simplify; the rest make regions, whose tests are their own.
REGION_PASSES = tvmlite.passes()[tvmlite.passes().index("loop_invariants") + 1 :]


def compiled(scripted, *calls, disable=(), raises=False, **options):
    """The calls are made in turn, so they share the module's state."""
    module = tvmlite.compile(scripted, disable=[*REGION_PASSES, *disable], **options)
    for args in calls:
        theirs = twin(args)
        compare_call(module, twin(args), run_in_torch(scripted, *theirs), theirs, raises=raises)
    return module


def body_of(source):
    """In a table of cases, "; " ends a line and a tab indents one."""
    lines = textwrap.dedent(source).strip().replace("; ", "\n").replace("\t", "    ")
    return textwrap.indent(lines, "    ")


def script(source, **args):
    parameters = ", ".join(f"{name}: {annotation(value)}" for name, value in args.items())
    return script_source(f"def program({parameters}):\n{body_of(source)}\n")


def optimized(source, *more_calls, disable=(), raises=False, **args):
    return compiled(
        script(source, **args), tuple(args.values()), *more_calls, disable=disable, raises=raises
    )


def counts(module):
    """By name without the namespace; 0 for what is not there."""
    return collections.Counter({name.split("::")[1]: n for name, n in module.op_counts().items()})


def left(source, *more_calls, **args):
    return counts(optimized(source, *more_calls, **args))


def in_loops(module):
    """The lines of the IR that are inside a loop."""
    lines, indent = [], None
    for line in module.ir().splitlines():
        depth = len(line) - len(line.lstrip())
        if indent is not None and depth > indent:
            lines.append(line)
        else:
            indent = depth if "prim::Loop" in line else None
    return "\n".join(lines)


def ramp(*shape):
    return torch.arange(float(torch.Size(shape).numel())).reshape(shape) - 3
