/* A stand-in for /dev/attestation, as Gramine documents it and its version 1.9 behaves. Linking it
 * replaces open, read and close; other paths go to the kernel.
 *
 * 1. A file's content is made when it is opened, and it reports no size.
 * 2. Report data counts from when its file is closed, and is cut or padded to 64 bytes.
 * 3. A quote covers the report data of that moment. Opening it fails with EACCES if AESM does.
 *    Its bytes are the host's, and nothing inside the enclave checks them.
 * 4. The target info has 512 bytes from the CPU's own report, and begins with MRENCLAVE.
 * 5. Without remote attestation there is no quote file, and outside SGX there are no files. */
#pragma once

#include "attestation/platform.h"

#define DEV_TARGET_INFO_BYTES 512

typedef struct {
    const char *type; /* attestation_type, or NULL as under gramine-direct */
    sl_status (*quote)(const uint8_t *report_data, sl_writer *out);
    const uint8_t *key; /* keys/_sgx_mrenclave */
    size_t key_bytes;
    const uint8_t *measurement; /* in my_target_info */
    size_t target_info_bytes;
    size_t read_bytes; /* the most that one read gives, or 0 for no limit */
    bool refuses_report_data;
} dev_attestation_setup;

extern dev_attestation_setup dev_attestation;
