"""Builds the extension and the C library with csrc/Makefile, and bundles OpenBLAS beside them.

CC and CFLAGS are honoured. TVMLITE_BUILD_JOBS caps the compilers that run at once, and
TVMLITE_BUILD_FOLDER names the place of their objects.
"""

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent

# The folder outlives pip's temporary ones, which makes a second build incremental, also for another
# Python. It is named relative to csrc, since make cannot take a path that has a space.
CORE = Path("..", os.environ.get("TVMLITE_BUILD_FOLDER") or "build/core")


def version() -> str:
    header = (ROOT / "csrc/include/tvmlite.h").read_text()
    return re.findall(r'#define TVMLITE_VERSION "(.*)"', header)[0]


def job_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("TVMLITE_BUILD_JOBS") or usable or 1)


def openblas_files() -> list[Path]:
    """The shared libraries and their licences. Importing the package would load them globally."""
    files = importlib.metadata.files("scipy-openblas32") or []
    return [
        Path(file.locate())
        for file in files
        if file.name.startswith("LICENSE") or {".so", ".dylib"} & set(file.suffixes)
    ]


class BuildWithMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = CORE / sysconfig.get_config_var("SOABI")
        headers = {sysconfig.get_path("include"), sysconfig.get_path("platinclude")}
        flags = [f"-isystem{path}" for path in (*sorted(headers), numpy.get_include())]
        command = [
            "make",
            "--silent",
            f"--jobs={job_count()}",
            f"BUILD={CORE}",
            f"BINDING_BUILD={folder}",
            f"STAGE={CORE / 'wheel'}",
            "FOR_WHEEL=1",
            f"EXTENSION={folder / '_core.so'}",
            f"PYTHON_FLAGS={shlex.join(flags)}",
            f"EXTRA_FLAGS={os.environ.get('CFLAGS', '')}",
            "extension",
            "library",
        ]
        subprocess.run(command, cwd=ROOT / "csrc", check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        self.mkpath(str(target.parent))
        self.copy_file(str(ROOT / "csrc" / folder / "_core.so"), str(target))

    def run(self) -> None:
        super().run()
        package = Path(self.get_ext_fullpath(self.extensions[0].name)).parent
        for part in ("include", "lib"):
            shutil.rmtree(package / part, ignore_errors=True)
            shutil.copytree(ROOT / "csrc" / CORE / "wheel" / part, package / part)
        libraries = package / ".libs"
        self.mkpath(str(libraries))
        for file in openblas_files():
            self.copy_file(str(file), str(libraries / file.name))


setup(
    version=version(),
    ext_modules=[Extension("tvmlite._core", sources=[])],
    cmdclass={"build_ext": BuildWithMake},
)
