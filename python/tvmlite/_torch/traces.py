"""Python numbers in saved traces.

A trace holds a number as a 0-d tensor with a flag that makes it promote as a number, and saving
loses the flag. PyTorch's default executor mends that for the second operand of four operators.
"""

from __future__ import annotations

from typing import Any

import torch

from tvmlite._torch.sources import is_traced

MENDED_KINDS = frozenset(("aten::add", "aten::sub", "aten::mul", "aten::div"))


def lost_number(node: Any) -> complex | None:
    """For a node of one of those kinds, the number that its second operand was, if any."""
    operand = node.inputsAt(1)
    if operand.node().kind() != "prim::Constant" or operand.type().kind() != "TensorType":
        return None
    tensor = operand.toIValue()
    if not isinstance(tensor, torch.Tensor) or tensor.dim() != 0 or not tensor.is_cpu:
        return None
    was_saved = node.output().type().dim() is None and is_traced(node)
    return tensor.item() if was_saved else None


def has_lost_numbers(graph: Any) -> bool:
    nodes = (node for kind in MENDED_KINDS for node in graph.findAllNodes(kind))
    return any(lost_number(node) is not None for node in nodes)
