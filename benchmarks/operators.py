"""Times single operators in tvmlite against eager PyTorch, to find the slow ones.

A case is an expression over the tensors in INPUTS. A ratio is PyTorch's time over tvmlite's.
A wrong result or an error counts as a ratio of 0, and makes the exit status 1.
"""

import argparse
import math
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from operator_cases import CASES, INPUTS, MORE_CASES

import tvmlite

ROUNDS, SAMPLE_SECONDS = 7, 0.003
TOLERANCE = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float64: 1e-9}
RANDOM = re.compile(r"rand|bernoulli|multinomial|dropout|exponential|poisson")


class Row(NamedTuple):
    ratio: float
    text: str


def verify(got: Any, want: Any, case: str) -> None:
    if isinstance(want, (tuple, list)):
        for ours, theirs in zip(got, want, strict=True):
            verify(ours, theirs, case)
        return
    got = torch.as_tensor(got)  # a case with no inputs gives an array
    assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{got.dtype}{list(got.shape)}"
    if RANDOM.search(case):
        spread = want.double().std()
        gap = (got.double().mean() - want.double().mean()).abs()
        assert gap <= 8 * spread / want.numel() ** 0.5, "another mean"
        assert 0.5 < got.double().std() / spread < 2, "another spread"
    elif want.is_floating_point() or want.is_complex():
        rtol = TOLERANCE.get(want.dtype, 1e-4)
        torch.testing.assert_close(got, want, rtol=rtol, atol=rtol * float(want.abs().max()))
    else:
        assert torch.equal(got, want), "other values"


def best_times(calls: list[Callable[[], Any]], clock: Callable[[], float]) -> list[float]:
    """Each call's least time. They take turns, so that both meet the same noise."""
    best = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            call()
            count, start = 0, clock()
            while (spent := clock() - start) < SAMPLE_SECONDS:
                call()
                count += 1
            best[index] = min(best[index], spent / max(count, 1))
    return best


def measure(case: str, threads: int) -> Row:
    torch.manual_seed(0)
    names = sorted(set(re.findall(r"(?<![\w.'])\w+\b(?!=)", case)) & INPUTS.keys())
    args = [INPUTS[name]() for name in names]
    source = f"def run({', '.join(names)}):\n    return {case}\n"
    scope: dict[str, Any] = {"torch": torch, "F": F}
    exec(source, scope)
    calls = [lambda: scope["run"](*args), lambda: compiled(*args)]
    try:
        unit = torch.jit.CompilationUnit()
        unit.define(source, scope.get)
        compiled = tvmlite.compile(unit.run)
        verify(calls[1](), calls[0](), case)
    except (AssertionError, tvmlite.Error) as error:
        return Row(0.0, f"{'FAILS':>21}  {case}: {' '.join(str(error).split())[:200]}")
    theirs, ours = best_times(calls, time.process_time if threads == 1 else time.perf_counter)
    return Row(theirs / ours, f"{theirs * 1e3:10.3f} {ours * 1e3:10.3f}  {case}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="WORD", help="only the cases that hold this word")
    parser.add_argument("--more", action="store_true", help="the wider sample of cases")
    parser.add_argument("--floor", type=float, default=0, metavar="R", help="fail below this ratio")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="above 1, wall time")
    parser.add_argument("--all", action="store_true", help="print the faster rows too")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(options.threads)
    tvmlite.set_num_threads(options.threads)
    cases = MORE_CASES if options.more else CASES
    rows = sorted(measure(case, options.threads) for case in cases if options.k in case)
    if not rows:
        parser.error("no case holds that word")
    print(" ratio PyTorch ms tvmlite ms  case")
    for row in rows:
        if row.ratio < 1 or options.all:
            print(f"{row.ratio:6.2f} {row.text}")
    mean = math.exp(sum(math.log(r.ratio) if r.ratio else -math.inf for r in rows) / len(rows))
    print(f"{len(rows)} cases: geometric mean {mean:.2f}, lowest {rows[0].ratio:.2f}")
    return int(rows[0].ratio == 0 or rows[0].ratio < options.floor)


if __name__ == "__main__":
    sys.exit(main())
