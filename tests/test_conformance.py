import pickle

import pytest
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

import tvmlite

COMPILERS = {
    "optimized": tvmlite.compile,
    "plain": lambda scripted: tvmlite.compile(scripted, optimize=False),
    "reloaded": lambda scripted: pickle.loads(pickle.dumps(tvmlite.compile(scripted))),
}


@pytest.mark.parametrize("mode", COMPILERS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matches_pytorch(case, mode):
    scripted, compiled = case.scripted(), COMPILERS[mode](case.scripted())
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
