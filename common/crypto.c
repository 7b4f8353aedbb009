#include "common/crypto.h"

#include "common/bytes.h"

#include <gcrypt.h>
#include <mbedtls/gcm.h>
#include <mbedtls/hkdf.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>

#define NONCE_BYTES 12

/* AES is libgcrypt's, which is more than twice as fast as libsodium's on a CPU with VAES. Opening a
 * handle takes a global lock, so each thread keeps one. */
static pthread_key_t thread_handle;
static bool started;

static void close_handle(void *handle) {
    gcry_cipher_close(handle);
}

/* TLS has mbedTLS's AES, which fills its tables at first use, without a lock. */
static void warm_up_aes(void) {
    static const uint8_t key[SL_KEY_BYTES];
    mbedtls_gcm_context gcm;
    mbedtls_gcm_init(&gcm);
    (void)mbedtls_gcm_setkey(&gcm, MBEDTLS_CIPHER_ID_AES, key, 8 * SL_KEY_BYTES);
    mbedtls_gcm_free(&gcm);
}

static void start(void) {
    warm_up_aes();
    started = sodium_init() >= 0 && gcry_check_version(NULL) &&
              pthread_key_create(&thread_handle, close_handle) == 0;
}

sl_status sl_crypto_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return started ? SL_OK : sl_fail(SL_IO, "libsodium or libgcrypt could not start");
}

/* mbedTLS exports this, but since version 3 no header declares it. It takes bits of CPUID's ECX. */
__attribute__((weak)) int mbedtls_aesni_has_support(unsigned int what);

/* Under SGX the host answers CPUID, and may answer each caller differently. So each library is
 * asked what it heard, which it remembers for good. libsodium's AES has no tables, and the OpenSSL
 * of a TPM counter needs only AES-NI, which Gramine never lets the host hide. */
static bool libraries_found(const char *gcrypt_name, unsigned cpuid_bit) {
    char *features = gcry_get_config(0, "hwflist");
    const bool found = features && strstr(features, gcrypt_name);
    gcry_free(features);
    return found && mbedtls_aesni_has_support && mbedtls_aesni_has_support(1U << cpuid_bit);
}

sl_status sl_crypto_require_hardware(void) {
    SL_TRY(sl_crypto_init());
    const bool aes = libraries_found(":intel-aesni", 25);
    if (aes && libraries_found(":intel-pclmul", 1))
        return SL_OK;
    return sl_fail(SL_INVALID,
                   "Libgcrypt or mbedTLS finds no %s, and without it would leak keys through the "
                   "cache; let the virtual machine show all of the processor's features",
                   aes ? "PCLMULQDQ" : "AES-NI");
}

void sl_random(void *out, size_t size) {
    randombytes_buf(out, size);
}

void sl_random_bulk(void *out, size_t size) {
    uint8_t seed[randombytes_SEEDBYTES];
    randombytes_buf(seed, sizeof seed);
    randombytes_buf_deterministic(out, size, seed);
    sl_wipe(seed, sizeof seed);
}

int sl_random_for_mbedtls(void *unused, unsigned char *out, size_t size) {
    (void)unused;
    sl_random(out, size);
    return 0;
}

void sl_digest(uint8_t digest[SL_DIGEST_BYTES], const void *data, size_t size) {
    crypto_generichash_blake2b(digest, SL_DIGEST_BYTES, data, size, NULL, 0);
}

sl_status sl_derive_key(uint8_t key[SL_KEY_BYTES], const uint8_t *secret, size_t secret_size,
                        const uint8_t salt[SL_SALT_BYTES], const char *purpose) {
    if (mbedtls_hkdf(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), salt, SL_SALT_BYTES, secret,
                     secret_size, (const uint8_t *)purpose, strlen(purpose), key, SL_KEY_BYTES))
        return sl_fail_nomem();
    return SL_OK;
}

static void encode_nonce(uint8_t nonce[NONCE_BYTES], uint64_t value) {
    sl_writer writer = sl_writer_of(nonce, NONCE_BYTES);
    sl_put_u32(&writer, 0);
    sl_put_u64(&writer, value);
}

