# Every target does its own set-up: a virtual environment, the dependencies and the build.
SYSTEM_PYTHON ?= python3
VENV ?= .venv
ZOO_VENV ?= .venv-zoo
PYTHON = $(VENV)/bin/python
ZOO_PYTHON = $(ZOO_VENV)/bin/python
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# The folder that setup.py builds in, so that the C tests share its objects.
CORE = ../build/core
MAKE_CORE = $(MAKE) --silent --jobs=$(JOBS) -C csrc
BUILD_REQUIREMENTS = $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' pyproject.toml | tr -d ,)
# The tests read the model files in this package, and need none of its dependencies.
SILERO = silero-vad==6.2.1
C_FILES = $(shell find csrc tests benchmarks examples -name '*.[ch]')

.PHONY: demo test build lint format test-isas test-exported fuzz fuzz-programs fuzz-gradients fuzz-loops zoo bench bench-gemm docs schemas clean

demo: build
	$(PYTHON) examples/decoder.py

test: build
	$(MAKE_CORE) BUILD=$(CORE) check
	$(PYTHON) -m pytest -q

# $(call install,environment,extras)
define install
$(SYSTEM_PYTHON) -m venv $(1)
$(1)/bin/pip install --quiet $(BUILD_REQUIREMENTS)
$(1)/bin/pip install --quiet --no-build-isolation --editable '.[$(2)]'
$(1)/bin/pip install --quiet --no-deps $(SILERO)
touch $@
endef

$(VENV)/installed: pyproject.toml
	$(call install,$(VENV),test$(comma)lint$(comma)viz)

$(ZOO_VENV)/installed: pyproject.toml
	$(call install,$(ZOO_VENV),zoo$(comma)bench$(comma)viz)

comma = ,

build: $(VENV)/installed
	$(PYTHON) setup.py --quiet build_ext --inplace

.PHONY: zoo-build
zoo-build: $(ZOO_VENV)/installed
	$(ZOO_PYTHON) setup.py --quiet build_ext --inplace

# The warning-free build has the `wide` kernels too, and test-isas runs it.
STRICT = BUILD=../build/strict EXTRA_FLAGS=-Werror WIDE=1
PYTHON_HEADERS = $(shell $(PYTHON) -c "import numpy, sysconfig; \
    print('-isystem', sysconfig.get_path('include'), '-isystem', numpy.get_include())")

# Needs clang-format and clang-tidy 14, as Debian 12 has them.
lint: $(VENV)/installed
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy --strict python tools
	$(PYTHON) tools/check_layers.py
	clang-format --dry-run --Werror $(C_FILES)
	$(MAKE_CORE) $(STRICT) PYTHON_FLAGS='$(PYTHON_HEADERS)' EXTENSION=../build/strict/_core.so extension
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 8 sh -c 'clang-tidy --quiet "$$@" -- \
	    -std=c11 -D_GNU_SOURCE -DTL_THIS_ISA=baseline -fno-caret-diagnostics \
	    -Icsrc -Icsrc/include -Ibuild/strict $(PYTHON_HEADERS)' clang-tidy

format: $(VENV)/installed
	$(PYTHON) -m ruff format .
	clang-format -i $(C_FILES)

# The C tests on AVX-512's tile shapes, and on NEON. Needs gcc-aarch64-linux-gnu and qemu-user.
test-isas:
	$(MAKE_CORE) $(STRICT) check
	$(MAKE_CORE) BUILD=../build/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
	    EXTRA_FLAGS=-Werror ZLIB= RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu' check

fuzz: fuzz-programs fuzz-gradients fuzz-loops fuzz-files fuzz-readers

# In batches, since PyTorch never frees a scripted module's class.
FUZZ_BATCHES ?= 10
fuzz-programs: build
	seq $(FUZZ_BATCHES) | FUZZ_PROGRAMS=5000 xargs -P $(JOBS) -I{} \
	    $(PYTHON) -m pytest -q -s tests/test_generated.py

fuzz-gradients: build
	seq $(FUZZ_BATCHES) | GRADIENT_PROGRAMS=1000 xargs -P $(JOBS) -I{} env FIRST_GRADIENT_SEED={}000 \
	    $(PYTHON) -m pytest -q -s tests/gradients/test_generated_gradients.py

fuzz-loops: build
	seq $(FUZZ_BATCHES) | LOOP_PROGRAMS=5000 xargs -P $(JOBS) -I{} env FIRST_LOOP_SEED={}0000 \
	    $(PYTHON) -m pytest -q -s tests/loops/test_generated_loops.py

test-exported: build
	$(PYTHON) -m pytest -q -m slow tests/export tests/quantized

zoo: zoo-build
	$(ZOO_PYTHON) -m pytest -q -m slow tests/zoo tests/test_opinfo.py tests/gradients
	ZOO_ROUTE=saved ZOO_SECONDS=0 $(ZOO_PYTHON) -m pytest -q -m slow tests/zoo

bench: zoo-build bench-gemm
	$(ZOO_PYTHON) benchmarks/run_all.py

bench-gemm: build
	$(MAKE_CORE) BUILD=$(CORE) core
	$(call link,$(CC) -O2,$(CORE),benchmarks/gemm.c,build/gemm)
	build/gemm $(OPENBLAS)

docs: build
	$(PYTHON) tests/operator_table.py > docs/operators.md

schemas: $(ZOO_VENV)/installed
	$(ZOO_PYTHON) tests/schema_table.py

clean:
	rm -rf build dist python/*.egg-info python/tvmlite/*.so \
	    $(addprefix python/tvmlite/,.libs include lib)

include mk/deploy.mk mk/library.mk mk/shipping.mk
