/* The RA-TLS certificate: self-signed, with a quote that binds its key to this enclave. */
#pragma once

#include "attestation/platform.h"

#define SL_CERTIFICATE_MAX_BYTES (SL_QUOTE_MAX_BYTES + 1024)

/* The certificate and its private key, both in DER. The key never leaves memory. */
typedef struct {
    uint8_t der[SL_CERTIFICATE_MAX_BYTES];
    size_t der_size;
    uint8_t key[256];
    size_t key_size;
} sl_certificate;

/* Makes a new key and its certificate. `database_id` is 16 bytes to attest to, or NULL. */
SL_RESULT sl_certificate_make(const sl_platform *platform, const uint8_t *database_id,
                              sl_certificate *out);
