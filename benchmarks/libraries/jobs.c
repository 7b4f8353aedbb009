/* crypto-jobs JOB COUNT: runs a job COUNT times, each time on the result of the last, and prints
 * the microseconds that one takes, and the last result. */
#include "tests/unit/check.h"

#include <gcrypt.h>
#include <mbedtls/chachapoly.h>
#include <mbedtls/gcm.h>
#include <sodium.h>
#include <string.h>
#include <time.h>

static uint8_t block[4096]; /* A job takes its key from the start, and leaves its result there. */
static const uint8_t nonce[12];
static const uint8_t seed[crypto_sign_SEEDBYTES] = {1};
static uint8_t tag[16];

static void seal_gcrypt(void) {
    static gcry_cipher_hd_t handle;
    CHECK(handle || !gcry_cipher_open(&handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, 0));
    CHECK(!gcry_cipher_reset(handle) && !gcry_cipher_setkey(handle, block, 32) &&
          !gcry_cipher_setiv(handle, nonce, sizeof nonce) &&
          !gcry_cipher_encrypt(handle, block, sizeof block, NULL, 0) &&
          !gcry_cipher_gettag(handle, tag, sizeof tag));
}

static void seal_sodium(void) {
    CHECK(crypto_aead_aes256gcm_is_available());
    CHECK(!crypto_aead_aes256gcm_encrypt_detached(block, tag, NULL, block, sizeof block, NULL, 0,
                                                  NULL, nonce, block));
}

static void seal_mbedtls(void) {
    mbedtls_gcm_context gcm;
    mbedtls_gcm_init(&gcm);
    CHECK(!mbedtls_gcm_setkey(&gcm, MBEDTLS_CIPHER_ID_AES, block, 256) &&
          !mbedtls_gcm_crypt_and_tag(&gcm, MBEDTLS_GCM_ENCRYPT, sizeof block, nonce, sizeof nonce,
                                     NULL, 0, block, block, sizeof tag, tag));
    mbedtls_gcm_free(&gcm);
}

static void record_sodium(void) {
    CHECK(!crypto_aead_chacha20poly1305_ietf_encrypt_detached(block, tag, NULL, block, sizeof block,
                                                              NULL, 0, NULL, nonce, seed));
}

static void record_mbedtls(void) {
    mbedtls_chachapoly_context cipher;
    mbedtls_chachapoly_init(&cipher);
    CHECK(!mbedtls_chachapoly_setkey(&cipher, seed) &&
          !mbedtls_chachapoly_encrypt_and_tag(&cipher, sizeof block, nonce, NULL, 0, block, block,
                                              tag));
    mbedtls_chachapoly_free(&cipher);
}

static void digest_sodium(void) {
    CHECK(!crypto_generichash_blake2b(block, 32, block, sizeof block, NULL, 0));
}

static void digest_gcrypt(void) {
    gcry_md_hash_buffer(GCRY_MD_BLAKE2B_256, block, block, sizeof block);
}

static void sign_sodium(void) {
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    uint8_t key[crypto_sign_SECRETKEYBYTES];
    uint8_t signature[crypto_sign_BYTES];
    CHECK(!crypto_sign_seed_keypair(public_key, key, seed) &&
          !crypto_sign_detached(signature, NULL, block, 32, key));
    memcpy(block, signature, 32);
}

static void sign_gcrypt(void) {
    gcry_sexp_t key = NULL;
    gcry_sexp_t message = NULL;
    gcry_sexp_t signature = NULL;
    CHECK(!gcry_sexp_build(&key, NULL, "(private-key(ecc(curve Ed25519)(flags eddsa)(d %b)))", 32,
                           seed) &&
          !gcry_sexp_build(&message, NULL, "(data(flags eddsa)(hash-algo sha512)(value %b))", 32,
                           block) &&
          !gcry_pk_sign(&signature, message, key));
    gcry_sexp_t first_half = gcry_sexp_find_token(signature, "r", 0);
    size_t size = 0;
    const char *bytes = gcry_sexp_nth_data(first_half, 1, &size);
    CHECK(bytes && size == 32);
    memcpy(block, bytes, size);
    gcry_sexp_release(first_half);
    gcry_sexp_release(signature);
    gcry_sexp_release(message);
    gcry_sexp_release(key);
}

static double now_us(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"seal-gcrypt", seal_gcrypt},       {"seal-sodium", seal_sodium},
                {"seal-mbedtls", seal_mbedtls},     {"digest-sodium", digest_sodium},
                {"digest-gcrypt", digest_gcrypt},   {"sign-sodium", sign_sodium},
                {"sign-gcrypt", sign_gcrypt},       {"record-sodium", record_sodium},
                {"record-mbedtls", record_mbedtls}, {NULL, NULL}};
    CHECK(count == 3 && sodium_init() >= 0 && gcry_check_version(NULL));
    size_t job = 0;
    while (jobs[job].name && strcmp(jobs[job].name, arguments[1]) != 0)
        job++;
    const long times = strtol(arguments[2], NULL, 10);
    CHECK(jobs[job].run && times > 0);
    const double start_us = now_us();
    for (long i = 0; i < times; i++)
        jobs[job].run();
    const double each_us = (now_us() - start_us) / (double)times;
    char result[65];
    printf("%f %s\n", each_us, sodium_bin2hex(result, sizeof result, block, 32));
}
