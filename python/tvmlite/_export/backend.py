"""`torch.compile(model, backend="tvmlite")`. The package's entry point names `compile_graph`."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from tvmlite import _core
from tvmlite._errors import UnsupportedError
from tvmlite._export.programs import transcribe_graph
from tvmlite._export.watching import Contents, contents_of
from tvmlite._module import checked_module
from tvmlite._options import Options, checked_options

Runner = Callable[..., Sequence[Any]]
_UNUSED = torch.empty(0, dtype=torch.uint8, device="cpu")


def _boxed(run: Runner) -> Runner:
    """AOT Autograd passes the inputs as one list."""

    def call(inputs: list[Any]) -> Sequence[Any]:
        return run(*inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _left_to_pytorch(graph: GraphModule, reason: object) -> Runner:
    warnings.warn(f"tvmlite leaves a graph to PyTorch: {reason}", stacklevel=2)
    return graph


def _weight_positions(count: int) -> list[int]:
    """The inputs that are parameters or buffers, unless the graph writes them or returns views."""
    facts: Any = torch._guards.TracingContext.get().fw_metadata
    if facts.tokens or len(facts.input_info) != count:
        return []
    returned = {output.base_idx for output in facts.output_info}
    return [
        i
        for i in facts.static_input_indices
        if i not in returned
        and not (facts.input_info[i].mutates_data or facts.input_info[i].mutates_metadata)
    ]


class _CompiledGraph:
    """One graph, compiled for each set of weights that it meets, for as long as those last."""

    def __init__(self, graph: GraphModule, weights: list[int], options: Options) -> None:
        self._graph, self._weights, self._options = graph, weights, options
        self._runners: dict[object, tuple[Runner, object]] = {}
        self._fallback: Runner | None = None

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._fallback:
            return self._fallback(*inputs)
        watched = {i: found for i in self._weights if (found := contents_of(inputs[i]))}
        key = tuple((i, id(found), inputs[i].storage_offset()) for i, found in watched.items())
        if key not in self._runners:
            try:
                self._compile(key, watched, inputs)
            except UnsupportedError as error:
                self._fallback = _left_to_pytorch(self._graph, error)
                return self._fallback(*inputs)
        arguments = (value for i, value in enumerate(inputs) if i not in watched)
        return self._runners[key][0](_UNUSED, *arguments)

    def _compile(self, key: object, watched: dict[int, Contents], inputs: Sequence[Any]) -> None:
        transcript = transcribe_graph(self._graph, inputs, watched, _UNUSED)
        runners = self._runners
        ends = [weakref.ref(found, lambda _: runners.pop(key, None)) for found in watched.values()]
        runners[key] = checked_module(_core.load_transcript(transcript, self._options)), ends


def _obstacle(graph: GraphModule) -> str | None:
    """What we could not run as PyTorch does, though the converter would not see it."""
    if torch.get_default_dtype() != torch.float32:
        return f"the default dtype is {torch.get_default_dtype()}, and tvmlite's is float32"
    for value in pytree.tree_leaves([node.meta.get("val") for node in graph.graph.nodes]):
        if isinstance(value, torch.Tensor) and not (value.is_cpu and value.layout == torch.strided):
            return (
                f"it has a tensor that is not dense and on the CPU: {value.layout}, {value.device}"
            )
    return None


def _part_loop_operands(graph: GraphModule) -> None:
    """Copies a tensor that a while_loop both starts from and reads, which AOT Autograd refuses."""
    for module in graph.modules():
        if not isinstance(module, GraphModule):
            continue
        for loop in module.graph.find_nodes(
            op="call_function", target=torch.ops.higher_order.while_loop
        ):
            if loop.kwargs:  # They name the operands that it writes.
                continue
            initial, extra = loop.args[2:4]
            with module.graph.inserting_before(loop):
                parted = [
                    module.graph.call_method("clone", (value,))
                    if value in extra and _is_tensor(value)
                    else value
                    for value in initial
                ]
            loop.update_arg(2, tuple(parted))
            module.recompile()


def _is_tensor(value: object) -> bool:
    return isinstance(value, Node) and isinstance(value.meta.get("example_value"), torch.Tensor)


def compile_graph(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Runner:
    """`options` are those of `tvmlite.compile`, and `mode` is Inductor's and changes nothing."""

    checked = checked_options(**Options()._asdict() | (options or {}))

    def for_inference(aten_graph: GraphModule, inputs: Sequence[Any]) -> Runner:
        if reason := _obstacle(aten_graph):
            return _boxed(_left_to_pytorch(aten_graph, reason))
        return _boxed(_CompiledGraph(aten_graph, _weight_positions(len(inputs)), checked))

    def for_training(aten_graph: GraphModule, inputs: Sequence[Any]) -> Runner:
        reason = "it needs gradients. For inference, call the model under torch.no_grad()"
        return _boxed(_left_to_pytorch(aten_graph, reason))

    to_aten = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=for_training,
        bw_compiler=lambda aten_graph, inputs: _boxed(aten_graph),
        keep_inference_input_mutations=True,
    )
    _part_loop_operands(graph)
    return to_aten(graph, example_inputs)
