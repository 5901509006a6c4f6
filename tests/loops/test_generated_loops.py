"""Generated loops in every engine, and in PyTorch. `make fuzz-loops` runs many more."""

import os

from comparison import SOMETIMES, compare_call, run_in_torch, script_source, twin
from engines import compare_engines, compiling_at_once
from generator.judge import Unspecified, has_lost_a_value
from generator.loops import loop_program

from tvmlite import _core
from tvmlite._module import instance_of

FIRST_SEED = int(os.environ.get("FIRST_LOOP_SEED", 0))
COUNT = int(os.environ.get("LOOP_PROGRAMS", 100))


def compare_with_pytorch(module, scripted, call):
    """False if they differ on a call whose result PyTorch does not specify."""
    theirs = twin(call)
    want = run_in_torch(scripted, *theirs)
    if has_lost_a_value(want):
        return False
    try:
        with compiling_at_once():
            compare_call(module, twin(call), want, theirs, SOMETIMES)
    except AssertionError:
        with Unspecified() as mode:
            run_in_torch(scripted, *twin(call))
        if mode.found:
            return False
        raise
    return True


def test_generated_loops_agree_everywhere():
    compiled, verdicts = 0, []
    for seed in range(FIRST_SEED, FIRST_SEED + COUNT):
        program = loop_program(seed)
        try:
            scripted = script_source(program.source)
            module = compare_engines(scripted, program.calls)
            if program.rounds_as_pytorch:
                verdicts.append(compare_with_pytorch(module, scripted, program.calls[0]))
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error}\n{program.source}") from error
        compiled += "was compiled" in _core.report(instance_of(module), 0)
    print(
        f"{COUNT} programs, {compiled} with compiled code; {sum(verdicts)} compared with PyTorch, "
        f"and {verdicts.count(False)} more whose result it leaves open"
    )
    assert compiled > COUNT / 2 and verdicts.count(False) < len(verdicts) / 10
