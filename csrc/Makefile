# Builds the C core into $(BUILD). `make core`, `make library` and `make check` (the C tests) need
# no Python; setup.py calls `make extension`.
BUILD ?= ../build/core
# Only these objects depend on the version of Python.
BINDING_BUILD ?= $(BUILD)
OPTIMIZE ?= -O2
WARNINGS ?= -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
# No contraction, so that a*b+c rounds as written on every compiler and instruction set. No jump
# tables: where Spectre mitigations limit the prediction of indirect jumps, as in many virtual
# machines, a switch that goes another way than last time costs several times a few comparisons.
FLAGS = -std=c11 -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden -ffp-contract=off -fno-math-errno \
        -fno-jump-tables -I. -I$(BUILD) $(OPTIMIZE) $(WARNINGS) $(EXTRA_FLAGS)
# The C tests open no file, so a cross build of them can do without zlib.
ZLIB ?= -lz
LIBRARIES = -lm -ldl $(ZLIB)

IS_CLANG := $(findstring clang,$(shell $(CC) --version 2>/dev/null))
# GCC's -O2 vectorises only loops without a remainder unless it is told otherwise.
VECTORIZE := -ftree-vectorize -fno-trapping-math \
             $(if $(IS_CLANG),-Wno-pass-failed,-fvect-cost-model=dynamic)

TARGET := $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null))
MACHINE := $(firstword $(TARGET))
IS_APPLE := $(filter apple darwin% macos%,$(TARGET))
ISAS_x86_64 = avx2 avx512
ISAS_aarch64 = neon
ISAS_arm64 = neon
ISAS = baseline $(ISAS_$(MACHINE))
ISA_FLAGS_avx2 = -DTL_VEC_AVX2 -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 = -DTL_VEC_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx2 -mfma -mf16c
ISA_FLAGS_neon = -DTL_VEC_NEON
ISA_FLAGS_wide = -DTL_VEC_WIDE -Wno-psabi
# The integer kernels alone are built once more for each set, with its dot-product instructions.
DOT_ISAS = $(ISAS_$(MACHINE):%=%_dot)
ISA_FLAGS_avx2_dot = $(ISA_FLAGS_avx2) -DTL_VEC_DOT -mavxvnni
ISA_FLAGS_avx512_dot = $(ISA_FLAGS_avx512) -DTL_VEC_DOT -mavx512vnni
# Zig's clang takes no -march of Arm's.
ISA_FLAGS_neon_dot = $(ISA_FLAGS_neon) -DTL_VEC_DOT $(if $(IS_CLANG),-Xclang -target-feature -Xclang +dotprod,-march=armv8.2-a+dotprod)
ifdef WIDE
ISAS += wide
FLAGS += -DTL_WITH_WIDE_ISA
endif

sources = $(sort $(shell find $(1) -name '*.c'))
SIMD_SOURCES := $(call sources,kernels/simd)
CORE_SOURCES := $(filter-out $(SIMD_SOURCES),$(call sources,$(wildcard base kernels values dispatch tiles ops ir analysis passes regions frontend vm format)))
CORE_OBJECTS := $(CORE_SOURCES:%.c=$(BUILD)/%.o) $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/%.$(isa).o))
INTEGER_SOURCES := $(filter kernels/simd/integer_%,$(SIMD_SOURCES))
CORE_OBJECTS += $(foreach isa,$(DOT_ISAS),$(INTEGER_SOURCES:%.c=$(BUILD)/%.$(isa).o))
BINDING_OBJECTS := $(patsubst %.c,$(BINDING_BUILD)/%.o,$(call sources,$(wildcard binding) /dev/null))

.PHONY: core extension check FORCE
core: $(BUILD)/libtvmlite_core.a
extension: $(EXTENSION)

# Rewrites the target only when its text would change, so that what depends on it stays fresh.
define update
@mkdir -p $(@D) && ($(1)) > $@.new && if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
endef

$(BUILD)/flags: FORCE
	$(call update,echo '$(CC) $(FLAGS)')
$(BUILD)/objects: FORCE
	$(call update,echo $(CORE_OBJECTS) $(notdir $(BINDING_OBJECTS)))
$(BUILD)/operator_families.inc: FORCE
	$(call update,sed -n 's/^TL_OPERATORS.\([a-z0-9_]*\).*/TL_FAMILY(\1)/p' $(CORE_SOURCES) /dev/null)
$(BUILD)/dispatch/table.o: $(BUILD)/operator_families.inc

$(BUILD)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -MMD -MP -c $< -o $@

$(BINDING_OBJECTS): $(BINDING_BUILD)/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(PYTHON_FLAGS) -MMD -MP -c $< -o $@

define isa_rule
$$(BUILD)/%.$(1).o: %.c $$(BUILD)/flags
	@mkdir -p $$(@D)
	$$(CC) $$(FLAGS) $$(VECTORIZE) -DTL_THIS_ISA=$(1) $$(ISA_FLAGS_$(1)) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS) $(DOT_ISAS),$(eval $(call isa_rule,$(isa))))

$(BUILD)/libtvmlite_core.a: $(CORE_OBJECTS) $(BUILD)/objects
	rm -f $@ && $(AR) rcs $@ $(CORE_OBJECTS)

ifdef EXTENSION
$(EXTENSION): $(CORE_OBJECTS) $(BINDING_OBJECTS) $(BUILD)/objects
	$(CC) $(FLAGS) -shared $(if $(IS_APPLE),-undefined dynamic_lookup) $(CORE_OBJECTS) \
	    $(BINDING_OBJECTS) $(LIBRARIES) -o $@.new && mv $@.new $@
endif

include api/library.mk

# RUNNER is for a foreign architecture: qemu-aarch64.
TESTS := $(patsubst ../tests/c/%.c,$(BUILD)/tests/%,$(wildcard ../tests/c/*_test.c))
check: $(TESTS)
	@for test in $^; do echo "$${test##*/}"; $(RUNNER) $$test || exit 1; done

$(BUILD)/tests/%: ../tests/c/%.c $(BUILD)/libtvmlite_core.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -MMD -MP $< $(BUILD)/libtvmlite_core.a $(LIBRARIES) -o $@

-include $(TESTS:=.d) $(CORE_OBJECTS:.o=.d) $(BINDING_OBJECTS:.o=.d)
