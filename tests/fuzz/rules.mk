# libFuzzer targets: each .c file here is one.

fuzz_CC := $(asan_CC) -fsanitize=fuzzer-no-link
$(eval $(call variant,fuzz,build/fuzz))

build/fuzz/store build/fuzz/backup: FUZZ_LINK := -Wl,--wrap=sl_seal
build/fuzz/tpm_reply: FUZZ_LINK := -Wl,--wrap=sl_socket_connect,--wrap=sl_socket_send
build/fuzz/btree: FUZZ_LINK := -Wl,--wrap=sl_snapshot_read,--wrap=sl_snapshot_size

FUZZERS := $(patsubst tests/%.c,build/%,$(wildcard tests/fuzz/*.c))
$(FUZZERS): build/fuzz/%: build/objects/fuzz/tests/fuzz/%.o build/objects/fuzz/libserver.a
	@mkdir -p $(@D)
	$(asan_CC) -fsanitize=fuzzer $^ $(LINK) $(FUZZ_LINK) $(SERVER_LIBS) -o $@

tests: $(FUZZERS)
