/* The limits, their settings, and the error that goes with each: see docs/reference/limits.md.
 *
 * They bear on availability only, which the host controls anyway, so the host may set them. None
 * may change an answer: see mark.h. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What gramine.manifest.template leaves room for. A stack has no guard page in an enclave. The
 * limit `stack_size` is checked at each allocation, and SQLite needs up to four times as much to
 * walk a tree that it has built within that limit. A stack has twice that again. */
#define SL_SEATS_MAX 344
#define SL_STACK_BYTES ((size_t)4 << 20)
#define SL_ENCLAVE_HEAP_BYTES (UINT64_C(1) << 30)

#define SL_SPARE_SEATS 4 /* for owners, when every connection is taken */
#define SL_MESSAGE_MAX_BYTES (UINT32_C(1) << 30)
#define SL_VALUE_MAX_BYTES 1000000000 /* SQLite's own limit, which keeps its own words */

typedef enum {
    SL_LIMIT_NONE,
    SL_LIMIT_CONNECTIONS,
    SL_LIMIT_USER_CONNECTIONS,
    SL_LIMIT_HANDSHAKES,
    SL_LIMIT_MESSAGE_SIZE,
    SL_LIMIT_VALUE_SIZE,
    SL_LIMIT_CALL_RESULT_SIZE,
    SL_LIMIT_PREPARED_STATEMENTS,
    SL_LIMIT_PORTALS,
    SL_LIMIT_SESSION_MEMORY,
    SL_LIMIT_USER_MEMORY,
    SL_LIMIT_MEMORY,
    SL_LIMIT_STACK_SIZE,
    SL_LIMIT_TEMP_SPACE,
    SL_LIMIT_PINNED_SPACE,
    SL_LIMIT_HANDSHAKE_TIME,
    SL_LIMIT_STATEMENT_TIME,
    SL_LIMIT_IDLE_TRANSACTION_TIME,
    SL_LIMIT_TURN_TIME,
    SL_LIMIT_IDLE_TURN_TIME,

    /* Refusals that have no setting. */
    SL_LIMIT_UNKNOWN_CLIENT,
    SL_LIMIT_SHUTDOWN,
    SL_REFUSALS,

    /* Settings that refuse nothing. */
    SL_LIMIT_CACHE_SIZE = SL_REFUSALS,
    SL_LIMIT_REPORT_TIME,
    SL_LIMITS,
} sl_limit;

/* Takes "name=value,...", or NULL. Call it before there are threads. */
SL_RESULT sl_limits_configure(const char *settings, bool in_enclave);

/* A count, bytes or milliseconds. Some defaults spare owners; a setting binds everybody. */
uint64_t sl_limit_for(sl_limit limit, bool owner);

static inline uint64_t sl_limit_value(sl_limit limit) {
    return sl_limit_for(limit, false);
}

const char *sl_limit_name(sl_limit limit);

typedef struct {
    const char *sqlstate;
    char message[200];
} sl_refusal;

/* Counts the refusal, and words it. */
sl_refusal sl_limit_refuse(sl_limit limit, bool owner);
uint64_t sl_limit_refusals(sl_limit limit);
