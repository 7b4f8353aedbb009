# The TPM counter is built if tpm2-tss's headers are there. TPM=0 leaves it out; TPM=1 insists.
#
# It goes into a server of its own, build/sealite-server-tpm, so that only a charter that pins a TPM
# brings tpm2-tss and its OpenSSL into the enclave. The servers built for tests have it too.

ifndef TPM
TPM := $(shell $(CC) $(CPPFLAGS) -E -include tss2/tss2_esys.h - </dev/null >/dev/null 2>&1 \
	&& echo 1 || echo 0)
endif

ifeq ($(TPM),0)
SERVER_SOURCES += counters/tpm/left_out.c
$(shell rm -f build/sealite-server-tpm)
else
SERVER_SOURCES += $(filter-out %/left_out.c,$(wildcard counters/tpm/*.c))
SERVER_LIBS += -ltss2-esys
products: build/sealite-server-tpm
endif

# Changing the choice must relink the server. No rule can make the marker: under .SECONDARY, a
# missing file alone puts nothing out of date.
TPM_MARKER := build/objects/tpm-$(TPM)
ifeq ($(wildcard $(TPM_MARKER)),)
$(shell mkdir -p build/objects && rm -f build/objects/tpm-* && touch $(TPM_MARKER))
endif
$(foreach variant,release asan tsan,$(addprefix build/objects/$(variant)/counters/tpm/, \
	left_out.o nv_register.o)): $(TPM_MARKER)
