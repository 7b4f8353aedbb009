/* One client's connection up to its session: TLS, who it is, and requests to cancel. */
#pragma once

#include "server/session/session.h"

/* How a connection makes its session known, so that it can be cancelled from another. */
typedef struct {
    void (*publish)(void *context, sl_session *session); /* NULL withdraws it */
    void (*cancel)(void *context, uint64_t cancel_key);
    void (*evict)(const uint8_t *key_hash);
    void *context;
} sl_session_registry;

/* Serves `fd` to the end, and leaves it open. */
void sl_connection_serve(int fd, sl_instance *instance, const sl_session_registry *registry);

/* Tells a client that there is no room for it. */
void sl_connection_turn_away(int fd);
