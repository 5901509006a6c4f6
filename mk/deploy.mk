# The tests of the C API, the sanitizers, the file fuzzers and the checks of installed packages.
.PHONY: test-c-api sanitize sanitize-quick sanitize-address sanitize-thread fuzz-core fuzz-files \
        fuzz-readers test-packaging

SPECIMENS = tests/deploy/version1.tvml tests/deploy/version2.tvml
API_SOURCES = $(wildcard csrc/api/*.c)
# $(call link,compiler and flags,folder of a core,sources,output)
link = mkdir -p $(dir $(4)) && $(1) -std=c11 -D_GNU_SOURCE -pthread -Icsrc $(3) \
       csrc/$(2)/libtvmlite_core.a -lm -ldl -lz -o $(4)

# $(call test_c_api,compiler and flags,folder of a core)
define test_c_api
$(call link,$(1),$(2),tests/deploy/c_api_test.c $(API_SOURCES),csrc/$(2)/c_api_test)
csrc/$(2)/c_api_test $(SPECIMENS)
endef

test: test-c-api
test-c-api: build
	$(MAKE) --silent lib
	$(call test_c_api,$(CC) -O2,$(CORE))

# C leaves a float that no integer can hold undefined; the kernels convert it as PyTorch's do.
CHECKS = -fsanitize=address,undefined -fno-sanitize=float-cast-overflow -fno-sanitize-recover=all
LEVEL = -O1
ADDRESS = $(LEVEL) -g1 $(CHECKS)
THREAD = $(LEVEL) -g1 -fsanitize=thread
SANITIZED_TESTS = tests
OPENBLAS = $(abspath $(wildcard python/tvmlite/.libs/*openblas*))

sanitize: sanitize-address sanitize-thread

# Most of the time goes to building, which is several times quicker without optimization.
sanitize-quick:
	$(MAKE) --silent sanitize LEVEL=-O0 \
	    SANITIZED_TESTS='tests/boundary tests/deploy tests/test_conformance.py'

# Python itself leaks at exit, so leaks are left to the C tests and to tests/deploy/test_memory.py.
sanitize-address: build
	rm -rf build/address/python && mkdir -p build/address/python/tvmlite
	cp -R python/tvmlite/*.py python/tvmlite/*/ build/address/python/tvmlite
	$(MAKE_CORE) BUILD=../build/address OPTIMIZE='$(ADDRESS)' PYTHON_FLAGS='$(PYTHON_HEADERS)' \
	    EXTENSION=../build/address/python/tvmlite/_core.so extension core
	$(call test_c_api,$(CC) $(ADDRESS),../build/address)
	PYTHONPATH=$(CURDIR)/build/address/python TVMLITE_OPENBLAS=$(OPENBLAS) \
	    LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	    $(PYTHON) -m pytest -q --capture=sys $(SANITIZED_TESTS)

sanitize-thread:
	$(MAKE_CORE) BUILD=../build/thread OPTIMIZE='$(THREAD)' core
	$(call test_c_api,$(CC) $(THREAD),../build/thread)

# Needs clang. What it finds lands in build/fuzz/findings; build/fuzz/file_fuzzer FILE repeats one.
# A file may rightly ask for hours of arithmetic in one operator, so running long is no finding.
FUZZ_SECONDS ?= 1200
fuzz-core:
	$(MAKE_CORE) BUILD=../build/fuzz CC=clang OPTIMIZE='$(ADDRESS) -fsanitize=fuzzer-no-link' core

fuzz-files: build fuzz-core
	$(call link,clang $(ADDRESS) -fsanitize=fuzzer,../build/fuzz,tests/fuzz/file_fuzzer.c,build/fuzz/file_fuzzer)
	$(PYTHON) tests/fuzz/write_seeds.py build/fuzz/corpus
	mkdir -p build/fuzz/findings
	ASAN_OPTIONS=detect_leaks=0 \
	    build/fuzz/file_fuzzer build/fuzz/corpus -max_total_time=$(FUZZ_SECONDS) -fork=1 -timeout=2 \
	    -ignore_timeouts=1 -ignore_ooms=0 -max_len=16384 -artifact_prefix=build/fuzz/findings/

# The readers of PyTorch's files in turn, with leak detection on. To repeat a finding:
# FUZZ_READER=zip build/fuzz/reader_fuzzer FILE
READERS ?= zip pickle source json export
fuzz-readers: build fuzz-core
	$(call link,clang $(ADDRESS) -fsanitize=fuzzer,../build/fuzz,tests/fuzz/reader_fuzzer.c,build/fuzz/reader_fuzzer)
	$(PYTHON) tests/fuzz/write_reader_seeds.py build/fuzz/readers
	$(PYTHON) tests/fuzz/write_export_seeds.py build/fuzz/readers
	mkdir -p build/fuzz/findings
	for reader in $(READERS); do \
	    FUZZ_READER=$$reader ASAN_OPTIONS=detect_leaks=1 \
	    build/fuzz/reader_fuzzer build/fuzz/readers/$$reader -max_total_time=$(FUZZ_SECONDS) \
	        -timeout=20 -max_len=16384 -artifact_prefix=build/fuzz/findings/$$reader- || exit 1; \
	done

test-packaging: build
	$(PYTHON) -m pytest -q -m slow tests/deploy
