# The library that `sealite shell` preloads into the stock sqlite3 program.

SHELL_SOURCES := $(wildcard client/shell/*.c) common/bytes.c common/memory.c common/status.c
LIBPQ_FLAGS := -isystem $(shell pg_config --includedir)
TIDY_FLAGS += $(LIBPQ_FLAGS)

build/objects/library/client/shell/%.o: COMMON += $(LIBPQ_FLAGS)

build/libsealite_shell.so: $(call objects,library,$(SHELL_SOURCES))
	$(release_CC) -shared $^ $(LINK) -Wl,-z,defs -lsqlite3 -lpq -lsodium -o $@

products: build/libsealite_shell.so
