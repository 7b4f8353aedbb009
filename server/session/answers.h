/* A digest of what SQLite answers to one statement: rows in order, counts and errors.
 *
 * It is GMAC, under a key of the session's. No tag leaves the session either, so one nonce can
 * serve a statement and its replay. Every transaction that reads pays for it, and a hash without a
 * key takes several times as long. */
#pragma once

#include "server/engine/ambient.h"

#define SL_ANSWERS_BYTES 8192

typedef struct {
    sl_cipher cipher;
    bool has_counts;      /* the client is told all of them, and not only a statement's changes */
    uint64_t value_bytes; /* no client gets a longer value */
    size_t size;
    uint8_t pending[SL_ANSWERS_BYTES]; /* the tag of all before, and what has come since */
} sl_answers;

/* Keeps the first three fields, but for the nonce. */
void sl_answers_begin(sl_answers *answers, uint64_t nonce);

/* Adds the outcome of a step. Here and below, a failure leaves a mark. */
void sl_answers_add(sl_answers *answers, const sl_ambient *ambient, sqlite3_stmt *compiled,
                    int code);

void sl_answers_finish(sl_answers *answers, uint8_t digest[SL_TAG_BYTES]);
