# A stand-in for a host that answers CPUID, as a library to preload.

build/libhost_cpuid.so: $(call objects,release,tests/libraries/host_cpuid.c)
	$(release_CC) -shared $^ $(LINK) -Wl,-z,defs -o $@

tests: build/libhost_cpuid.so

# A server on the libraries of scripts/install-current-libraries, whatever the system has. That
# mbedTLS has no locks. Only the files that include it are compiled again, and the linker takes
# nothing from the archive that they define.

CURRENT_LIBRARIES := build/conda-mbedtls/lib build/conda-sqlite/lib
CURRENT_SOURCES := $(shell grep -lE 'include .(mbedtls/|common/tls_library)' $(SERVER_SOURCES))
CURRENT_SOURCES += counters/tpm/left_out.c tests/libraries/watched_store.c

build/objects/current/%.o: %.c mk/c.mk
	@mkdir -p $(@D)
	$(release_CC) -isystem build/conda-mbedtls/include $(COMMON) -DSQLITE_CORE -c $< -o $@

build/current/sealite-server: $(call objects,current,$(CURRENT_SOURCES)) \
		build/objects/release/server/main.o build/objects/release/libserver.a
	@mkdir -p $(@D)
	$(release_CC) $^ $(LINK) $(CURRENT_LIBRARIES:%=-L%) $(CURRENT_LIBRARIES:%='-Wl,-rpath,$(CURDIR)/%') \
		$(filter-out -ltss2-esys,$(SERVER_LIBS)) -o $@

ifeq ($(wildcard $(CURRENT_LIBRARIES)),$(CURRENT_LIBRARIES))
tests: build/current/sealite-server
endif
