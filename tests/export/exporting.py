"""Exports a module, and compares tvmlite with the program's own module."""

import copy
import io
import logging
import pickle

import pytest
import torch
from archive_files import load
from comparison import compare, twin
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import tvmlite
from tvmlite import _core
from tvmlite._export.programs import transcribe_graph
from tvmlite._module import checked_module
from tvmlite._options import Options

# Saving logs a line for each empty list.
logging.getLogger("torch._export.serde.serialize").setLevel(logging.ERROR)
# pytest listens to a logger that does not propagate, and PyTorch then writes out every trace.
logging.getLogger("torch.__trace").propagate = True
logging.getLogger("torch.__trace").handlers.clear()


def module_of(forward, **attributes):
    """Tensors among the attributes become buffers."""
    module = type("Program", (nn.Module,), {"forward": forward})()
    for name, value in attributes.items():
        is_buffer = type(value) is torch.Tensor
        setattr(module, name, nn.Buffer(value) if is_buffer else value)
    return module.eval()


def split_call(call):
    """A call is a tuple of arguments or a dict of keywords."""
    return ((), call) if isinstance(call, dict) else (call, {})


def export(module, calls, **options):
    """Whatever differs between the calls is dynamic, unless the options say otherwise."""
    shapes = torch.export.AdditionalInputs()
    for call in calls:
        shapes.add(*split_call(call))
    example = copy.deepcopy(split_call(calls[0]))
    return torch.export.export(module, *example, **{"dynamic_shapes": shapes} | options)


def saved(program, **options):
    file = io.BytesIO()
    torch.export.save(program, file, **options)
    return file.getvalue()


def traced(function, args, **options):
    """An ATen graph for these shapes, in a hundredth of the time that exporting takes."""
    return make_fx(lambda *given: pytree.tree_leaves(function(*given)), **options)(*twin(args))


def compiled_graph(graph):
    """Its first argument is `torch.empty(0)`."""
    transcript = transcribe_graph(graph, (), (), torch.empty(0))
    return checked_module(_core.load_transcript(transcript, Options()))


def outcome(module, call):
    """The result, and the arguments afterwards."""
    args, kwargs = copy.deepcopy(split_call(call))
    with torch.no_grad():
        return module(*args, **kwargs), args, kwargs


def assert_runs_alike(ours, theirs, calls, refused=(), strides=True):
    for call in calls:
        got, want = outcome(ours, call), outcome(theirs, call)
        compare(pytree.tree_leaves(got), pytree.tree_leaves(want), strides=strides)
        assert repr(pytree.tree_structure(got)) == repr(pytree.tree_structure(want))
    for call in refused:
        with pytest.raises((RuntimeError, AssertionError, ValueError, KeyError)):
            outcome(theirs, call)
        with pytest.raises((tvmlite.ExecutionError, TypeError)):
            outcome(ours, call)


def assert_program_matches(program, calls, refused=(), through_file=True, strides=True):
    """Gives the module that was compiled from the live program."""
    compiled = [tvmlite.compile(program)] + ([load(saved(program))] if through_file else [])
    compiled.append(pickle.loads(pickle.dumps(compiled[0])))  # which is a .tvml file
    for ours in compiled:
        theirs = copy.deepcopy(program.module())  # module() shares its state with the program
        assert_runs_alike(ours, theirs, calls, refused, strides)
        state = dict(theirs.named_buffers())
        for path in state.keys() & ours.attributes.keys():
            compare(ours.attributes[path], state[path], path)
    return compiled[0]
