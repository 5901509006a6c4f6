# Wheels, the sdist, and the checks on other Pythons, systems and releases of PyTorch.
.PHONY: wheel sdist test-pythons test-cross test-torches

TOOLS ?= $(CURDIR)/build/tools
$(TOOLS)/installed:
	$(SYSTEM_PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet 'pip>=25.3' auditwheel build patchelf ziglang==0.17.1
	touch $@

# Zig's C compiler is clang, with the headers and stubs of every system and of old glibcs.
ZIG = $(firstword $(wildcard $(TOOLS)/lib/*/site-packages/ziglang/zig))
ARCH = $(shell uname -m)

# zlib is the one thing that Zig lacks. Its headers are the same for every system.
ZLIB_FOLDER = build/zlib
$(ZLIB_FOLDER)/zlib.h:
	mkdir -p $(@D)
	cp $$(echo '#include <zlib.h>' | $(CC) -M -x c - | grep -oE '[^ ]*/z(lib|conf)\.h' | sort -u) $(@D)

# For the Python that WHEEL_PYTHON names, and any glibc from 2.28 on.
WHEEL_PYTHON ?= $(SYSTEM_PYTHON)
DIST ?= dist
wheel: $(TOOLS)/installed $(ZLIB_FOLDER)/zlib.h
	rm -rf build/lib.* build/unchecked
	python=$$($(WHEEL_PYTHON) -c 'import sys; print(sys.executable)') && \
	    CC='$(ZIG) cc -target $(ARCH)-linux-gnu.2.28' CFLAGS='-g0 -isystem ../$(ZLIB_FOLDER)' \
	    ZLIB=$$($(CC) -print-file-name=libz.so) TVMLITE_BUILD_FOLDER=build/manylinux \
	    $(TOOLS)/bin/pip --python "$$python" wheel --quiet --no-deps \
	    --wheel-dir build/unchecked .
	rm -rf build/lib.*
	PATH="$(TOOLS)/bin:$$PATH" auditwheel repair --plat manylinux_2_28_$(ARCH) --only-plat \
	    --wheel-dir $(DIST) build/unchecked/*.whl

sdist: $(TOOLS)/installed
	$(TOOLS)/bin/python -m build --sdist --outdir $(DIST)

# Each of these has to be on the PATH. The first also gets the oldest NumPy that we declare.
PYTHONS ?= python3.10 python3.15 python3.14t
test-pythons:
	numpy='numpy==1.23.*'; for python in $(PYTHONS); do \
	    folder=build/pythons/$${python##*/}; rm -rf $$folder; \
	    $(MAKE) --silent wheel WHEEL_PYTHON=$$python DIST=$$folder/dist && \
	    $$python -m venv --without-pip $$folder && \
	    $(TOOLS)/bin/pip --python $$folder/bin/python install --quiet --no-compile \
	        --only-binary :all: "$$numpy" $$folder/dist/*.whl && \
	    $$folder/bin/python tests/deploy/installed.py || exit 1; \
	    numpy=numpy; \
	done

# Compiles the C library and links the example against it, with a stand-in for the system's zlib.
CROSS_TARGETS ?= aarch64-macos x86_64-linux-musl
test-cross: $(addprefix cross-,$(CROSS_TARGETS))

CROSS_CC = $(ZIG) cc -target $* -g0 -fno-sanitize=all -isystem $(CURDIR)/$(ZLIB_FOLDER)
cross-%: $(TOOLS)/installed $(ZLIB_FOLDER)/zlib.h
	mkdir -p build/$*
	$(CROSS_CC) -fPIC -c tests/deploy/zlib_stand_in.c -o build/$*/zlib.o
	$(MAKE_CORE) BUILD=../build/$* CC='$(CROSS_CC)' AR='$(ZIG) ar' OPTIMIZE=-O0 \
	    EXTRA_FLAGS='-Werror -Wno-missing-field-initializers' ZLIB=../build/$*/zlib.o library
	$(CROSS_CC) -Ibuild/$*/stage/include examples/call_from_c.c build/$*/stage/lib/libtvmlite.a \
	    build/$*/zlib.o -o build/$*/call_from_c

# Each release gets an environment of its own, of several gigabytes.
TORCHES ?= 2.6.0 2.9.1
TORCH_TESTS = tests/deploy/test_pytorch_release.py tests/test_conformance.py tests/test_language.py
test-torches: build
	for release in $(TORCHES); do \
	    $(SYSTEM_PYTHON) -m venv build/torch-$$release && \
	    build/torch-$$release/bin/pip install --quiet torch==$$release numpy pytest && \
	    build/torch-$$release/bin/pip install --quiet --no-deps $(SILERO) && \
	    PYTHONPATH="$(CURDIR)/python" build/torch-$$release/bin/python -m pytest -q -m '' \
	        $(TORCH_TESTS) || exit 1; \
	done
