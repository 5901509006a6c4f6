# The C library. It needs no Python, but shares the extension's objects where there are some.
.PHONY: lib install

PREFIX ?= /usr/local
# The name of the libraries' folder in PREFIX, which is lib64 on some systems.
LIB ?= lib

lib:
	$(MAKE_CORE) BUILD=$(CORE) STAGE=../build core library

# `install` makes new files, so programs that are running keep the old library.
install: lib
	cd build && for file in include/tvmlite.h $$(find lib ! -type d); do \
	    to="$(DESTDIR)$(PREFIX)/$$(echo $$file | sed 's|^lib|$(LIB)|')"; \
	    case "$$to" in /*) ;; *) to="$(CURDIR)/$$to";; esac; \
	    install -d "$${to%/*}" || exit 1; \
	    if [ -L $$file ]; then ln -sf "$$(readlink $$file)" "$$to"; \
	    else install -m $$([ -x $$file ] && echo 755 || echo 644) $$file "$$to"; fi || exit 1; \
	done
