"""Checks that each folder of csrc/ includes only itself and the folders below it, and that only
base/os/ calls on the operating system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. docs/architecture.md says what each is for.
LAYERS = (
    *("include", "base", "kernels", "values", "dispatch", "tiles", "ops", "ir", "analysis"),
    *("passes", "regions", "frontend", "vm", "format", "api", "binding"),
)
# What may be included anywhere: the parts of C that only compute, and the libraries that we use.
PORTABLE_HEADERS = {
    *("assert.h", "complex.h", "ctype.h", "errno.h", "fenv.h", "float.h", "inttypes.h", "limits.h"),
    *("math.h", "setjmp.h", "stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h"),
    *("stdint.h", "stdio.h", "stdlib.h", "string.h"),
    *("arm_neon.h", "cpuid.h", "emmintrin.h", "immintrin.h"),
    *("numpy/arrayobject.h", "Python.h", "zlib.h"),
}
# What stdio.h and stdlib.h offer that reaches the system, or reads floats by the host's locale.
SYSTEM_CALL = re.compile(
    r"(?<![\w.>])(?:(?:secure_get|get|set|put)env|f(?:d|re)?open|f(?:read|write|gets|puts)|puts"
    r"|v?f?printf|v?[fs]?scanf|strto(?:d|f|ld)|atof|system|popen|(?:at)?exit|mkstemp|realpath)\("
)
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)
CSRC = Path(__file__).resolve().parent.parent / "csrc"


def system_faults(path: Path) -> Iterator[str]:
    text = path.read_text()
    for header in re.findall(r"^#\s*include\s*<([^>]+)>", text, re.MULTILINE):
        if header not in PORTABLE_HEADERS:
            yield f"{path}: only base/os/ may include <{header}>"
    for call in SYSTEM_CALL.findall(COMMENT_OR_LITERAL.sub("", text)):
        yield f"{path}: only base/os/ may call {call})"


def faults(path: Path) -> Iterator[str]:
    layer = path.relative_to(CSRC).parts[0]
    if layer not in LAYERS:
        yield f"{path}: the folder {layer} has no place among the layers"
        return
    if not path.is_relative_to(CSRC / "base" / "os"):
        yield from system_faults(path)
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for folder in re.findall(r'^#\s*include\s*"([^"/]+)/', path.read_text(), re.MULTILINE):
        if folder not in allowed:
            yield f"{path}: {layer}/ may not include from {folder}/"


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in CSRC.rglob("*.[ch]") for fault in faults(path)) or None)
