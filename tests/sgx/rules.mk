# The stand-in for /dev/attestation: in the platform's unit test, and as a library to preload.

build/unit/test_platform_sgx: build/objects/release/tests/sgx/dev_attestation.o
build/asan/unit/test_platform_sgx: build/objects/asan/tests/sgx/dev_attestation.o

build/libdev_attestation.so: $(call objects,release,$(wildcard tests/sgx/*.c)) \
		build/objects/release/libserver.a
	$(release_CC) -shared $^ $(LINK) -Wl,-z,defs $(STORE_LIBS) -o $@

tests: build/libdev_attestation.so
