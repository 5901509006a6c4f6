"""What to do instead, for the parts of PyTorch that tvmlite refuses."""

from __future__ import annotations

import functools
import re

QUANTIZED = "quantized models are not supported: compile the float model from before quantization"
MKLDNN = (
    "mkldnn tensors are not supported: compile the module from before "
    "torch.jit.optimize_for_inference or to_mkldnn"
)
SPARSE = "sparse tensors are not supported: use dense ones (.to_dense())"
NOT_CPU = "only the CPU is supported: move the model there with .cpu(), and keep its tensors there"
AUTOCAST = "autocast is not supported: remove the block, and cast with .to(dtype) where needed"
AUTOGRAD = "tvmlite runs inference only: compute gradients in PyTorch"
PYTHON = (
    "it calls back into Python (@torch.jit.ignore, or an autograd.Function): write it in "
    "TorchScript, or mark it @torch.jit.unused if it never runs"
)
CUSTOM_CLASS = "classes written in C++ are not supported: use tensors and TorchScript classes"

_BY_NAME = (
    (re.compile("quantize|dequant|^aten::q_|int_repr"), QUANTIZED),
    (re.compile("mkldnn", re.IGNORECASE), MKLDNN),
    (re.compile("sparse"), SPARSE),
    (re.compile("cuda|cudnn"), NOT_CPU),
    (re.compile("autocast"), AUTOCAST),
    (re.compile(r"^(aten|prim)::(backward|grad|retain_grad)\b"), AUTOGRAD),
)


@functools.cache
def for_name(name: str) -> str | None:
    """The advice for an operator or a class, should it turn out to be unsupported."""
    return next((advice for pattern, advice in _BY_NAME if pattern.search(name)), None)


class Refused(Exception):
    """A value that cannot be described: an error only if live code reads it."""

    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what}: {advice}")
        self.what = what
        self.advice = advice
