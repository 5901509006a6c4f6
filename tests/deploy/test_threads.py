"""Threads, forks, signals, and life beside other libraries."""

import concurrent.futures
import ctypes.util
import multiprocessing
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
import specimen
import torch
from processes import SLOWDOWN, in_child, run_python

import tvmlite

ROW = np.array([[0.5, 1, 2]], np.float32)
MATRIX = np.random.default_rng(0).random((256, 256), np.float32)


class Waiter(torch.nn.Module):
    """Announces in flags[0] that it runs, and goes on until flags[1] is set."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, flags):
        self.calls += 1
        flags[0] = 1
        while not bool(flags[1]):
            flags[2] += 1
        return self.calls


@pytest.fixture(scope="module")
def waiter():
    return tvmlite.compile(Waiter())


@pytest.fixture
def busy(waiter):
    """A module that another thread is in the middle of calling."""
    module, flags = waiter.copy(), np.zeros(3, np.int64)
    thread = threading.Thread(target=module, args=(flags,), daemon=True)
    thread.start()
    while not flags[0]:
        time.sleep(0.001)
    yield module
    flags[1] = 1
    thread.join()


@pytest.fixture
def module():
    before = tvmlite.get_num_threads()
    tvmlite.set_num_threads(3)
    yield tvmlite.load(specimen.VERSION_1)
    tvmlite.set_num_threads(before)


def test_a_run_releases_the_gil_and_a_copy_has_its_own_lock(busy, waiter):
    assert waiter.copy()(np.ones(3, np.int64)) == 1


def test_eight_callers_share_one_module(module):
    inputs = [(MATRIX[: 32 * n], MATRIX) for n in range(1, 9)]
    expected = [module.multiply(*pair) for pair in inputs]

    def work(index):
        for turn in range(index, index + 8):
            module(ROW)
            np.testing.assert_allclose(module.multiply(*inputs[turn % 8]), expected[turn % 8], 1e-4)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert module.attributes["calls"] == 64


def test_each_stream_has_its_copy(module):
    def stream(length):
        own = module.copy()
        for _ in range(length):
            own(ROW)
        return own.attributes["calls"]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(stream, range(50, 58))) == list(range(50, 58))


def interrupt(call):
    """How long `call` went on after Ctrl-C, in this thread's own time so that load cannot count."""
    clock, sent = time.pthread_getcpuclockid(threading.get_ident()), []

    def press(start):
        for _ in range(100):  # until the call is under way, or seems to be waiting
            time.sleep(0.005)
            if time.clock_gettime(clock) > start + 0.02:
                break
        sent.append(time.clock_gettime(clock))
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press, args=[time.clock_gettime(clock)]).start()
            call()
    finally:
        signal.signal(signal.SIGINT, previous)
    return time.clock_gettime(clock) - sent[0]


def test_ctrl_c_ends_an_endless_loop(waiter):
    module = waiter.copy()
    assert interrupt(lambda: module(np.zeros(3, np.int64))) < 0.2 * SLOWDOWN
    assert module(np.ones(3, np.int64)) == 2


def test_ctrl_c_ends_a_loop_of_slow_turns():
    def forever(x):
        while x.dim() == 2:
            x.copy_(torch.tanh(x @ x))

    module = tvmlite.compile(forever)
    assert interrupt(lambda: module(MATRIX.copy())) < 0.2 * SLOWDOWN


def test_ctrl_c_ends_a_single_long_product(module):
    wide = np.ones((4096, 8192), np.float32)
    assert interrupt(lambda: module.multiply(wide, wide.T)) < 0.5 * SLOWDOWN


def test_ctrl_c_ends_the_wait_for_the_state(busy):
    assert interrupt(lambda: busy(np.ones(3, np.int64))) < 0.2 * SLOWDOWN


def test_a_module_refuses_a_call_from_inside_its_own(module):
    class Intruder:
        def write(self, _):
            module(ROW)

    with pytest.raises(tvmlite.ExecutionError, match="inside its own call"):
        module.save(Intruder())
    assert module(ROW).shape == (1, 4)


def test_a_fork_after_use_has_a_working_pool(module):
    expected = module.multiply(MATRIX, MATRIX)

    def check():
        same = np.allclose(module.multiply(MATRIX, MATRIX), expected)
        return same and len(os.listdir("/proc/self/task")) > 1

    assert in_child(check)


def test_a_fork_does_not_inherit_another_threads_lock(busy):
    assert in_child(lambda: busy(np.ones(3, np.int64)) == 2)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_modules_travel_to_worker_processes(module, start_method):
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        (result,) = pool.map(module, [ROW])
    assert np.array_equal(result, module(ROW))