static sl_status cipher_result(gcry_error_t error) {
    if (gcry_err_code(error) == GPG_ERR_CHECKSUM)
        return SL_TAMPER;
    if (gcry_err_code(error) == GPG_ERR_ENOMEM)
        return sl_fail_nomem();
    return error ? sl_fail(SL_IO, "libgcrypt failed: %s", gcry_strerror(error)) : SL_OK;
}

static sl_status begin_message(sl_cipher cipher, gcry_cipher_hd_t *handle) {
    SL_TRY(sl_crypto_init());
    *handle = pthread_getspecific(thread_handle);
    if (!*handle) {
        SL_TRY(
            cipher_result(gcry_cipher_open(handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, 0)));
        if (pthread_setspecific(thread_handle, *handle) != 0) {
            gcry_cipher_close(*handle);
            return sl_fail_nomem();
        }
    }
    uint8_t nonce[NONCE_BYTES];
    encode_nonce(nonce, cipher.nonce);
    SL_TRY(cipher_result(gcry_cipher_reset(*handle)));
    SL_TRY(cipher_result(gcry_cipher_setkey(*handle, cipher.key, SL_KEY_BYTES)));
    SL_TRY(cipher_result(gcry_cipher_setiv(*handle, nonce, sizeof nonce)));
    return cipher_result(
        gcry_cipher_authenticate(*handle, cipher.associated, cipher.associated_size));
}

/* On a host in FIPS mode, libgcrypt 1.10.1 does not seal under a nonce that it is given. */
static bool needs_libsodium(void) {
    return gcry_fips_mode_active() && crypto_aead_aes256gcm_is_available();
}

sl_status sl_seal(sl_cipher cipher, uint8_t *out, const uint8_t *in, size_t size,
                  uint8_t tag[SL_TAG_BYTES]) {
    if (needs_libsodium()) {
        uint8_t nonce[NONCE_BYTES];
        encode_nonce(nonce, cipher.nonce);
        crypto_aead_aes256gcm_encrypt_detached(out, tag, NULL, in, size, cipher.associated,
                                               cipher.associated_size, NULL, nonce, cipher.key);
        return SL_OK;
    }
    gcry_cipher_hd_t handle = NULL;
    SL_TRY(begin_message(cipher, &handle));
    SL_TRY(cipher_result(gcry_cipher_encrypt(handle, out, size, in, size)));
    return cipher_result(gcry_cipher_gettag(handle, tag, SL_TAG_BYTES));
}

static sl_status decrypt(sl_cipher cipher, uint8_t *data, size_t size, const uint8_t *tag) {
    if (needs_libsodium()) {
        uint8_t nonce[NONCE_BYTES];
        encode_nonce(nonce, cipher.nonce);
        const int forged =
            crypto_aead_aes256gcm_decrypt_detached(data, NULL, data, size, tag, cipher.associated,
                                                   cipher.associated_size, nonce, cipher.key);
        return forged ? SL_TAMPER : SL_OK;
    }
    gcry_cipher_hd_t handle = NULL;
    SL_TRY(begin_message(cipher, &handle));
    SL_TRY(cipher_result(gcry_cipher_decrypt(handle, data, size, NULL, 0)));
    return cipher_result(gcry_cipher_checktag(handle, tag, SL_TAG_BYTES));
}

sl_status sl_unseal(sl_cipher cipher, uint8_t *data, size_t size, const uint8_t tag[SL_TAG_BYTES]) {
    const sl_status status = decrypt(cipher, data, size, tag);
    if (status != SL_OK)
        sl_wipe(data, size);
    return status;
}

void sl_forget_key(void) {
    static const uint8_t zeros[SL_KEY_BYTES];
    gcry_cipher_hd_t handle = started ? pthread_getspecific(thread_handle) : NULL;
    if (handle)
        (void)gcry_cipher_setkey(handle, zeros, sizeof zeros);
}
