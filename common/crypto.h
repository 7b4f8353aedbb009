/* Cipher suite 1: AES-256-GCM, HKDF-SHA-256 and BLAKE2b-256. */
#pragma once

#include "common/memory.h"
#include "common/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SL_CIPHER_SUITE 1
#define SL_KEY_BYTES 32
#define SL_SALT_BYTES 32
#define SL_TAG_BYTES 16
#define SL_DIGEST_BYTES 32

/* Call before anything else here. Safe to repeat. */
SL_RESULT sl_crypto_init(void);

/* Fails unless AES and GHASH run on the CPU's instructions. Without them the libraries fall back on
 * tables, whose use shows keys to a host that watches the cache. Call before there are threads. */
SL_RESULT sl_crypto_require_hardware(void);

void sl_random(void *out, size_t size);

/* As sl_random, at the cost of one system call however large `size` is. */
void sl_random_bulk(void *out, size_t size);

/* As sl_random, in the shape that mbedTLS calls. Unlike its own generators it needs no lock. */
int sl_random_for_mbedtls(void *unused, unsigned char *out, size_t size);

void sl_digest(uint8_t digest[SL_DIGEST_BYTES], const void *data, size_t size);

SL_RESULT sl_derive_key(uint8_t key[SL_KEY_BYTES], const uint8_t *secret, size_t secret_size,
                        const uint8_t salt[SL_SALT_BYTES], const char *purpose);

/* What a message is sealed with. A key that seals one message only leaves `nonce` at 0. */
typedef struct {
    const uint8_t *key;
    uint64_t nonce;
    const uint8_t *associated; /* authenticated, but not encrypted */
    size_t associated_size;
} sl_cipher;

/* `out` may be `in`. */
SL_RESULT sl_seal(sl_cipher cipher, uint8_t *out, const uint8_t *in, size_t size,
                  uint8_t tag[SL_TAG_BYTES]);

/* In place. If the tag does not hold: zeros, and SL_TAMPER with the message left to the caller. */
SL_RESULT sl_unseal(sl_cipher cipher, uint8_t *data, size_t size, const uint8_t tag[SL_TAG_BYTES]);

/* A thread's cipher holds on to the last key that it used. This overwrites that. */
void sl_forget_key(void);
