"""The table of PyTorch's schemas, and the choice among them."""

import pickle
import random
import re

import pytest
import schema_table
import torch
from archive_files import load
from saved_code import load_in_torch, with_forward

from tvmlite import _core

# For each type of argument, types of values: its own first, then those that might be taken for it.
VALUES = {
    "Tensor": ["Tensor", "int", "float"],
    "int": ["int", "bool", "number", "Tensor"],
    "float": ["float", "int", "number", "Tensor"],
    "bool": ["bool", "int"],
    "number": ["number", "int", "float", "bool", "complex", "Tensor"],
    "Device": ["Device", "str"],
    "List[int]": ["List[int]", "int", "Tuple[int, int]"],
    "List[Tensor]": ["List[Tensor]", "Tuple[Tensor, Tensor]"],
    "List[Optional[Tensor]]": ["List[Optional[Tensor]]", "List[Tensor]"],
}
EASY_TO_GET_WRONG = (
    "add sub div eq max std var sum norm to index index_put_ full arange view zeros slice len mul "
    "pow clamp where tensor get sort squeeze max_pool2d upsample_nearest2d randint __getitem__"
).split()


def test_the_table_has_the_overloads_of_the_installed_pytorch():
    """The table may be from a newer version, with more overloads, and a few arguments renamed."""
    table = schema_table.read_table()
    for name, lines in schema_table.overloads_by_name().items():
        # PyTorch orders the out= forms that it generates by chance, and they cannot be mistaken.
        theirs = [
            line.partition("(")[0] for line in lines if not line.partition("(")[0].endswith("out")
        ]
        ours = [line.partition("(")[0] for line in table[name]]
        assert [each for each in ours if each in theirs] == theirs
        assert (
            set(lines) <= set(table[name])
            or torch.__version__ not in schema_table.TABLE.read_text()
        )


def test_the_table_has_every_operator_of_ours():
    names = {schema_table.name_of(schema) for schema, *_ in _core.operators()}
    only_in_exports = ("prims::", "quantized_decomposed::")
    names = {name for name in names if not name.startswith(only_in_exports)}
    theirs = {name for name in names if torch._C._jit_get_schemas_for_operator(name)}
    missing = {name.removeprefix("aten::") for name in theirs} - set(schema_table.read_table())
    # These have a syntax of their own.
    assert missing == {"prim::TupleUnpack", "prim::tolist"}


def spelled(name):
    return f"ops.{name.replace('::', '.')}" if "::" in name else f"torch.{name}"


def test_every_schema_of_the_table_can_be_read():
    calls = "".join(f"  {spelled(name)}()\n" for name in schema_table.read_table())
    archive = with_forward("x: int", "int", f"if torch.eq(1, 2):\n{calls}return x")
    assert load(archive)(3) == 3


def random_call(schema, generator, is_exact):
    """The parameters of a function, and the arguments with which it calls the operator."""
    count = len(schema.arguments)
    while count and schema.arguments[count - 1].has_default_value() and generator.random() < 0.5:
        count -= 1
    parameters, arguments = [], []
    for i, argument in enumerate(schema.arguments[:count]):
        type_ = re.sub(r"\bt(Val|1|2)?\b", "int", argument.type.annotation_str)
        if type_.startswith("Optional[") and generator.random() < 0.8:
            type_ = generator.choice([type_.removeprefix("Optional[")[:-1], "NoneType"])
        if not is_exact and generator.random() < 0.4:
            type_ = generator.choice(VALUES.get(type_, [type_]))
        parameters.append(f"p{i}: {type_}")
        arguments.append(f"{argument.name}=p{i}" if argument.kwarg_only else f"p{i}")
    return ", ".join(parameters), ", ".join(arguments)


def schemas_in(module, name):
    """The printed IR names no overloads, but a pickle holds the schema of each call."""
    pattern = rf"(?:aten::|tl::(?:fractional_)?){name}(?:\.\w*)?\([ -~]*?\) -> ".encode()
    return [found.decode() for found in re.findall(pattern, pickle.dumps(module))]


def argument_types(schema):
    parsed = torch._C.parse_schema(schema.partition(") -> ")[0] + ") -> ()")
    return [str(argument.type).replace("[Any]", "[t]") for argument in parsed.arguments]


def check_choices(name, tries):
    """Gives the number of calls that PyTorch accepted."""
    qualified, generator, accepted = f"aten::{name}", random.Random(name), 0
    for schema in torch._C._jit_get_schemas_for_operator(qualified):
        for attempt in range(tries):
            parameters, arguments = random_call(schema, generator, attempt == 0)
            if re.search("Generator|Storage|Stream|Any[CE]|Future|RRef|__torch__", parameters):
                continue
            if parameters == "p0: number, p1: Tensor":
                continue  # never printed: PyTorch makes add() of these an int, and we a tensor
            archive = with_forward(parameters, "Any", f"return torch.{name}({arguments})")
            ours = load(archive, optimize=False, strict=False)
            text = ours.ir(stage="converted")
            try:
                module = load_in_torch(archive)
            except RuntimeError:
                # We convert a bool that goes into a dict of numbers, and PyTorch does not.
                assert "unsupported(" in text or "Dict" in parameters, f"({parameters})\n{text}"
                continue
            # PyTorch renames some operators, and folds others.
            for node in module.graph.findAllNodes(qualified):
                accepted += 1
                chosen = node.schema()
                is_lacking = f'unsupported("{chosen.partition("(")[0]}"' in text
                is_called = argument_types(chosen) in map(argument_types, schemas_in(ours, name))
                assert (is_lacking and "no overload" not in text) or is_called, f"{chosen}\n{text}"
    return accepted


@pytest.mark.parametrize("name", EASY_TO_GET_WRONG)
def test_overloads_are_chosen_as_in_pytorch(name):
    assert check_choices(name, tries=3)


@pytest.mark.slow
def test_the_overloads_of_every_operator_are_chosen_as_in_pytorch():
    table = schema_table.overloads_by_name()
    # For set(x, out=y), PyTorch's graph names another overload than its compiler chose.
    names = [name for name in table if len(table[name]) > 1 and not re.search("::|^set$", name)]
    assert sum(check_choices(name, tries=4) for name in names) > 5000
