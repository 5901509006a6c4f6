"""OpenBLAS in a process that forks, exits, runs out of memory or has a copy of its own."""

import shutil
import textwrap

import numpy as np
import pytest
import torch
from processes import run_python

import tvmlite
from tvmlite._config import _bundled_openblas

pytestmark = pytest.mark.skipif(not _bundled_openblas(), reason="needs the bundled OpenBLAS")


class Algebra(torch.nn.Module):
    def forward(self, a, b):
        return a @ b

    @torch.jit.export
    def invert(self, x):
        return torch.linalg.inv(x)


@pytest.fixture(scope="module")
def algebra():
    return tvmlite.compile(Algebra())


@pytest.fixture(scope="module")
def run(algebra, tmp_path_factory):
    """Runs source in a new process, where `m` is the module and OpenBLAS has not been needed."""
    path = tmp_path_factory.mktemp("algebra") / "algebra.tvml"
    algebra.save(path)
    start = f"""
        import ctypes, os, resource, signal, threading, time, numpy, tvmlite
        m, x = tvmlite.load({str(path)!r}), numpy.eye(300) * 2
        def leave(megabytes):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
        def for_ever(work, *args):
            def repeat():
                while True:
                    work(*args)
            threading.Thread(target=repeat, daemon=True).start()
    """
    return lambda source, **environment: run_python(
        textwrap.dedent(start) + textwrap.dedent(source), **environment
    )


def test_a_child_that_is_forked_during_a_call_can_use_it(run):
    source = """
        for_ever(m.invert, numpy.tile(numpy.eye(20), (500, 1, 1)))
        for _ in range(60):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(int(m.invert(numpy.eye(20) * 2)[0, 0] != 0.5))
            assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert run(source) == "done"


@pytest.mark.parametrize("megabytes", [12, 45, 75])
def test_it_loads_once_there_is_memory_and_products_do_without(run, megabytes):
    source = f"""
        leave({megabytes})
        print(m(x, x)[0, 0])
        try:
            m.invert(x)
        except MemoryError:
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            print(m.invert(x)[0, 0])
    """
    assert run(source, TVMLITE_NUM_THREADS="1").split() == ["4.0", "0.5"]


def test_threads_take_turns_if_there_is_no_room_for_their_buffers(run):
    source = """
        m(x.astype("f4"), x.astype("f4"))
        m.invert(x[:20, :20])
        x = numpy.eye(700) * 2
        leave(20)
        print(m(x, x).trace())
    """
    assert run(source, TVMLITE_NUM_THREADS="4") == "2800.0"


def test_the_process_may_exit_while_daemon_threads_use_it(run):
    source = """
        m(x, x)
        for_ever(m, numpy.eye(900), numpy.eye(900))
        for_ever(m.invert, numpy.eye(900))
        time.sleep(0.1)
        # C's streams are flushed after the libraries' destructors, and this one takes its time.
        libc, size = ctypes.CDLL(None), ctypes.c_size_t(1 << 20)
        libc.popen.restype = libc.malloc.restype = ctypes.c_void_p
        stream = ctypes.c_void_p(libc.popen(b"sleep 0.7; cat > /dev/null", b"w"))
        libc.setvbuf(stream, ctypes.c_void_p(libc.malloc(size)), 0, size)
        libc.fputs(b"x" * 200_000, stream)
        print("done")
    """
    assert run(source) == "done"


def test_a_copy_that_the_host_uses_keeps_its_threads(run, tmp_path):
    copy = shutil.copy(_bundled_openblas(), tmp_path)
    source = """
        host = ctypes.CDLL(os.environ["TVMLITE_OPENBLAS"])
        print(m(x, x)[0, 0], m.invert(x)[0, 0], host.scipy_openblas_get_num_threads())
    """
    alone = run_python(
        f"import ctypes; print(ctypes.CDLL({copy!r}).scipy_openblas_get_num_threads())"
    )
    assert run(source, TVMLITE_OPENBLAS=copy).split() == ["4.0", "0.5", alone]


@pytest.mark.parametrize("path", ["/absent/libopenblas.so", "libm.so.6"])
def test_a_wrong_library_is_reported(path):
    source = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            import tvmlite
        print(*(warning.message for warning in caught))
    """
    assert f"TVMLITE_OPENBLAS is {path!r}, but " in run_python(source, TVMLITE_OPENBLAS=path)


def test_small_matrices_do_without_it(run):
    source = """
        for side in (3, 9, 16):
            for dtype in ("f4", "f8", "c16"):
                a = (numpy.eye(side)[::-1] * 4 + numpy.random.rand(5, side, side)).astype(dtype)
                assert numpy.allclose(m.invert(a) @ a, numpy.eye(side), atol=1e-4)
        try:
            m.invert(numpy.eye(17))
        except tvmlite.UnsupportedError as error:
            print(error)
    """
    assert "OpenBLAS did not load" in run(source, TVMLITE_OPENBLAS="/absent/libopenblas.so")


@pytest.mark.parametrize("shape", [(600, 600, 1600), (2100, 600, 500), (600, 2100, 500)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("thread_count", [1], indirect=True)
def test_a_product_that_is_cut_into_pieces_is_right(algebra, shape, order, thread_count):
    m, n, k = shape
    random = np.random.default_rng(0)
    a, b = (np.asarray(random.random(size) + 1j, order=order) for size in ((m, k), (k, n)))
    probe = random.random(n)
    np.testing.assert_allclose(algebra(a, b) @ probe, a @ (b @ probe), rtol=1e-11)
