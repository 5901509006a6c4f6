"""Running a check in another process, for what would harm or outlast this one."""

import multiprocessing
import os
import subprocess
import sys
import textwrap

import specimen

IS_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
# The work between two looks at whether a call is to stop takes this much longer in such a build.
SLOWDOWN = 30 if IS_SANITIZED else 1


def run_python(source, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source), specimen.VERSION_1]
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(command, env=inherited | environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def in_child(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not check()))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0
