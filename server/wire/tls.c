/* Some builds of mbedTLS have no locks, so connections do not even share a parsed key. */
#include "server/wire/tls.h"

#include "common/socket.h"
#include "common/tls_library.h"

#include <errno.h>
#include <mbedtls/chachapoly.h>
#include <mbedtls/net_sockets.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LAST_RECORD_BYTES 8192

#ifndef MBEDTLS_PRIVATE /* before version 3 */
#define MBEDTLS_PRIVATE(member) member
#endif

#define KEY_WORD 4 /* of the state, by RFC 8439; with any other no handshake would end */

struct sl_tls {
    int fd;
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_x509_crt certificate;
    mbedtls_pk_context key;

    /* mbedTLS reads a record's header and body apart, and each call would leave the enclave. */
    sl_reader unread;
    uint8_t received[16384];

    /* Likewise the records of one reply are gathered. There is room for two of the largest. */
    bool more; /* another follows the one that is being written */
    size_t unsent_bytes;
    uint8_t unsent[2 * (MBEDTLS_SSL_OUT_CONTENT_LEN + 512)];
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the key's words are its bytes");

static const uint8_t *key_of(const mbedtls_chachapoly_context *ctx) {
    return (const uint8_t *)(ctx->MBEDTLS_PRIVATE(chacha20_ctx).MBEDTLS_PRIVATE(state) + KEY_WORD);
}

/* These seal and open TLS records with libsodium, by taking the place of two functions of mbedTLS.
 * Its own are over three times as slow, which is a fifth of the cost of a query. A library that was
 * linked so that nothing can take their place keeps its own. */
__attribute__((visibility("default"))) int
mbedtls_chachapoly_encrypt_and_tag(mbedtls_chachapoly_context *ctx, size_t length,
                                   const unsigned char nonce[12], const unsigned char *aad,
                                   size_t aad_len, const unsigned char *input,
                                   unsigned char *output, unsigned char tag[16]) {
    return crypto_aead_chacha20poly1305_ietf_encrypt_detached(output, tag, NULL, input, length, aad,
                                                              aad_len, NULL, nonce, key_of(ctx));
}

__attribute__((visibility("default"))) int
mbedtls_chachapoly_auth_decrypt(mbedtls_chachapoly_context *ctx, size_t length,
                                const unsigned char nonce[12], const unsigned char *aad,
                                size_t aad_len, const unsigned char tag[16],
                                const unsigned char *input, unsigned char *output) {
    const int error = crypto_aead_chacha20poly1305_ietf_decrypt_detached(
        output, NULL, input, length, tag, aad, aad_len, nonce, key_of(ctx));
    return error ? MBEDTLS_ERR_CHACHAPOLY_AUTH_FAILED : 0;
}

/* ChaCha20 is faster than mbedTLS's AES-GCM, in either library. */
static const int cipher_suites[] = {
#ifdef SL_WITH_TLS13
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
#endif
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    0,
};

sl_status sl_tls_init(void) {
#ifdef SL_WITH_TLS13
    if (psa_crypto_init() != PSA_SUCCESS)
        return sl_fail(SL_IO, "mbedTLS could not start");
#endif
    /* Both fill a table at first use. */
    (void)mbedtls_ssl_list_ciphersuites();
    (void)mbedtls_ecp_grp_id_list();
    return sl_crypto_init();
}

static int on_send(void *context, const unsigned char *data, size_t size) {
    sl_tls *tls = context;
    size = SL_MIN(size, sizeof tls->unsent - tls->unsent_bytes);
    memcpy(tls->unsent + tls->unsent_bytes, data, size);
    tls->unsent_bytes += size;
    if (tls->more && tls->unsent_bytes <= sizeof tls->unsent / 2)
        return (int)size;
    const bool held = sl_tls_hold_store(false);
    const sl_status status = sl_socket_send(tls->fd, tls->unsent, tls->unsent_bytes);
    sl_tls_hold_store(held);
    tls->unsent_bytes = 0;
    return status == SL_OK ? (int)size : MBEDTLS_ERR_NET_SEND_FAILED;
}

static int on_receive(void *context, unsigned char *out, size_t size) {
    sl_tls *tls = context;
    if (tls->unread.left == 0) {
        size_t done = 0;
        const bool held = sl_tls_hold_store(false);
        const sl_status status =
            sl_socket_receive_some(tls->fd, tls->received, sizeof tls->received, &done);
        sl_tls_hold_store(held);
        if (status != SL_OK)
            return MBEDTLS_ERR_NET_RECV_FAILED;
        tls->unread = sl_reader_of(tls->received, done);
    }
    size = SL_MIN(size, tls->unread.left);
    sl_get_bytes(&tls->unread, out, size);
    return (int)size;
}

#if MBEDTLS_VERSION_MAJOR >= 3
static int configure_version(sl_tls *tls, const sl_certificate *certificate) {
    /* Clients open TLS 1.3 with an X25519 share. Asking for another would cost a round trip. */
    static const uint16_t groups[] = {MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1,
                                      MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
                                      MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1, 0};
    mbedtls_ssl_conf_groups(&tls->config, groups);
    return mbedtls_pk_parse_key(&tls->key, certificate->key, certificate->key_size, NULL, 0,
                                sl_random_for_mbedtls, NULL);
}
#else
static int configure_version(sl_tls *tls, const sl_certificate *certificate) {
    static const mbedtls_ecp_group_id curves[] = {MBEDTLS_ECP_DP_SECP256R1,
                                                  MBEDTLS_ECP_DP_SECP384R1, MBEDTLS_ECP_DP_NONE};
    mbedtls_ssl_conf_curves(&tls->config, curves);
    return mbedtls_pk_parse_key(&tls->key, certificate->key, certificate->key_size, NULL, 0);
}
#endif

static bool configure(sl_tls *tls, const sl_certificate *certificate) {
    static const char *protocols[] = {"postgresql", NULL};
    if (mbedtls_ssl_config_defaults(&tls->config, MBEDTLS_SSL_IS_SERVER,
                                    MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
    sl_tls_choose_versions(&tls->config);
    mbedtls_ssl_conf_rng(&tls->config, sl_random_for_mbedtls, NULL);
    mbedtls_ssl_conf_ciphersuites(&tls->config, cipher_suites);
    /* There is no CA: the handshake proves that the client holds its key, and the caller decides
     * whether that key is known, with an error that the client can read. */
    mbedtls_ssl_conf_authmode(&tls->config, MBEDTLS_SSL_VERIFY_OPTIONAL);
    return configure_version(tls, certificate) == 0 &&
           mbedtls_ssl_conf_alpn_protocols(&tls->config, protocols) == 0 &&
           mbedtls_x509_crt_parse_der(&tls->certificate, certificate->der, certificate->der_size) ==
               0 &&
           mbedtls_ssl_conf_own_cert(&tls->config, &tls->certificate, &tls->key) == 0 &&
           mbedtls_ssl_setup(&tls->ssl, &tls->config) == 0;
}

sl_status sl_tls_accept(int fd, const sl_certificate *certificate, sl_tls **out) {
    sl_tls *tls = *out = calloc(1, sizeof *tls);
    if (!tls)
        return sl_fail_nomem();
    tls->fd = fd;
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    mbedtls_x509_crt_init(&tls->certificate);
    mbedtls_pk_init(&tls->key);
    if (!configure(tls, certificate))
        return sl_fail_nomem();
    mbedtls_ssl_set_bio(&tls->ssl, tls, on_send, on_receive, NULL);
    sl_tls_hold_store(true);
    const int error = mbedtls_ssl_handshake(&tls->ssl);
    sl_tls_hold_store(false);
    return error ? sl_fail(SL_IO, "the TLS handshake failed") : SL_OK;
}

void sl_tls_destroy(sl_tls *tls) {
    if (!tls)
        return;
    (void)mbedtls_ssl_close_notify(&tls->ssl);
    sl_tls_hold_store(true);
    mbedtls_ssl_free(&tls->ssl);
    sl_tls_hold_store(false);
    mbedtls_ssl_config_free(&tls->config);
    mbedtls_x509_crt_free(&tls->certificate);
    mbedtls_pk_free(&tls->key);
    sl_free(tls);
}

bool sl_tls_is_next(int fd) {
    uint8_t first = 0;
    return TEMP_FAILURE_RETRY(recv(fd, &first, 1, MSG_PEEK)) == 1 &&
           first == MBEDTLS_SSL_MSG_HANDSHAKE;
}

bool sl_tls_named_protocol(const sl_tls *tls) {
    return mbedtls_ssl_get_alpn_protocol(&tls->ssl) != NULL;
}

bool sl_tls_client_key(const sl_tls *tls, uint8_t hash[SL_KEY_HASH_BYTES]) {
    const mbedtls_x509_crt *certificate = mbedtls_ssl_get_peer_cert(&tls->ssl);
    if (certificate)
        crypto_hash_sha256(hash, certificate->pk_raw.p, certificate->pk_raw.len);
    return certificate != NULL;
}

bool sl_tls_await_input(const sl_tls *tls, int timeout_ms) {
    struct pollfd input = {.fd = tls->fd, .events = POLLIN};
    return tls->unread.left > 0 || mbedtls_ssl_check_pending(&tls->ssl) ||
           poll(&input, 1, timeout_ms) > 0;
}

sl_status sl_tls_receive(sl_tls *tls, void *out, size_t size) {
    for (size_t total = 0; total < size;) {
        const int done = mbedtls_ssl_read(&tls->ssl, (uint8_t *)out + total, size - total);
        if (done <= 0)
            return sl_fail(SL_IO, "the connection was lost");
        total += (size_t)done;
    }
    return SL_OK;
}

/* libpq may read only 8 KiB of a record at a time, and then polls the socket although the rest is
 * in its TLS library. So the last record is never larger, as with PostgreSQL's own server. */
sl_status sl_tls_send(sl_tls *tls, const void *data, size_t size) {
    for (size_t total = 0; total < size;) {
        const size_t left = size - total;
        tls->more = left > LAST_RECORD_BYTES;
        const int done = mbedtls_ssl_write(&tls->ssl, (const uint8_t *)data + total,
                                           tls->more ? left - LAST_RECORD_BYTES : left);
        if (done <= 0)
            return sl_fail(SL_IO, "the connection was lost");
        total += (size_t)done;
    }
    return SL_OK;
}
