"""Writes csrc/frontend/script/schemas.inc, the overloads of PyTorch's operators in PyTorch's order.

Run it with the newest PyTorch and torchvision: `make schemas`.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

import torch

TABLE = Path(__file__).parent.parent / "csrc" / "frontend" / "script" / "schemas.inc"
HEADING = "/* Written by tests/schema_table.py, from PyTorch {}. */\n"
NAMESPACES = ("aten", "prim", "profiler", "quantized", "torchvision")
# A call of an operator that is not in the table is unsupported all the same, and is named. These
# serve training or other hardware, so the types of their results would help nobody.
LEFT_OUT = re.compile(
    r"(?<!::unfold)_backward|^aten::_(foreach|amp|test|cudnn|scaled_mm)_|MKLDNN|miopen"
    r"|^aten::(_?sparse|_?mkldnn|_?mps_|cudnn_(?!is)|slow_conv|thnn|_thnn|_slow)"
)
# PyTorch's compiler skips these.
NEVER_CHOSEN = ("aten::view.dtype(", "aten::max.unary_out(", "aten::min.unary_out(")
# Operators that the newest PyTorch has dropped, and that older files call.
RETIRED = (
    "aten::cholesky(Tensor self, bool upper=False) -> Tensor",
    "aten::qr(Tensor self, bool some=True) -> (Tensor, Tensor)",
    "aten::qr.Q(Tensor self, bool some=True, *, Tensor(a!) Q, Tensor(b!) R)"
    " -> (Tensor(a!), Tensor(b!))",
)
# Listed here so that torchaudio need not be installed. Old files leave the results unused.
TORCHAUDIO = (
    "torchaudio::_lfilter(Tensor waveform, Tensor a_coeffs, Tensor b_coeffs) -> Tensor",
    "torchaudio::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped,"
    " Tensor(a!) padded_output_waveform) -> Tensor(a!)",
    "torchaudio::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor(a!) last_in,"
    " Tensor(b!) last_out, Tensor(c!) output_waveform) -> (Tensor(a!), Tensor(b!), Tensor(c!))",
)


def compact(schema):
    """Without what neither the choice of an overload nor the operator table looks at."""
    text = str(schema).replace("SymInt", "int")
    arguments, _, results = text.rpartition(") -> ")
    for result in schema.returns:
        results = re.sub(rf" {result.name}\b", "", results, count=1) if result.name else results
    return f"{arguments}) -> {results}".removeprefix("aten::")


def name_of(line):
    return re.match(r"[^.(]+", line)[0]


def overloads_by_name():
    """Those of the installed PyTorch, as lines of the table."""
    overloads = defaultdict(list)
    for name in {schema.name for schema in torch._C._jit_get_all_schemas()}:
        if name.partition("::")[0] not in NAMESPACES or LEFT_OUT.search(name):
            continue
        for schema in torch._C._jit_get_schemas_for_operator(name):
            if not str(schema).endswith("-> ...") and not str(schema).startswith(NEVER_CHOSEN):
                overloads[name.removeprefix("aten::")].append(compact(schema))
    return overloads


def read_table():
    overloads = defaultdict(list)
    for row in TABLE.read_text().splitlines()[1:]:
        line = json.loads(row).removesuffix("\n")
        overloads[name_of(line)].append(line)
    return overloads


def main():
    import torchvision  # noqa: F401 (registers its operators)

    overloads = overloads_by_name()
    for schema in (*RETIRED, *TORCHAUDIO):
        line = schema.removeprefix("aten::")
        overloads[name_of(line)].append(line)
    rows = (
        json.dumps(line + "\n") + "\n" for name in sorted(overloads) for line in overloads[name]
    )
    TABLE.write_text(HEADING.format(torch.__version__.partition("+")[0]) + "".join(rows))


if __name__ == "__main__":
    main()
