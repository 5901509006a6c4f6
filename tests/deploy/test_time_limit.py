"""`time_limit` ends a call, also in the middle of one long operator."""

import asyncio
import concurrent.futures
import time

import numpy as np
import pytest
import specimen
import torch
from processes import SLOWDOWN

import tvmlite

ROW = np.array([[0.5, 1, 2]], np.float32)
FOR_EVER = 2**62


@pytest.fixture
def module():
    return tvmlite.load(specimen.VERSION_1)


def test_an_endless_loop_ends_and_the_module_works_on(module):
    start = time.monotonic()
    with pytest.raises(TimeoutError, match="time limit") as caught, tvmlite.time_limit(0.05):
        module(ROW, FOR_EVER)
    assert time.monotonic() - start >= 0.05 and isinstance(caught.value, tvmlite.Error)
    module(ROW)
    assert module.attributes["calls"] == 1


def test_the_limit_covers_the_whole_block(module):
    with pytest.raises(tvmlite.TimeLimitError), tvmlite.time_limit(0.02):
        while True:
            module(ROW)


@pytest.mark.parametrize(("outer", "inner"), [(0, float("inf")), (1000, 0)])
def test_the_tighter_of_two_limits_holds(module, outer, inner):
    with tvmlite.time_limit(outer):
        with pytest.raises(tvmlite.TimeLimitError), tvmlite.time_limit(inner):
            module(ROW)
        assert module.attributes["calls"] == 0
        assert not outer or module(ROW).shape == (1, 4)


def test_a_limit_belongs_to_its_thread_or_task(module):
    async def limited():
        with tvmlite.time_limit(0):
            await asyncio.sleep(0.01)
            await asyncio.to_thread(module, ROW)

    async def free():
        return module(ROW).shape

    async def both():
        return await asyncio.gather(limited(), free(), return_exceptions=True)

    error, shape = asyncio.run(both())
    assert isinstance(error, tvmlite.TimeLimitError) and shape == (1, 4)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with tvmlite.time_limit(0):
            assert pool.submit(module, ROW).result().shape == (1, 4)
        with pytest.raises(tvmlite.TimeLimitError):
            pool.submit(tvmlite.time_limit(0.01)(module.forward), ROW, FOR_EVER).result()


@pytest.mark.parametrize(
    ("seconds", "error"), [(-1, ValueError), (float("nan"), ValueError), ("1", TypeError)]
)
def test_a_bad_limit_is_refused(seconds, error):
    with pytest.raises(error), tvmlite.time_limit(seconds):
        pass


def seconds_to_stop(module, *args):
    """In the calling thread's own time, so that other load on the machine cannot count."""
    start = time.thread_time()
    with pytest.raises(tvmlite.TimeLimitError), tvmlite.time_limit(0.02):
        module(*args)
    return time.thread_time() - start


# Each would take seconds, or far longer. Operands are zeros, whose pages cost no memory.
LONG_OPERATORS = [
    ("x @ x", (8192, 8192), "float32"),
    ("x @ x", (8192, 8192), "float64"),
    ("x @ x", (4096, 4096), "complex64"),
    ("x @ x", (3000, 3000), "int64"),
    ("x @ x", (2000, 300, 300), "float32"),
    ("x @ x.t()[:, :500]", (4096, 2**17), "float32"),
    ("torch.nn.functional.scaled_dot_product_attention(x, x, x)", (1, 1, 2**16, 32), "float32"),
    ("torch.conv2d(x, x[:, :, :99, :99])", (8, 1, 1000, 1000), "float32"),
    ("torch.max_pool2d(x, [31, 31], [1, 1])", (1, 1, 1500, 1500), "float32"),
    ("torch.cdist(x, x, 1.0)", (4096, 1024), "float32"),
    ("torch.inverse(x + torch.eye(256))", (60, 256, 256), "complex128"),
    ("x.expand(1 << 20, 1 << 20).sum()", (2**20,), "float32"),
    ("x.expand(1 << 20, 1 << 20).amax(0)", (2**20,), "float32"),
    ("torch.polygamma(5, x + 0.5)", (2**26,), "float64"),
]


@pytest.mark.parametrize(("expression", "shape", "dtype"), LONG_OPERATORS)
@pytest.mark.parametrize(
    "thread_count", [1, pytest.param(3, marks=pytest.mark.slow)], indirect=True
)
def test_one_long_operator_is_cut_short(expression, shape, dtype, thread_count):
    source = f"def run(x):\n    return {expression}\n"
    module = tvmlite.compile(torch.jit.CompilationUnit(source).run)
    assert seconds_to_stop(module, np.zeros(shape, dtype)) < 0.5 * SLOWDOWN


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (
            lambda: torch.nn.Sequential(*[torch.nn.Conv2d(64, 64, 5, padding=2)] * 40),
            (4, 64, 128, 128),
        ),
        (lambda: torch.nn.LSTM(8, 512), (50_000, 1, 8)),
    ],
    ids=["network", "recurrence"],
)
def test_a_fused_model_is_cut_short_and_is_right_afterwards(make, shape):
    model = make().eval()
    module = tvmlite.compile(model)
    assert seconds_to_stop(module, np.zeros(shape, np.float32)) < 0.5 * SLOWDOWN
    small = torch.randn([min(size, 64 if size == 64 else 8) for size in shape])
    torch.testing.assert_close(module(small), model(small), rtol=1e-4, atol=1e-5)


def test_a_call_that_ends_late_raises_though_it_could_not_be_stopped():
    def running_total(x):
        return x.logcumsumexp(0)

    seconds_to_stop(tvmlite.compile(running_total), np.zeros(2**22))


def test_an_unfinished_result_is_never_written():
    def accumulate(total, x):
        total.add_((x @ x)[0])

    total = np.ones(4096, np.float32)
    seconds_to_stop(tvmlite.compile(accumulate), total, np.ones((4096, 4096), "f4"))
    assert (total == 1).all()
