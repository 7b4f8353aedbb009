/* The server's end of one TLS connection. */
#pragma once

#include "attestation/certificate.h"
#include "attestation/charter.h"

typedef struct sl_tls sl_tls;

/* Call once, before there are threads. */
SL_RESULT sl_tls_init(void);

/* Waits for a byte on `fd`, leaves it there, and says whether it starts a handshake. A start-up
 * message that began with that byte would be far too long. */
bool sl_tls_is_next(int fd);

/* Runs the handshake on `fd`, which stays the caller's. Destroy `out` after a failure too. */
SL_RESULT sl_tls_accept(int fd, const sl_certificate *certificate, sl_tls **out);
void sl_tls_destroy(sl_tls *tls);

/* Whether the client asked for "postgresql" by ALPN. Asking only for others fails the handshake. */
bool sl_tls_named_protocol(const sl_tls *tls);

/* The hash of the key that the client proved it holds. False if it sent no certificate. */
bool sl_tls_client_key(const sl_tls *tls, uint8_t hash[SL_KEY_HASH_BYTES]);

/* Whether anything has arrived within that time, be it the connection's end. */
bool sl_tls_await_input(const sl_tls *tls, int timeout_ms);

SL_RESULT sl_tls_receive(sl_tls *tls, void *out, size_t size);
SL_RESULT sl_tls_send(sl_tls *tls, const void *data, size_t size);
