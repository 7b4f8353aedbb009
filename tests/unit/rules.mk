# What single C tests need beyond the rule in mk/c.mk.

# $(call builds_of,TEST)
builds_of = $(addsuffix /unit/$(1),build build/asan build/tsan)

$(call builds_of,test_oram): LINK += -Wl,--wrap=sl_txn_read,--wrap=sl_txn_write,--wrap=sl_random
$(call builds_of,test_oram_statistics): LINK += \
	-Wl,--wrap=sl_txn_read,--wrap=sl_txn_write,--wrap=sl_txn_truncate
$(call builds_of,test_spill): LINK += -Wl,--wrap=sl_host_file_temporary
$(call builds_of,test_wiping): LINK += -Wl,--wrap=free,--wrap=sl_random_bulk
$(call builds_of,test_turn) $(call builds_of,test_batches): LINK += -Wl,--wrap=pthread_cond_timedwait

# A test that starts a thread runs under TSan too.
THREADED_TESTS := $(shell grep -l pthread_create tests/unit/test_*.c)
tests: $(patsubst tests/%.c,build/tsan/%,$(THREADED_TESTS))
