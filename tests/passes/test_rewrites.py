"""Each file of rewrites/ is named for a pass, and holds a graph, a line "=>", and what the passes
make of the graph. They must make something else of it without that pass."""

from pathlib import Path

import pytest
from ir_text import assert_rewrites, compile_ir, ir_of, normalized
from rewriting import REGION_PASSES

import tvmlite

FILES = sorted((Path(__file__).parent / "rewrites").glob("*.ir"))
ALWAYS_ON = ("constants", "branches", "type_tests", "tuples")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_rewrite(path):
    before, after = path.read_text().split("=>\n")
    assert_rewrites(before, after, disable=REGION_PASSES)
    name = path.stem.partition(".")[0]
    if name not in ALWAYS_ON:
        assert ir_of(compile_ir(before, disable=[*REGION_PASSES, name])) != normalized(after)


def test_every_pass_has_a_file():
    covered = {path.stem.partition(".")[0] for path in FILES}
    covered.add("integer_layers")  # it needs constant weights, so tests/quantized has its tests
    assert covered == set(tvmlite.passes()) - set(REGION_PASSES)
