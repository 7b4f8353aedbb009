# What `make bench` needs beside the products, all in build/bench-tools. Read by mk/c.mk.

.PHONY: bench-tools
BENCH_TOOLS := build/bench-tools
WRAPPED := vfs_unregister open_v2 file_control step close

bench-tools: $(addprefix $(BENCH_TOOLS)/,driver plain-server crypto-jobs relay peers/installed)
tests: $(BENCH_TOOLS)/relay

$(BENCH_TOOLS)/driver: $(call objects,release,benchmarks/embedded/driver.c)
	@mkdir -p $(@D)
	$(release_CC) $^ $(LINK) $(SQLITE_LIBS) -o $@

$(BENCH_TOOLS)/plain-server: $(call objects,release,server/main.c benchmarks/transactions/plain_files.c) \
		build/objects/release/libserver.a
	@mkdir -p $(@D)
	$(release_CC) $^ $(LINK) $(WRAPPED:%=-Wl,--wrap=sqlite3_%) $(SERVER_LIBS) -o $@

$(BENCH_TOOLS)/crypto-jobs: $(call objects,release,benchmarks/libraries/jobs.c common/status.c)
	@mkdir -p $(@D)
	$(release_CC) $^ $(LINK) $(STORE_LIBS) -o $@

$(BENCH_TOOLS)/relay: $(call objects,release,benchmarks/network/relay.c)
	@mkdir -p $(@D)
	$(release_CC) $^ $(LINK) -o $@

$(BENCH_TOOLS)/peers/installed: benchmarks/embedded/peers.txt
	@echo "Installing SQLCipher and SQLite3 Multiple Ciphers into $(@D)"
	.venv/bin/python -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
