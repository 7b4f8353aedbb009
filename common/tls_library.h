/* What the enclave's TLS server and its client for etcd have in common. */
#pragma once

#include <mbedtls/ssl.h>
#include <mbedtls/version.h>
#include <stdbool.h>

#if defined(MBEDTLS_USE_PSA_CRYPTO) && !defined(MBEDTLS_THREADING_C)
#error "This mbedTLS uses global state for every record, and has no locks for it"
#endif
/* TLS 1.3 keeps each handshake's keys in one global store, which cannot grow before 3.6.1. */
#if defined(MBEDTLS_SSL_PROTO_TLS1_3) && defined(MBEDTLS_PSA_KEY_STORE_DYNAMIC)
#define SL_WITH_TLS13
#endif

/* Some builds of mbedTLS have no lock for that store, and this is ours. Hold it while a context
 * shakes hands, is reset or is freed, but never while waiting for the peer. Returns whether this
 * thread held it before. */
bool sl_tls_hold_store(bool hold);

static inline void sl_tls_choose_versions(mbedtls_ssl_config *config) {
#if MBEDTLS_VERSION_MAJOR < 3
    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
#elif defined(SL_WITH_TLS13)
    mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_3);
#else
    mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
}
