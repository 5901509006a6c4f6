# `make library` lays out the C library in $(STAGE) as it is installed: include/ and lib/, with a
# pkg-config file and a CMake package. Those find the rest from their own place, so it can be moved.
STAGE ?= $(BUILD)/stage
VERSION := $(shell sed -n 's/^.define TVMLITE_VERSION "\(.*\)"/\1/p' include/tvmlite.h)
# It changes only if a program that was linked against an earlier release would break.
ABI = 0

shared_name = $(if $(IS_APPLE),libtvmlite$(1).dylib,libtvmlite.so$(1))
LINK_NAME = $(call shared_name,)
API_SOURCES := $(wildcard api/*.c)

# A wheel cannot hold links, so its library has the one name. It has no static library either.
ifdef FOR_WHEEL
API_SOURCES += api/wheel/bundled_blas.c
LOAD_NAME = $(LINK_NAME)
SHARED_NAME = $(LINK_NAME)
else
LOAD_NAME = $(call shared_name,.$(ABI))
SHARED_NAME = $(call shared_name,.$(VERSION))
STATIC = $(STAGE)/lib/libtvmlite.a
endif

API_OBJECTS := $(API_SOURCES:%.c=$(BUILD)/%.o)
PACKAGE_FILES = pkgconfig/tvmlite.pc cmake/tvmlite/tvmlite-config.cmake \
                cmake/tvmlite/tvmlite-config-version.cmake

.PHONY: library
library: $(STAGE)/include/tvmlite.h $(STATIC) $(addprefix $(STAGE)/lib/,$(SHARED_NAME) $(PACKAGE_FILES))

$(STAGE)/include/tvmlite.h: include/tvmlite.h
	mkdir -p $(@D) && cp $< $@

# The pool's threads run its code, so it is never unloaded.
ifeq ($(IS_APPLE),)
SONAME = $(LOAD_NAME)
SHARED_FLAGS = -Wl,-soname,$(SONAME) -Wl,-z,nodelete
else
SONAME = @rpath/$(LOAD_NAME)
SHARED_FLAGS = -Wl,-install_name,$(SONAME)
endif

$(STAGE)/lib/$(SHARED_NAME): $(CORE_OBJECTS) $(API_OBJECTS) $(BUILD)/objects
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -shared $(SHARED_FLAGS) $(filter %.o,$^) $(LIBRARIES) -o $@.new && mv $@.new $@
ifndef FOR_WHEEL
	ln -sf $(SHARED_NAME) $(@D)/$(LOAD_NAME) && ln -sf $(LOAD_NAME) $(@D)/$(LINK_NAME)
endif

$(STAGE)/lib/libtvmlite.a: $(CORE_OBJECTS) $(API_OBJECTS) $(BUILD)/objects
	mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

FILL_IN = sed -e 's/@VERSION@/$(VERSION)/' -e 's/@SHARED_NAME@/$(SHARED_NAME)/' \
              -e 's|@SONAME@|$(SONAME)|'
$(STAGE)/lib/pkgconfig/%: api/package/%.in FORCE
	$(call update,$(FILL_IN) $<)
$(STAGE)/lib/cmake/tvmlite/%: api/package/%.in FORCE
	$(call update,$(FILL_IN) $<)

-include $(API_OBJECTS:.o=.d)
