#include "counters/etcd/channel.h"

#include "common/crypto.h"
#include "common/socket.h"
#include "common/tls_library.h"

#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

struct sl_etcd_channel {
    int fd;
    int64_t deadline_ms;
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_x509_crt authorities;
    mbedtls_x509_crt chain;
    mbedtls_pk_context key;

    /* mbedTLS reads a record's header and body apart, and each call would leave the enclave. */
    sl_reader unread;
    uint8_t received[2048];
};

static const int cipher_suites[] = {
#ifdef SL_WITH_TLS13
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
#endif
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    0,
};

int64_t sl_etcd_now_ms(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)(uint32_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Never 0, which means no timeout to a socket, and bounded even if the clock steps back. */
static int wait_ms(const sl_etcd_channel *channel) {
    const int64_t left_ms = channel->deadline_ms - sl_etcd_now_ms();
    return (int)SL_MAX(1, SL_MIN(left_ms, SL_REGISTER_TIMEOUT_MS));
}

/* A failure shows at the read that follows each write. That read may also find the reason: under
 * TLS 1.3 etcd refuses a certificate, and hangs up, while we are still sending. */
static int on_send(void *context, const unsigned char *data, size_t size) {
    const sl_etcd_channel *channel = context;
    const bool held = sl_tls_hold_store(false);
    if (sl_socket_send(channel->fd, data, size) != SL_OK)
        (void)shutdown(channel->fd, SHUT_RDWR);
    sl_tls_hold_store(held);
    return (int)size;
}

static int on_receive(void *context, unsigned char *out, size_t size) {
    sl_etcd_channel *channel = context;
    if (channel->unread.left == 0) {
        struct pollfd readable = {.fd = channel->fd, .events = POLLIN};
        const bool held = sl_tls_hold_store(false);
        const bool ready = TEMP_FAILURE_RETRY(poll(&readable, 1, wait_ms(channel))) == 1;
        sl_tls_hold_store(held);
        if (!ready)
            return MBEDTLS_ERR_SSL_TIMEOUT;
        size_t done = 0;
        if (sl_socket_receive_some(channel->fd, channel->received, sizeof channel->received,
                                   &done) != SL_OK)
            return MBEDTLS_ERR_NET_RECV_FAILED;
        channel->unread = sl_reader_of(channel->received, done);
    }
    size = SL_MIN(size, channel->unread.left);
    sl_get_bytes(&channel->unread, out, size);
    return (int)size;
}

static int on_certificate(void *unused, mbedtls_x509_crt *certificate, int depth, uint32_t *flags) {
    (void)unused;
    /* The host sets the clock: dates would stop no attack, and could stop an honest host. */
    *flags &= ~(uint32_t)(MBEDTLS_X509_BADCERT_EXPIRED | MBEDTLS_X509_BADCERT_FUTURE);
    /* mbedTLS checks these two extensions only if they are there. Without them, a client's
     * certificate could pass for etcd's. */
    if (depth == 0 && !certificate->subject_alt_names.buf.p)
        *flags |= MBEDTLS_X509_BADCERT_CN_MISMATCH;
    if (depth == 0 && !certificate->ext_key_usage.buf.p)
        *flags |= MBEDTLS_X509_BADCERT_EXT_KEY_USAGE;
    return 0;
}

static int parse_key(mbedtls_pk_context *out, sl_reader der) {
#if MBEDTLS_VERSION_MAJOR >= 3
    return mbedtls_pk_parse_key(out, der.at, der.left, NULL, 0, sl_random_for_mbedtls, NULL);
#else
    return mbedtls_pk_parse_key(out, der.at, der.left, NULL, 0);
#endif
}

static bool parse_certificates(mbedtls_x509_crt *out, sl_reader list) {
    do {
        const sl_reader der = sl_get_slice(&list, sl_get_u16(&list));
        if (list.failed || mbedtls_x509_crt_parse_der(out, der.at, der.left) != 0)
            return false;
    } while (list.left > 0);
    return true;
}

static sl_status configure(sl_etcd_channel *channel, const sl_etcd_settings *settings) {
    mbedtls_ssl_config *config = &channel->config;
    if (mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return sl_fail_nomem();
    if (!parse_certificates(&channel->authorities, settings->authorities))
        return sl_fail(SL_INVALID, "mbedTLS cannot read the CA that the charter pins for etcd");
    if (!parse_certificates(&channel->chain, settings->chain) ||
        parse_key(&channel->key, settings->private_key) != 0)
        return sl_fail(SL_INVALID, "mbedTLS cannot read the client certificate or key for etcd");

    sl_tls_choose_versions(config);
    mbedtls_ssl_conf_rng(config, sl_random_for_mbedtls, NULL);
    mbedtls_ssl_conf_ciphersuites(config, cipher_suites);
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(config, &channel->authorities, NULL);
    mbedtls_ssl_conf_verify(config, on_certificate, NULL);
    if (mbedtls_ssl_conf_own_cert(config, &channel->chain, &channel->key) != 0 ||
        mbedtls_ssl_setup(&channel->ssl, config) != 0)
        return sl_fail_nomem();
    if (mbedtls_ssl_set_hostname(&channel->ssl, settings->server_name) != 0)
        return sl_fail(SL_INVALID, "the server name that the charter pins for etcd is too long");
    mbedtls_ssl_set_bio(&channel->ssl, channel, on_send, on_receive, NULL);
    return SL_OK;
}

sl_status sl_etcd_channel_create(const sl_etcd_settings *settings, sl_etcd_channel **out) {
    sl_etcd_channel *channel = *out = calloc(1, sizeof *channel);
    if (!channel)
        return sl_fail_nomem();
    channel->fd = -1;
    mbedtls_ssl_init(&channel->ssl);
    mbedtls_ssl_config_init(&channel->config);
    mbedtls_x509_crt_init(&channel->authorities);
    mbedtls_x509_crt_init(&channel->chain);
    mbedtls_pk_init(&channel->key);
    return configure(channel, settings);
}

void sl_etcd_channel_destroy(sl_etcd_channel *channel) {
    if (!channel)
        return;
    sl_etcd_disconnect(channel);
    sl_tls_hold_store(true);
    mbedtls_ssl_free(&channel->ssl);
    sl_tls_hold_store(false);
    mbedtls_ssl_config_free(&channel->config);
    mbedtls_x509_crt_free(&channel->authorities);
    mbedtls_x509_crt_free(&channel->chain);
    mbedtls_pk_free(&channel->key);
    sl_free(channel);
}

static sl_status fail_tls(int error) {
    switch (error) {
    case MBEDTLS_ERR_SSL_TIMEOUT:
        return sl_fail(SL_IO, "it did not answer in time");
    case 0:
    case MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY:
    case MBEDTLS_ERR_NET_RECV_FAILED:
        return sl_fail(SL_IO, "the connection was lost");
    case MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE:
        return sl_fail(SL_INVALID, "it refused TLS, as for an expired client certificate");
    default:
        return sl_fail(SL_IO, "TLS failed with mbedTLS error -%#x", (unsigned)-error);
    }
}

static const char *certificate_fault(uint32_t flags) {
    if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
        return "is not from the pinned CA";
    if (flags & MBEDTLS_X509_BADCERT_CN_MISMATCH)
        return "does not bear the pinned server name";
    if (flags & (MBEDTLS_X509_BADCERT_EXT_KEY_USAGE | MBEDTLS_X509_BADCERT_KEY_USAGE))
        return "is not one for a server";
    return "has a weak or unknown algorithm";
}

sl_status sl_etcd_connect(sl_etcd_channel *channel, const char *address, int64_t deadline_ms) {
    channel->deadline_ms = deadline_ms;
    channel->unread = (sl_reader){0};
    SL_TRY(sl_socket_connect(address, (uint32_t)wait_ms(channel), &channel->fd));
    sl_tls_hold_store(true);
    int error = mbedtls_ssl_session_reset(&channel->ssl);
    if (error == 0)
        error = mbedtls_ssl_handshake(&channel->ssl);
    sl_tls_hold_store(false);
    if (error == 0)
        return SL_OK;
    /* All ones means that the handshake ended before the certificate. */
    const uint32_t flags = mbedtls_ssl_get_verify_result(&channel->ssl);
    if (flags != 0 && flags != UINT32_MAX)
        return sl_fail(SL_INVALID, "its certificate %s", certificate_fault(flags));
    return fail_tls(error);
}

bool sl_etcd_connected(const sl_etcd_channel *channel) {
    return channel->fd >= 0;
}

void sl_etcd_disconnect(sl_etcd_channel *channel) {
    if (channel->fd >= 0)
        close(channel->fd);
    channel->fd = -1;
}

sl_status sl_etcd_send(sl_etcd_channel *channel, const void *data, size_t size) {
    for (size_t total = 0; total < size;) {
        const int done =
            mbedtls_ssl_write(&channel->ssl, (const uint8_t *)data + total, size - total);
        if (done <= 0)
            return fail_tls(done);
        total += (size_t)done;
    }
    return SL_OK;
}

sl_status sl_etcd_receive_some(sl_etcd_channel *channel, void *out, size_t size, size_t *done,
                               int64_t deadline_ms) {
    channel->deadline_ms = deadline_ms;
    const int result = mbedtls_ssl_read(&channel->ssl, out, size);
    if (result <= 0)
        return fail_tls(result);
    *done = (size_t)result;
    return SL_OK;
}