def test_the_pool_is_sized_by_affinity_or_by_its_variable():
    source = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import tvmlite
        print(tvmlite.get_num_threads())
    """
    assert (run_python(source), run_python(source, TVMLITE_NUM_THREADS="5")) == ("1", "5")


def test_openmps_thread_count_is_the_second_choice():
    source = "import tvmlite; print(tvmlite.get_num_threads())"
    assert run_python(source, OMP_NUM_THREADS="7,2") == "7"
    assert run_python(source, OMP_NUM_THREADS="7", TVMLITE_NUM_THREADS="3") == "3"


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs libgomp")
def test_workers_leave_the_core_that_openmp_bound_the_caller_to():
    source = """
        import ctypes, os, sys, time, numpy, tvmlite
        cores, expected = os.sched_getaffinity(0), int(os.environ["EXPECTED"])
        ctypes.CDLL("libgomp.so.1")
        bound = os.sched_getaffinity(0)
        assert tvmlite.get_num_threads() == expected
        tvmlite.set_num_threads(2)
        before = set(os.listdir("/proc/self/task"))
        x = numpy.ones((256, 256), "f4")
        tvmlite.load(sys.argv[1]).multiply(x, x)
        (worker,) = set(os.listdir("/proc/self/task")) - before
        deadline = time.time() + 30
        while os.sched_getaffinity(int(worker)) != cores and time.time() < deadline:
            time.sleep(0.01)
        print(os.sched_getaffinity(int(worker)) == cores, os.sched_getaffinity(0) == bound)
    """
    unbound = run_python("import tvmlite; print(tvmlite.get_num_threads())")
    assert run_python(source, OMP_PROC_BIND="true", EXPECTED=unbound) == "True True"


def test_only_the_main_thread_takes_the_gil_to_poll(waiter):
    flags = np.zeros(3, np.int64)
    thread = threading.Thread(target=waiter.copy(), args=(flags,), daemon=True)
    thread.start()
    while not flags[0]:
        time.sleep(0.001)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:  # Sleeping through PyDLL keeps the GIL.
        sleep, clock = ctypes.PyDLL(None).usleep, time.pthread_getcpuclockid(thread.ident)
        start, deadline = time.clock_gettime(clock), time.time() + 20
        while time.clock_gettime(clock) < start + 0.15 and time.time() < deadline:
            sleep(10_000)
        worked = time.clock_gettime(clock) - start
    finally:
        sys.setswitchinterval(interval)
        flags[1] = 1
    thread.join()
    assert worked >= 0.15


def test_a_time_limit_ends_the_wait_for_the_state(busy):
    with pytest.raises(tvmlite.TimeLimitError), tvmlite.time_limit(0.02):
        busy(np.ones(3, np.int64))


def test_the_size_of_a_busy_module_is_known_at_once(busy):
    assert sys.getsizeof(busy) > 0


def test_idle_workers_sleep():
    source = """
        import sys, time, numpy, tvmlite
        x = numpy.ones((256, 256), "f4")
        tvmlite.load(sys.argv[1]).multiply(x, x)
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.2)
        print(time.process_time() - before)
    """
    assert float(run_python(source, TVMLITE_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1")) < 0.01


def test_loading_and_running_import_numpy_only():
    source = """
        import sys, numpy
        before = set(sys.modules)
        import tvmlite
        tvmlite.load(sys.argv[1])(numpy.ones((1, 3), "f4"))
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert run_python(source) == "tvmlite"


def test_the_process_may_exit_while_a_daemon_thread_runs():
    source = """
        import sys, threading, time, numpy, tvmlite
        module = tvmlite.load(sys.argv[1])
        args = (numpy.ones((1, 3), "f4"), 2**62)
        threading.Thread(target=module, args=args, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert run_python(source) == "done"


@pytest.mark.slow
@pytest.mark.parametrize("order", ["ours, theirs, ours", "theirs, ours, theirs"])
def test_it_lives_beside_pytorch_and_scipy(order):
    pytest.importorskip("scipy")
    source = f"""
        import sys, numpy
        x = numpy.random.default_rng(0).random((300, 300)) / 10
        def ours():
            import tvmlite
            powers = numpy.exp(x @ x)
            result = tvmlite.load(sys.argv[1]).multiply(x, x)
            assert numpy.allclose(result, powers / powers.sum(1, keepdims=True))
        def theirs():
            import scipy.linalg.blas, torch
            assert numpy.allclose(scipy.linalg.blas.dgemm(1, x, x), x @ x)
            assert numpy.allclose(torch.from_numpy(x) @ torch.from_numpy(x), x @ x)
        for step in ({order}):
            step()
        import ctypes
        mapped = open("/proc/self/maps").read().split()
        copy = next(path for path in mapped if "scipy.libs/libscipy_openblas" in path)
        print(ctypes.CDLL(copy).scipy_openblas_get_num_threads())
    """
    expected = min(2, len(os.sched_getaffinity(0)))
    assert run_python(source, OPENBLAS_NUM_THREADS="2") == str(expected)
