build/shell/server_shim.so: build/objects/library/tests/shell/server_shim.o
	@mkdir -p $(@D)
	$(release_CC) -shared $^ $(LINK) -lsqlite3 -o $@

tests: build/shell/server_shim.so

# The fuzz target has the shell's library linked in, apart from what belongs to its process.
FUZZED_SHELL := $(call objects,fuzz,$(filter-out %/launch.c %/report.c,$(wildcard client/shell/*.c)))
$(FUZZED_SHELL) build/objects/fuzz/tests/fuzz/shell_reply.o: COMMON += $(LIBPQ_FLAGS)
build/fuzz/shell_reply: $(FUZZED_SHELL)
build/fuzz/shell_reply: FUZZ_LINK := -Wl,--wrap=PQconnectStartParams,--wrap=PQcancel,--wrap=poll \
	build/objects/fuzz/libserver.a -lpq
