"""What compiled loops promise, one promise at a time."""

import concurrent.futures
import gc
import subprocess
import sys
from pathlib import Path
from typing import List, Optional

import numpy as np
import pytest
import torch
from comparison import assert_same
from engines import compare_engines, compiling_at_once
from torch import Tensor, nn, randn

import tvmlite
from tvmlite import _core

COMPILED, CALLED = "the loop was compiled", "not compiled"


def agree(program, *calls, raises=False):
    """Every engine gives the same bits, and PyTorch the same values. Gives the explanation."""
    scripted = torch.jit.script(program)
    with compiling_at_once():
        for call in calls:
            assert_same(scripted, *call, raises=raises)
    return compare_engines(scripted, calls).explain()


def has_machine_code():
    module = tvmlite.compile(sieve)
    module(100)
    return "to machine code" in module.explain()


def smooth(x: Tensor, out: Tensor):
    previous, level = torch.zeros(()), torch.zeros(())
    for t in range(x.size(0)):
        level = 0.5 * level + 0.25 * (x[t] + previous)
        previous = x[t]
        out[t] = level
    return previous, level


def align(a: Tensor, b: Tensor):
    rows = [torch.arange(b.size(0) + 1), torch.arange(b.size(0) + 1)]
    for i in range(a.size(0)):
        above, row = rows[i % 2], rows[1 - i % 2]
        row[0] = i + 1
        for j in range(b.size(0)):
            if bool(a[i] == b[j]):
                row[j + 1] = above[j]
                continue
            row[j + 1] = torch.min(above[j], torch.min(above[j + 1], row[j])) + 1
    return rows


def substitute(lower: Tensor, b: Tensor):
    x = torch.zeros_like(b)
    for i in range(b.size(0)):
        x[i] = (b[i] - (lower[i, :i] * x[:i]).sum()) / lower[i, i]
    return x


def sieve(limit: int):
    primes: List[int] = []
    for n in range(2, limit):
        is_prime = True
        for p in primes:
            if n % p == 0:
                is_prime = False
                break
        if is_prime:
            primes.append(n)
    return primes


def thin_out(points: Tensor):
    left, kept = torch.arange(points.size(0)), []
    while left.size(0) > 0:
        kept.append(left[0])
        left = left[(points[left] - points[left[0]]).abs() > 0.02]
    return torch.stack(kept)


@pytest.mark.parametrize(
    ("program", "make_args"),
    [
        (smooth, lambda: (randn(40), torch.empty(40))),
        (align, lambda: (torch.randint(3, (9,)), torch.randint(3, (11,)))),
        (substitute, lambda: (randn(30, 30) / 10 + torch.eye(30), randn(30))),
        (sieve, lambda: (200,)),
        (thin_out, lambda: (torch.rand(30),)),
    ],
)
def test_ordinary_loops_are_compiled_whole(program, make_args):
    args = make_args()
    explanation = agree(program, args, args, args)
    assert COMPILED in explanation
    # The interpreter leaves longer vectors to their operators.
    assert CALLED not in explanation or "is interpreted" in explanation, explanation


def test_a_carried_view_sees_writes_through_another_argument():
    x = randn(40)
    assert COMPILED in agree(smooth, (x, torch.empty(40)), (x, x), (x[1:], x[:-1]), (x[:-1], x[1:]))


def test_carried_tensors_keep_their_identity():
    def best_and_last(x: Tensor):
        best = last = x[0] * 2
        for t in range(x.size(0)):
            last = x[t] * 2
            if bool(last >= best):
                best = last
        last += 100
        return best, last, best is last

    assert COMPILED in agree(best_and_last, (torch.arange(9.0),), (-torch.arange(9.0),))


