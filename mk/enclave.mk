# `make SGX=1`: the signed enclave, and its MRENCLAVE. docs/guide/operations.md has the steps around it.

CHARTER ?= charter.toml
ENCLAVE ?= build/enclave
SIGNING_KEY ?=

ifeq ($(SGX),1)
.DEFAULT_GOAL := enclave
endif

.PHONY: enclave
enclave: build
	@test -e "$(CHARTER)" || { echo >&2 "$(CHARTER) is missing; write it with" \
		"\`.venv/bin/sealite charter\`, or name one with CHARTER=FILE"; exit 1; }
	@.venv/bin/sealite build "$(CHARTER)" --output "$(ENCLAVE)" --replace --runtime gramine-sgx \
		$(if $(SIGNING_KEY),--signing-key "$(SIGNING_KEY)")
