/* A database's signing key, which comes from its identity seed. The database id is a hash of the
 * public key, so whoever has pinned the id can tell what that database signed. */
#pragma once

#include "common/crypto.h"

#define SL_DATABASE_ID_BYTES 16
#define SL_PUBLIC_KEY_BYTES 32
#define SL_SIGNATURE_BYTES 64

void sl_identity_public_key(const uint8_t seed[SL_KEY_BYTES], uint8_t out[SL_PUBLIC_KEY_BYTES]);
void sl_identity_id(const uint8_t public_key[SL_PUBLIC_KEY_BYTES],
                    uint8_t id[SL_DATABASE_ID_BYTES]);

void sl_identity_sign(const uint8_t seed[SL_KEY_BYTES], const uint8_t *message, size_t size,
                      uint8_t signature[SL_SIGNATURE_BYTES]);
bool sl_identity_signed(const uint8_t public_key[SL_PUBLIC_KEY_BYTES], const uint8_t *message,
                        size_t size, const uint8_t signature[SL_SIGNATURE_BYTES]);
