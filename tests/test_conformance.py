import pickle

import pytest
from archive_files import load, saved
from comparison import compare, compare_call, run_in_torch
from conformance import (  # noqa: F401
    containers,
    control_flow,
    dim_order,
    environment,
    layers,
    mutation,
    numerics,
    pass_traps,
    state,
)
from conformance.registry import CASES
from saved_code import load_in_torch

import tvmlite

COMPILERS = {
    "optimized": tvmlite.compile,
    "plain": lambda scripted: tvmlite.compile(scripted, optimize=False),
    "reloaded": lambda scripted: pickle.loads(pickle.dumps(tvmlite.compile(scripted))),
}


def both_programs(case, mode):
    if mode != "saved":
        return case.scripted(), COMPILERS[mode](case.scripted())
    # Saving changes a program, so the reference is what PyTorch makes of the same file.
    try:
        archive = saved(case.scripted())
    except RuntimeError as error:
        pytest.skip(f"PyTorch cannot save it: {error}")
    return load_in_torch(archive), load(archive)


@pytest.mark.parametrize("mode", [*COMPILERS, "saved"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matches_pytorch(case, mode):
    scripted, compiled = both_programs(case, mode)
    outcomes = []
    for theirs, ours in zip(case.fresh_calls(), case.fresh_calls()):
        want = run_in_torch(getattr(scripted, theirs.method), *theirs.args)
        raises = case.raises and isinstance(want, Exception)
        got = compare_call(getattr(compiled, ours.method), ours.args, want, theirs.args, raises)
        outcomes.append((got, want))
    returned = [(got, want) for got, want in outcomes if not isinstance(want, Exception)]
    assert case.raises == (len(returned) < len(outcomes))
    for got, want in returned:
        compare(got, want, "an earlier result, after later calls")
