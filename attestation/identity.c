#include "attestation/identity.h"

#include <sodium.h>
#include <string.h>

_Static_assert(SL_KEY_BYTES == crypto_sign_SEEDBYTES &&
                   SL_PUBLIC_KEY_BYTES == crypto_sign_PUBLICKEYBYTES &&
                   SL_SIGNATURE_BYTES == crypto_sign_BYTES,
               "Ed25519");

void sl_identity_public_key(const uint8_t seed[SL_KEY_BYTES], uint8_t out[SL_PUBLIC_KEY_BYTES]) {
    uint8_t signing_key[crypto_sign_SECRETKEYBYTES];
    crypto_sign_seed_keypair(out, signing_key, seed);
    sl_wipe(signing_key, sizeof signing_key);
}

void sl_identity_id(const uint8_t public_key[SL_PUBLIC_KEY_BYTES],
                    uint8_t id[SL_DATABASE_ID_BYTES]) {
    uint8_t digest[SL_DIGEST_BYTES];
    sl_digest(digest, public_key, SL_PUBLIC_KEY_BYTES);
    memcpy(id, digest, SL_DATABASE_ID_BYTES);
}

void sl_identity_sign(const uint8_t seed[SL_KEY_BYTES], const uint8_t *message, size_t size,
                      uint8_t signature[SL_SIGNATURE_BYTES]) {
    uint8_t public_key[SL_PUBLIC_KEY_BYTES];
    uint8_t signing_key[crypto_sign_SECRETKEYBYTES];
    crypto_sign_seed_keypair(public_key, signing_key, seed);
    crypto_sign_detached(signature, NULL, message, size, signing_key);
    sl_wipe(signing_key, sizeof signing_key);
}

bool sl_identity_signed(const uint8_t public_key[SL_PUBLIC_KEY_BYTES], const uint8_t *message,
                        size_t size, const uint8_t signature[SL_SIGNATURE_BYTES]) {
    return crypto_sign_verify_detached(signature, message, size, public_key) == 0;
}
