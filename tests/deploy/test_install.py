"""`make install`, and programs that find what it installs as their authors would."""

import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import specimen
import torch
from c_library import ROOT, needs_library

import tvmlite

pytestmark = needs_library
EXAMPLE = ROOT / "examples/call_from_c.c"

CMAKE_PROJECT = f"""
cmake_minimum_required(VERSION 3.16)
project(host C)
find_package(tvmlite 99 QUIET)
if(tvmlite_FOUND)
  message(FATAL_ERROR "a version from the future was found")
endif()
find_package(tvmlite {tvmlite.__version__} REQUIRED)
foreach(library tvmlite static)
  add_executable(with_${{library}} "{EXAMPLE}")
  target_link_libraries(with_${{library}} tvmlite::${{library}})
endforeach()
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def output_of(*command, **environment):
    return subprocess.check_output(command, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged, as a distribution would, and then moved."""
    folder = tmp_path_factory.mktemp("install")
    for _ in range(2):
        output_of("make", "-C", ROOT, "--old-file=lib", "install", f"DESTDIR={folder}/staged here")
    return (folder / "staged here/usr/local").rename(folder / "moved")


def check_example(program, needs_shared_library):
    printed = output_of(program, specimen.VERSION_1, "0.5", "1", "2")
    expected = tvmlite.load(specimen.VERSION_1)(np.array([[0.5, 1, 2]], np.float32))
    np.testing.assert_allclose(np.array(printed.split(), float), expected[0], 1e-5)
    assert ("[libtvmlite.so.0]" in output_of("readelf", "-d", program)) == needs_shared_library


def test_the_library_exports_the_header_and_nothing_else(prefix):
    library = prefix / "lib/libtvmlite.so"
    assert library.resolve().name == f"libtvmlite.so.{tvmlite.__version__}"
    exported = output_of("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    header = (prefix / "include/tvmlite.h").read_text()
    assert "tvmlite_call" in exported and all(f"{name}(" in header for name in exported)


@needs("pkg-config")
@pytest.mark.parametrize("is_shared", [True, False])
def test_pkg_config(prefix, tmp_path, is_shared):
    def ask(*flags):
        path = f"{prefix}/lib/pkgconfig"
        return shlex.split(output_of("pkg-config", *flags, "tvmlite", PKG_CONFIG_PATH=path))

    assert ask("--modversion") == [tvmlite.__version__]
    if is_shared:
        linking = [*ask("--libs"), f"-Wl,-rpath,{prefix}/lib"]
    else:
        linking = [
            flag.replace("-ltvmlite", "-l:libtvmlite.a") for flag in ask("--libs", "--static")
        ]
    output_of("cc", EXAMPLE, *ask("--cflags"), *linking, "-o", tmp_path / "call")
    check_example(tmp_path / "call", is_shared)


@needs("cmake")
def test_cmake(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    check_example(tmp_path / "build/with_tvmlite", True)
    check_example(tmp_path / "build/with_static", False)


class Crystal(torch.nn.Module):
    """A potential in a periodic cell, which it has to invert."""

    def __init__(self):
        super().__init__()
        self.cutoff = 2.5

    def forward(self, positions, cell):
        fractions = (positions[:, None] - positions[None]) @ torch.linalg.inv(cell)
        squares = ((fractions - fractions.round()) @ cell).square().sum(-1)
        return torch.exp(-squares / self.cutoff).sum()


@needs("gfortran")
def test_the_fortran_example(prefix, tmp_path):
    model = torch.jit.script(Crystal())
    model.save(tmp_path / "crystal.pt")
    flags = ["-std=f2018", "-Wall", "-Werror", f"-J{tmp_path}", "-o", tmp_path / "forces"]
    linking = [f"-L{prefix}/lib", "-ltvmlite", f"-Wl,-rpath,{prefix}/lib"]
    output_of("gfortran", *flags, ROOT / "examples/forces.f90", *linking)
    cell = (torch.eye(3) * 4 + torch.rand(3, 3)).double()
    positions = (torch.rand(5, 3) * 4).double().requires_grad_()
    numbers = " ".join(map(str, [5, *cell.flatten().tolist(), *positions.flatten().tolist()]))
    command = [tmp_path / "forces", tmp_path / "crystal.pt"]
    printed = subprocess.check_output(command, input=numbers.replace(" ", "\n") + "\n", text=True)
    energy = model(positions, cell)
    expected = [energy.item(), *torch.autograd.grad(-energy, positions)[0].flatten()]
    np.testing.assert_allclose(np.array(printed.split(), float), expected, 1e-10, 1e-12)
