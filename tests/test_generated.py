"""Generated programs against PyTorch. `make fuzz` runs many more, from a new seed."""

import os

import hypothesis
import pytest
from generator.judge import check
from generator.programs import programs

LONG_RUN = int(os.environ.get("FUZZ_PROGRAMS", 0))


@pytest.mark.parametrize(("route", "count"), [("live", 400), ("saved", 100)])
def test_generated_programs_match_pytorch(route, count):
    verdicts = {}

    @hypothesis.given(programs())
    @hypothesis.settings(
        max_examples=LONG_RUN or count,
        derandomize=not LONG_RUN,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    def matches(program):
        hypothesis.note(repr(program))
        verdicts[hash(program.source)] = check(program, through_file=route == "saved")

    matches()
    unspecified = list(verdicts.values()).count(False)
    print(
        f"{len(verdicts)} distinct programs; {unspecified} with a result that PyTorch leaves open"
    )
    assert unspecified < len(verdicts) / 10