def overrun(x: Tensor, n: int):
    for i in range(n):
        x[i // 2] += 1
        x[i] *= 2


def test_an_error_has_its_line_and_keeps_the_writes_before_it():
    agree(overrun, (torch.zeros(50), 60), raises=True)
    module = tvmlite.compile(overrun)
    with pytest.raises(tvmlite.ExecutionError, match=r"(?s)index 50 is out of range.*x\[i\] \*= 2"):
        module(np.zeros(50, np.float32), 60)
    assert COMPILED in module.explain()


def test_compiled_code_does_not_write_a_read_only_array():
    module, x = tvmlite.compile(overrun), np.zeros(50, np.float32)
    module(x, 50)
    before, x.flags.writeable = x.copy(), False
    with pytest.raises(tvmlite.ExecutionError, match="read-only"):
        module(x, 50)
    assert COMPILED in module.explain() and np.array_equal(x, before)


def test_rows_that_overlap_in_a_late_trip_raise_there():
    def shift(x: Tensor):
        for i in range(12):
            x[i : i + 4] += x[12:16]

    assert COMPILED in agree(shift, (randn(16),), raises=True)


def test_an_inner_loop_that_overruns_keeps_the_writes_before_it():
    def triangle(x: Tensor, rows: int):
        for i in range(rows):
            for j in range(i):
                x[j + 1] += x[x.size(0) - 1 - j] * 0.25

    assert COMPILED in agree(triangle, (randn(30), 40), raises=True)


def test_an_inner_loop_may_count_from_the_end_late():
    def wrapping(x: Tensor):
        for i in range(60):
            for j in range(5):
                x[j - i // 20] += 1
        return x

    assert CALLED not in agree(wrapping, (randn(9),), (randn(9),))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_operators_that_share_a_loop_see_one_anothers_writes(dtype):
    def diffuse(u: Tensor, v: Tensor):
        for _ in range(6):
            change = (u[2:] + u[:-2]) * 0.25 - u[1:-1] * 0.5
            u[1:-1] += change
            change += v[2:]
            change[1:] -= u[3:] * 0.5
            v[1:-1] = change * 0.5
        return u

    u = randn(203, dtype=dtype)
    calls = [(u, u.clone()), (u, u), (u[1:], u[:-1]), (u[:-1], u[1:])]
    assert COMPILED in agree(diffuse, *calls)


def test_shapes_that_change_in_every_trip_are_compiled():
    def last_of(xs: List[Tensor], n: int):
        y = xs[0]
        for i in range(n):
            y = (xs[i % len(xs)] * 2 + 1).relu()
        return y

    xs = [randn(2, 3, 4), randn(4, 1, 5), randn(1, 7, 1)]
    odd = [*xs, randn(3, 2, 2).transpose(0, 2), randn(2, 0, 3), randn(9, 9, 9)]
    assert CALLED not in agree(last_of, (xs, 20), (xs, 21)) or not has_machine_code()
    agree(last_of, (xs, 20), *((odd, n) for n in range(30, 36)))


def test_an_unusual_line_is_called_and_named():
    def with_median(x: Tensor):
        total = torch.zeros(())
        for t in range(x.size(0)):
            total = 0.5 * total + x[t, 0] * x[t, 1]
            total = total - x[t].median()
        return total

    explanation = agree(with_median, (randn(20, 5),))
    line = with_median.__code__.co_firstlineno + 4
    assert COMPILED in explanation
    assert any(
        "aten::median" in note and f":{line})" in note for note in explanation.splitlines()
    ), explanation


def test_a_result_may_go_to_a_tensor_of_its_shape():
    def powers(a: Tensor, out: Tensor):
        for t in range(1, out.size(0)):
            torch.mv(a, out[t - 1], out=out[t])
            out[t, 0] += out[t, 1] * 0.5 - out[t - 1, 2]

    explanation = agree(powers, (randn(4, 4) / 4, randn(80, 4)))
    assert COMPILED in explanation and "shape in place" not in explanation


def test_a_loop_that_keeps_being_left_is_given_up():
    def reshaping(x: Tensor):
        for t in range(x.size(0)):
            x[t] = x[t] * 2 + 1
            x[t] += x[t].view(1).squeeze_(0).unsqueeze_(0)[0] * 1
        return x

    module = tvmlite.compile(reshaping)
    assert np.array_equal(module(np.ones(200, np.float32)), np.full(200, 6))
    assert "runs as bytecode" in module.explain() and "shape in place" in module.explain()


def test_new_shapes_and_dtypes_are_compiled_for_in_turn():
    dtypes = [torch.float32] * 3 + [torch.float64, torch.float16, torch.float32]
    calls = [(randn(30 + i).to(dtype), torch.empty(30 + i)) for i, dtype in enumerate(dtypes)]
    assert COMPILED in agree(smooth, *calls)


def test_steps_computed_ahead_are_not_left_over_from_another_call():
    class Recurrence(nn.Module):
        def __init__(self):
            super().__init__()
            self.step = nn.Linear(8, 8)

        def forward(self, x):
            h = torch.zeros(())
            for t in range(x.size(0)):
                h = torch.tanh(self.step(x[t]) + h)
            return h

    assert COMPILED in agree(Recurrence().eval(), *[(randn(9, 1, 8),) for _ in range(4)])


def test_a_small_method_is_compiled_after_some_calls():
    class Tracker(nn.Module):
        def __init__(self):
            super().__init__()
            self.state = torch.zeros(2)

        def forward(self, reading):
            error = reading - self.state[0]
            self.state[0] += 0.5 * error + self.state[1]
            self.state[1] += 0.125 * error
            return self.state[0] * 1

    model = Tracker()
    module = tvmlite.compile(model)
    for reading in randn(60):
        assert module(reading.numpy()) == model(reading).numpy()
    assert "the method was compiled" in module.explain()


def test_state_that_a_loop_assigns_is_kept_after_an_error():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.level, self.steps = torch.zeros(()), 0

        def forward(self, x, n: int):
            for t in range(n):
                self.steps += 1
                self.level = 0.5 * self.level + x[t]
            return self.level

    model, x = Counter(), randn(50)
    module = tvmlite.compile(model)
    with pytest.raises(tvmlite.ExecutionError, match="index 50"):
        module(x.numpy(), 60)
    with pytest.raises(IndexError):
        model(x, 60)
    assert module(x.numpy(), 40) == model(x, 40).numpy() and module.steps == model.steps == 91
    assert COMPILED in module.explain() and CALLED not in module.explain()


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("odd_one", [None, torch.ones(2, 3).double(), torch.ones(2, 4)])
def test_appended_rows_are_joined_as_the_operator_would(dim, odd_one):
    def gather(x: Tensor, odd_one: Optional[Tensor], dim: int):
        stacked, joined = [x[0]], []
        for t in range(x.size(0)):
            row = odd_one if odd_one is not None and t == 90 else x[t].t().contiguous().t() * 2
            stacked.append(row)
            joined.append(row)
        return torch.stack(stacked, dim), torch.cat(joined, dim)

    raises = odd_one is not None and odd_one.size(1) == 4
    assert "as rows" in agree(gather, (randn(100, 2, 3), odd_one, dim), raises=raises)


def test_items_that_are_written_after_they_were_appended_are_no_rows():
    def gather(x: Tensor):
        total, totals = torch.zeros(()), []
        for t in range(x.size(0)):
            total += x[t]
            totals.append(total)
        return torch.stack(totals)

    assert "as rows" not in agree(gather, (randn(9),))


def test_the_passes_can_be_switched_off():
    assert list(tvmlite.passes()[-2:]) == ["compile_loops", "emit_machine_code"]
    notes = {}
    for name in ("compile_loops", "emit_machine_code"):
        module = tvmlite.compile(sieve, disable=[name])
        assert len(module(100)) == 25
        notes[name] = module.explain()
    assert "the loop" not in notes["compile_loops"]
    assert "which is interpreted" in notes["emit_machine_code"]


def test_a_profile_shows_the_lines_of_a_compiled_loop():
    module, x = tvmlite.compile(overrun), np.zeros(50, np.float32)
    module(x, 50)
    assert COMPILED in module.explain() and "x[i] *= 2" in repr(module.profile(x, 50))


@pytest.mark.parametrize("disable", [[], ["emit_machine_code"]])
def test_a_time_limit_ends_a_compiled_loop(disable):
    def spin(n: int):
        total = 0
        while True:
            for i in range(n):
                total += i * total + 1
        return total

    module = tvmlite.compile(spin, disable=disable)
    for n in (0, 2**62):
        with pytest.raises(tvmlite.TimeLimitError), tvmlite.time_limit(0.05):
            module(n)
    assert COMPILED in module.explain()


def test_threads_share_a_module():
    module, inputs = tvmlite.compile(smooth), [randn(500 + i).numpy() for i in range(32)]
    plain = tvmlite.compile(smooth, disable=["compile_loops"])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        levels = list(pool.map(lambda x: module(x, x.copy())[1], inputs))
    assert levels == [plain(x, x.copy())[1] for x in inputs]


def test_a_warm_loop_is_not_compiled_again():
    module, lower, b = tvmlite.compile(substitute), np.eye(90, dtype="f"), np.ones(90, "f")
    for _ in range(10):
        module(lower, b)
    before = _core.allocation_count()
    module(lower, b)
    assert _core.allocation_count() - before < 5


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mappings")
def test_code_is_never_writable_and_goes_with_its_module():
    def anonymous_code():
        rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
        return {(row[0], row[1]) for row in rows if len(row) == 5 and "x" in row[1]}

    gc.collect()
    before, module = anonymous_code(), tvmlite.compile(sieve)
    module(200)
    if "to machine code" in module.explain():
        assert {access for _, access in anonymous_code() - before} == {"r-xp"}
    del module
    gc.collect()
    assert anonymous_code() == before


FORBIDDING_CODE = """
import ctypes, sys, tvmlite
module = tvmlite.load(sys.argv[1])
SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))) == 0:
    print(len(module(1000)), module.explain())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux to forbid new code")
def test_where_code_is_forbidden_the_program_is_interpreted(tmp_path):
    tvmlite.compile(sieve).save(tmp_path / "sieve.tvml")
    command = [sys.executable, "-c", FORBIDDING_CODE, tmp_path / "sieve.tvml"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if not printed:
        pytest.skip("this kernel cannot forbid it")
    assert printed.startswith("168 ") and "which is interpreted" in printed
