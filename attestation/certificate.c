#include "attestation/certificate.h"

#include "attestation/key_slots.h"

#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>
#include <sodium.h>
#include <string.h>

#define EVIDENCE_OID "\x67\x81\x05\x05\x04\x09" /* 2.23.133.5.4.9 */
#define EVIDENCE_TAG 60000
#define HASH_SHA256 1

enum {
    CBOR_UNSIGNED = 0,
    CBOR_BYTES = 2,
    CBOR_TEXT = 3,
    CBOR_ARRAY = 4,
    CBOR_MAP = 5,
    CBOR_TAG = 6,
};

static void put_head(sl_writer *out, unsigned type, size_t value) {
    if (value < 24) {
        sl_put_u8(out, (uint8_t)(type << 5 | value));
    } else if (value <= UINT8_MAX) {
        sl_put_u8(out, (uint8_t)(type << 5 | 24));
        sl_put_u8(out, (uint8_t)value);
    } else {
        sl_put_u8(out, (uint8_t)(type << 5 | 25));
        sl_put_u16(out, (uint16_t)value);
    }
}

static void put_item(sl_writer *out, unsigned type, const void *data, size_t size) {
    put_head(out, type, size);
    sl_put_bytes(out, data, size);
}

static void put_claim(sl_writer *out, const char *name, const uint8_t *value, size_t size) {
    put_item(out, CBOR_TEXT, name, strlen(name));
    put_item(out, CBOR_BYTES, value, size);
}

/* mbedTLS writes DER at the end of a buffer. */
static bool move_to_front(uint8_t *buffer, size_t capacity, int written, size_t *size) {
    if (written <= 0)
        return false;
    *size = (size_t)written;
    memmove(buffer, buffer + capacity - *size, *size);
    return true;
}

static sl_status put_claims(sl_writer *out, mbedtls_pk_context *key, const uint8_t *database_id) {
    uint8_t public_key[128];
    size_t size = 0;
    if (!move_to_front(public_key, sizeof public_key,
                       mbedtls_pk_write_pubkey_der(key, public_key, sizeof public_key), &size))
        return sl_fail_nomem();
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, public_key, size);

    uint8_t bytes[sizeof hash + 8];
    sl_writer entry = sl_writer_of(bytes, sizeof bytes);
    put_head(&entry, CBOR_ARRAY, 2);
    put_head(&entry, CBOR_UNSIGNED, HASH_SHA256);
    put_item(&entry, CBOR_BYTES, hash, sizeof hash);

    put_head(out, CBOR_MAP, database_id ? 2 : 1);
    put_claim(out, "pubkey-hash", entry.data, entry.size);
    if (database_id)
        put_claim(out, "database-id", database_id, SL_DATABASE_ID_BYTES);
    return SL_OK;
}

static sl_status put_evidence(sl_writer *out, const sl_platform *platform, mbedtls_pk_context *key,
                              const uint8_t *database_id) {
    uint8_t bytes[128];
    sl_writer claims = sl_writer_of(bytes, sizeof bytes);
    SL_TRY(put_claims(&claims, key, database_id));
    uint8_t report_data[SL_REPORT_DATA_BYTES] = {0};
    crypto_hash_sha256(report_data, claims.data, claims.size);

    sl_writer quote = {0};
    const sl_status status = platform->quote(platform, report_data, &quote);
    put_head(out, CBOR_TAG, EVIDENCE_TAG);
    put_head(out, CBOR_ARRAY, 2);
    put_item(out, CBOR_BYTES, quote.data, quote.size);
    put_item(out, CBOR_BYTES, claims.data, claims.size);
    sl_writer_free(&quote);
    return status == SL_OK && out->failed ? sl_fail_nomem() : status;
}

static int set_serial(mbedtls_x509write_cert *draft) {
#if MBEDTLS_VERSION_MAJOR >= 3
    uint8_t serial = 1;
    return mbedtls_x509write_crt_set_serial_raw(draft, &serial, sizeof serial);
#else
    return mbedtls_mpi_lset(&draft->serial, 1);
#endif
}

static sl_status sign(mbedtls_pk_context *key, const sl_writer *evidence, sl_certificate *out) {
    /* Clients look a pinned certificate up by its subject, so each gets its own. */
    uint8_t unique[8];
    sl_random(unique, sizeof unique);
    char subject[32] = "CN=sealite-";
    sodium_bin2hex(subject + strlen(subject), 2 * sizeof unique + 1, unique, sizeof unique);

    mbedtls_x509write_cert draft;
    mbedtls_x509write_crt_init(&draft);
    mbedtls_x509write_crt_set_md_alg(&draft, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&draft, key);
    mbedtls_x509write_crt_set_issuer_key(&draft, key);
    /* The host owns the clock, so the dates mean nothing. The key dies with this process. */
    const bool done =
        set_serial(&draft) == 0 && mbedtls_x509write_crt_set_subject_name(&draft, subject) == 0 &&
        mbedtls_x509write_crt_set_issuer_name(&draft, subject) == 0 &&
        mbedtls_x509write_crt_set_validity(&draft, "20010101000000", "99991231235959") == 0 &&
        mbedtls_x509write_crt_set_basic_constraints(&draft, 0, -1) == 0 &&
        mbedtls_x509write_crt_set_extension(&draft, EVIDENCE_OID, sizeof EVIDENCE_OID - 1, 0,
                                            evidence->data, evidence->size) == 0 &&
        move_to_front(out->der, sizeof out->der,
                      mbedtls_x509write_crt_der(&draft, out->der, sizeof out->der,
                                                sl_random_for_mbedtls, NULL),
                      &out->der_size) &&
        move_to_front(out->key, sizeof out->key,
                      mbedtls_pk_write_key_der(key, out->key, sizeof out->key), &out->key_size);
    mbedtls_x509write_crt_free(&draft);
    return done ? SL_OK : sl_fail(SL_NOMEM, "the certificate could not be made");
}

sl_status sl_certificate_make(const sl_platform *platform, const uint8_t *database_id,
                              sl_certificate *out) {
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    sl_writer evidence = {0};
    sl_status status = SL_OK;
    if (mbedtls_pk_setup(&key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) != 0 ||
        mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(key), sl_random_for_mbedtls,
                            NULL) != 0)
        status = sl_fail_nomem();
    if (status == SL_OK)
        status = put_evidence(&evidence, platform, &key, database_id);
    if (status == SL_OK)
        status = sign(&key, &evidence, out);
    sl_writer_free(&evidence);
    mbedtls_pk_free(&key);
    return status;
}
