"""Checks an installed wheel with NumPy alone: `python installed.py`, in the wheel's environment."""

import gc
import io
import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tvmlite

SPECIMEN = Path(__file__).with_name("version2.tvml")
ROW = np.array([[0.5, 1, 2]], np.float32)
THREADS, TURNS = 8, 300

# It multiplies in float64, which opens OpenBLAS, and prints what is mapped.
HOST = r"""
#include <stdio.h>
#include <tvmlite.h>
int main(int argc, char **argv) {
    static double zeros[64 * 64];
    tvmlite_value x = {.kind = TVMLITE_KIND_TENSOR,
                       .tensor = {zeros, TVMLITE_FLOAT64, 2, (int64_t[]){64, 64}}}, *y;
    tvmlite_module *module;
    if (tvmlite_load(argv[1], &module) ||
        tvmlite_call(module, "multiply", (tvmlite_value[]){x, x}, 2, &y)) return 1;
    printf("%s %g\n", tvmlite_version(), *(double *)y->tensor.data);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""


def pattern(*shape):
    """As specimen.py makes the weights."""
    return (np.arange(np.prod(shape)) * 7 % 11 - 5).reshape(shape) / 8


def expected_row():
    y = np.maximum(ROW @ pattern(4, 3).T + pattern(4), 0)
    return np.tanh(np.tanh(y * 0.5 + 0.25) * 0.5 + 0.25)


def check_results():
    module = tvmlite.load(SPECIMEN)
    np.testing.assert_allclose(module(ROW), expected_row(), 1e-5)
    for dtype in (np.float32, np.float64):
        matrix = pattern(200, 200).astype(dtype) / 8
        powers = np.exp(matrix @ matrix)
        softmax = powers / powers.sum(1, keepdims=True)
        np.testing.assert_allclose(module.multiply(matrix, matrix), softmax, 1e-4)
    assert "tvmlite/.libs/libscipy_openblas" in Path("/proc/self/maps").read_text()
    try:
        module(ROW[0])
    except tvmlite.ExecutionError as error:
        assert "x has 1 dimensions" in str(error)
    else:
        raise AssertionError("a wrong argument was accepted")


def check_the_instruction_set():
    flags = Path("/proc/cpuinfo").read_text().split()
    best = "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "neon"
    assert tvmlite._core.active_isa() == best or not {"avx2", "asimd"} & set(flags)


def use_from_a_thread(module):
    """Touches everything that the binding shares between threads."""
    matrix = pattern(5, 5)
    for turn in range(TURNS):
        with tvmlite.time_limit(600):
            np.testing.assert_allclose(module(ROW), expected_row(), 1e-5)
        assert module.multiply(matrix, matrix).shape == (5, 5)
        assert module.summarise(["a"], {"a": 2}, None)[0]["a"].shape == (3,)
        assert module.keep(np.zeros(2, np.float32)) == 1
        module.bias = pattern(4).astype(np.float32)
        assert module.weight[0, 0] == -0.625 and sys.getsizeof(module) > 0
        if turn % 30 == 0:
            saved = io.BytesIO()
            module.copy().save(saved)
            assert tvmlite.load(io.BytesIO(saved.getvalue())).calls > turn
            assert "tanh" in module.ir() and module.explain() and tvmlite.extra_files(module)
            gc.collect()


def check_threads():
    module = tvmlite.load(SPECIMEN)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(use_from_a_thread, [module] * THREADS))
    assert module.calls == THREADS * TURNS
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled()


def check_the_command_line():
    program = Path(sysconfig.get_path("scripts"), "tvmlite")
    assert "summarise" in subprocess.check_output([program, "inspect", SPECIMEN], text=True)


def check_the_c_library():
    folder = tvmlite.get_library_dir()
    flags = [f"-I{tvmlite.get_include()}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltvmlite"]
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "host")
        subprocess.run(["cc", "-xc", "-", *flags, "-o", program], input=HOST.encode(), check=True)
        printed = subprocess.check_output([program, SPECIMEN], text=True)
    assert printed.startswith(f"{tvmlite.__version__} {1 / 64}\n")
    assert "tvmlite/.libs/libscipy_openblas" in printed
    assert os.path.exists(os.path.join(folder, "cmake/tvmlite/tvmlite-config.cmake"))


if __name__ == "__main__":
    assert tvmlite.__file__.startswith(sys.prefix), "this tvmlite is not an installed one"
    check_results()
    check_the_instruction_set()
    check_threads()
    check_the_command_line()
    check_the_c_library()
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    python, libc = sys.version.split()[0], os.confstr("CS_GNU_LIBC_VERSION")
    print(f"passed on Python {python} with the GIL {gil}, NumPy {np.__version__} and {libc}")
