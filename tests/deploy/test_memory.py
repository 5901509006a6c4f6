"""Memory that runs out, and memory that must not grow."""

import gc
import io
import itertools
import pickle
import resource
from pathlib import Path

import numpy as np
import pytest
import specimen
import torch
from archive_files import EXTRA_FILES, Model, load, saved
from processes import IS_SANITIZED, run_python

import tvmlite
from tvmlite import _core
from tvmlite._module import make_module
from tvmlite._options import Options
from tvmlite._torch import describe

ROW = np.array([[0.5, 1, 2]], np.float32)
IMAGE = np.ones((1, 2, 5, 5), np.float32)


@pytest.fixture(autouse=True)
def one_thread():
    """Workers' caches would count as leaks."""
    before = tvmlite.get_num_threads()
    tvmlite.set_num_threads(1)
    yield
    tvmlite.set_num_threads(before)


def fail_each_allocation(work):
    """`work` may raise MemoryError or cope, and must leave nothing behind."""
    work()
    gc.collect()
    live, failures = _core.live_allocation_count(), 0
    for successes in itertools.count():
        _core.fail_allocation_after(successes)
        try:
            work()
        except MemoryError:
            failures += 1
        finally:
            unused = _core.fail_allocation_after(-1)
        assert _core.live_allocation_count() <= live, f"a leak when allocation {successes} fails"
        if unused:
            break
    assert failures > 0


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = [torch.nn.Conv2d(2, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.ReLU()]
        self.features = torch.nn.Sequential(*layers, torch.nn.MaxPool2d(2), torch.nn.Flatten())
        self.cell = torch.nn.LSTMCell(8, 4)

    def forward(self, image):
        hidden, cell = self.cell(self.features(image))
        return torch.cat([hidden, cell.clone()]).sort(0)[0].softmax(1)


@pytest.mark.parametrize("make", [specimen.scripted, lambda: Network().eval()])
def test_each_allocation_of_compiling_may_fail(make):
    description = describe(make())
    fail_each_allocation(lambda: _core.compile(description, Options()))


class Narrowed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.gru = torch.nn.Embedding(32, 32), torch.nn.GRUCell(32, 32)
        self.linear, self.conv = torch.nn.Linear(32, 128), torch.nn.Conv1d(128, 256, 1)

    def forward(self, tokens):
        return self.conv(self.linear(self.gru(self.table(tokens))).unsqueeze(2))


def test_each_allocation_of_narrowing_may_fail():
    contents, tokens = io.BytesIO(), np.arange(2)
    tvmlite.compile(Narrowed()).save(contents)
    options = Options(weights="int8")
    fail_each_allocation(
        lambda: make_module(_core.load_bytes(contents.getvalue(), options))(tokens)
    )


def test_each_allocation_of_keeping_plans_and_profiling_may_fail():
    def mixed(x):
        return torch.nn.functional.glu((x * 2 + x[0]).relu()), (x @ x.t()).softmax(-1) @ x

    contents = pickle.dumps(tvmlite.compile(mixed))
    inputs = [np.ones((3, 2), np.float32), np.ones((2, 4), np.float64)] * 2

    def work():
        module = pickle.loads(contents)
        assert [len(module.profile(x).declined) for x in inputs] == [0, 1, 0, 1]
        assert "declined" in module.explain()

    fail_each_allocation(work)


def test_each_allocation_of_opening_an_archive_may_fail():
    contents = saved(Model(), EXTRA_FILES)
    fail_each_allocation(lambda: load(contents, mutable="conf", strict=False).encoder.width)


def test_each_allocation_of_loading_and_running_may_fail():
    contents = pickle.dumps(tvmlite.compile(Network().eval()))
    expected = pickle.loads(contents)(IMAGE)
    fail_each_allocation(
        lambda: np.testing.assert_allclose(pickle.loads(contents)(IMAGE), expected, 1e-4)
    )


def test_each_allocation_of_using_a_module_may_fail():
    def work():
        module = tvmlite.load(specimen.VERSION_1)
        module(ROW)
        module.convolve(IMAGE)
        module.keep(torch.ones(2, 3))
        module.attributes["kept"] = ROW
        module.summarise(["a"], {"a": 2.0}, (1, True))
        module.copy().save(io.BytesIO())
        module.ir(stage="bytecode")
        module.op_counts()

    fail_each_allocation(work)


def test_a_module_works_on_after_running_out_of_memory():
    module = tvmlite.load(specimen.VERSION_1)
    expected = module.convolve(IMAGE)
    with pytest.raises(MemoryError):
        module.convolve(np.broadcast_to(IMAGE, (2**45, 2, 5, 5)))
    assert np.array_equal(module.convolve(IMAGE), expected)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.skipif(IS_SANITIZED, reason="ASan holds on to freed memory")
def test_the_memory_of_a_large_batch_goes_back_to_the_system():
    source = """
        import sys, time, numpy, tvmlite
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
        small, large = numpy.ones((1, 2, 5, 5), "f4"), numpy.ones((8, 2, 400, 400), "f4")
        rows = numpy.ones((1_500_000, 3), "f4")
        module = tvmlite.load(sys.argv[1])
        module.convolve(small)
        start = resident()
        module.convolve(large)
        time.sleep(1.1)
        module.convolve(small)
        print(resident() - start)
        module.convolve(large)
        result = module(rows)
        del module, result
        print(resident() - start)
    """
    assert max(int(megabytes) for megabytes in run_python(source).split()) < 8


@pytest.mark.slow
def test_a_million_calls_leave_memory_flat():
    module = tvmlite.load(specimen.VERSION_1)
    rows = np.ones((499, 4), np.float32)

    def call(count):
        for turn in range(count):
            try:
                # One call in ten has the wrong width, and one the wrong type.
                module(
                    rows[: 1 + turn * 7 % 499, : 3 + (turn % 10 == 0)], "" if turn % 10 == 5 else 1
                )
            except (tvmlite.ExecutionError, TypeError):
                pass

    call(50_000)
    resident, live = resident_bytes(), _core.live_allocation_count()
    call(1_000_000)
    assert module.attributes["calls"] == 840_000
    assert _core.live_allocation_count() == live
    assert resident_bytes() - resident < 1 << 20


def test_each_allocation_of_compiling_and_running_a_loop_may_fail():
    def follow(x):
        best, rows = x[0, 0], [x[0]]
        for t in range(x.size(0)):
            rows.append((x[t] * best).softmax(0) - x[t].median())
            if bool(x[t, 1] > best):
                best = x[t, 1] * 1
        return best, rows

    description, x = describe(torch.jit.script(follow)), np.arange(90, dtype="f").reshape(30, 3)
    fail_each_allocation(lambda: make_module(_core.compile(description, Options()))(x))
