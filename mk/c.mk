# The C build, called by the Makefile. Each variant compiles the same sources into its own folder:
# build/ for the products, build/asan/ with ASan and UBSan, build/tsan/ with TSan.

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: products tests tidy

CFLAGS ?= -O2 -g
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. $(CPPFLAGS)
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wvla -Wformat=2 -Wmissing-prototypes
COMMON := $(LANGUAGE) $(WARNINGS) -pthread -fPIC -fvisibility=hidden -MMD -MP \
	'-ffile-prefix-map=$(CURDIR)=.'

# The compiler records $PWD. By way of a symbolic link that is not the path that is hidden above.
export PWD := $(CURDIR)

release_CC := $(CC) $(CFLAGS) -DNDEBUG -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fno-plt
asan_CC := clang -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_CC := clang -O1 -g -fsanitize=thread
LINK := -pthread -Wl,-z,relro,-z,now $(LDFLAGS)

STORE_SOURCES := $(wildcard common/*.c counters/*.c sqlite-vfs/store/*.c)
VFS_SOURCES := $(STORE_SOURCES) $(wildcard sqlite-vfs/oram/*.c sqlite-vfs/vfs/*.c)
EXTENSION_SOURCES := $(VFS_SOURCES) $(wildcard sqlite-vfs/extension/*.c)
SERVER_SOURCES := $(VFS_SOURCES) $(wildcard counters/remote/*.c attestation/*.c server/*.c server/*/*.c)
SERVER_SOURCES += $(wildcard counters/etcd/*.c counters/https/*.c server/session/inference/*.c)

include mk/sqlite.mk
STORE_LIBS := -lgcrypt -lmbedcrypto -lsodium
SERVER_LIBS := $(SQLITE_LIBS) -lmbedtls -lmbedx509 -lgfshare -ljansson $(STORE_LIBS) -lm
include counters/tpm/sources.mk

# $(call objects,VARIANT,SOURCES)
objects = $(patsubst %.c,build/objects/$(1)/%.o,$(2))

# $(call variant,NAME,FOLDER,SERVER): objects for programs that link SQLite, the server with every
# counter (by default FOLDER/sealite-server), and each C test.
define variant
build/objects/$(1)/%.o: %.c mk/c.mk $(SQLITE_MARKER)
	@mkdir -p $$(@D)
	$$($(1)_CC) $$(COMMON) $$(SQLITE_FLAGS) -DSQLITE_CORE -c $$< -o $$@

build/objects/$(1)/libserver.a: $$(call objects,$(1),$$(filter-out server/main.c,$$(SERVER_SOURCES)))
	rm -f $$@ && ar rcs $$@ $$^

$(or $(3),$(2)/sealite-server): build/objects/$(1)/server/main.o build/objects/$(1)/libserver.a
	@mkdir -p $$(@D)
	$$($(1)_CC) $$^ $$(LINK) $$(SERVER_LIBS) -o $$@

$(2)/unit/%: build/objects/$(1)/tests/unit/%.o build/objects/$(1)/libserver.a
	@mkdir -p $$(@D)
	$$($(1)_CC) $$^ $$(LINK) $$(SERVER_LIBS) -o $$@
endef

$(eval $(call variant,release,build,build/sealite-server-tpm))
$(eval $(call variant,asan,build/asan))
$(eval $(call variant,tsan,build/tsan))

# left_out.o comes first, so that the linker takes nothing of the TPM's from the archive.
build/sealite-server: $(call objects,release,server/main.c counters/tpm/left_out.c) \
		build/objects/release/libserver.a
	$(release_CC) $^ $(LINK) $(filter-out -ltss2-esys,$(SERVER_LIBS)) -o $@

build/objects/library/%.o: %.c mk/c.mk
	@mkdir -p $(@D)
	$(release_CC) $(COMMON) -c $< -o $@

build/libsealite_vfs.so: $(call objects,library,$(EXTENSION_SOURCES))
	$(release_CC) -shared $^ $(LINK) -Wl,-z,defs,-z,nodelete $(STORE_LIBS) -o $@

products: build/sealite-server build/libsealite_vfs.so

UNIT_TESTS := $(patsubst tests/%.c,%,$(wildcard tests/unit/test_*.c))
tests: $(addprefix build/,$(UNIT_TESTS)) $(addprefix build/asan/,$(UNIT_TESTS) sealite-server)
tests: build/tsan/sealite-server

FIND_OURS := find common counters sqlite-vfs attestation server client tests -name node_modules -prune -o
TIDY_SOURCES := $(shell $(FIND_OURS) -name '*.c' -print)
TIDY_SOURCES += $(wildcard benchmarks/*/*.c)
TIDY_HEADERS := $(shell $(FIND_OURS) -name '*.h' -print)
tidy: $(patsubst %.c,build/tidy/%.ok,$(TIDY_SOURCES))

build/tidy/%.ok: %.c $(TIDY_HEADERS) .clang-tidy
	@mkdir -p $(@D)
	clang-tidy --quiet $< -- $(LANGUAGE) $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	touch $@

# Parts with rules of their own add to `products` and `tests`.
include $(wildcard client/*/rules.mk tests/*/rules.mk)
include mk/bench.mk
-include $(shell find build/objects -name '*.d' 2>/dev/null)
