/* What the enclave needs of its platform: quotes, and a key that only this build can get. */
#pragma once

#include "common/bytes.h"
#include "common/crypto.h"

#define SL_REPORT_DATA_BYTES 64
#define SL_SEALING_KEY_BYTES 16
#define SL_MEASUREMENT_BYTES 32
#define SL_QUOTE_MAX_BYTES 16384
#define SL_PLATFORM_TOKEN_BYTES 32

typedef struct sl_platform sl_platform;

/* For one thread at a time, as /dev/attestation is. */
struct sl_platform {
    /* Appends a DCAP quote over `report_data` to `out`. It has passed through the host, so it is
     * for clients to verify, and the enclave must believe nothing in it. */
    sl_status (*quote)(const sl_platform *platform, const uint8_t *report_data, sl_writer *out);

    const char *location; /* a directory for `sgx`, an address for `simulated` */
    uint8_t token[SL_PLATFORM_TOKEN_BYTES];
    uint8_t sealing_key[SL_SEALING_KEY_BYTES];
    uint8_t measurement[SL_MEASUREMENT_BYTES];
};

#define SL_SGX_DIRECTORY "/dev/attestation"

/* `directory` is SL_SGX_DIRECTORY, or a test's stand-in for it. */
SL_RESULT sl_platform_open_sgx(const char *directory, sl_platform *platform);

/* Asks a program on the host, which therefore knows the sealing key. */
SL_RESULT sl_platform_open_simulated(const char *address, const char *token_hex,
                                     sl_platform *platform);
