/* A session's column ciphers, and the tables that its client has pinned.
 * docs/internals/columns.md explains the design, which rests on three rules:
 *
 * 1. Only two kinds of virtual table use a cipher: a shadow, which shows a pinned table unsealed,
 *    and the converter. Both are temporary, so nothing that an owner defines can name them.
 * 2. A write is SQLite's own statement on the stored table, rewritten so that it gets sealed
 * values. What is sealed is decided by the pin, never by the schema.
 * 3. Each use of a cipher first sees that its table is still as it was pinned. */
#pragma once

#include "server/access/authorizer.h"
#include "server/keyed/converter.h"
#include "server/keyed/shapes.h"

#define SL_SHADOW_MODULE "sealite_keyed"

/* How a rewritten statement spells an IN of its own, which is never about a shadow's column. */
#define SL_OWN_IN "IN/**/"

typedef struct {
    const char *name;
    const uint8_t *digest; /* of its text in the schema */
    sl_table stored;       /* empty if it has no shadow; a keyed column's `number` is its key's */
    int checked;           /* how often `watch` had been compiled when it last matched, or 0 */
} sl_pin;

typedef struct {
    sl_pin *pin;
    const char *column;
    sl_column_cipher cipher;
} sl_column_key;

typedef struct sl_keyring {
    sl_writer given; /* as the client sent it; names and digests point into it */
    sl_pin *pins;
    size_t pin_count;
    sl_column_key *keys; /* numbered from 1 */
    size_t key_count;

    sl_access *access;     /* of the connection that has the shadows */
    sqlite3_stmt *watch;   /* which SQLite compiles again whenever the schema has changed */
    uint64_t watched_step; /* the schema cannot change within one step of a statement */
    bool has_compiled;     /* since `watch` last looked */
    bool has_made_row_in;  /* a view may compare a row with a query */
    sl_converter converter;
    sl_shapes shapes;
} sl_keyring;

/* keyring.c: takes the start-up option. Free `out` in any case, which wipes it. */
SL_RESULT sl_keyring_parse(sl_token hex, sl_keyring **out);
void sl_keyring_free(sl_keyring *keyring);

/* Makes the shadows. Detach before the connection is closed. All of these accept NULL. */
SL_RESULT sl_keyring_attach(sl_keyring *keyring, sl_access *access);
void sl_keyring_detach(sl_keyring *keyring);

/* Around a statement that may read a shadow. SQLite does not know that this reads `main`, and
 * would replace an outdated schema in the middle of it. */
SL_RESULT sl_keyring_hold(sl_keyring *keyring);
void sl_keyring_let_go(sl_keyring *keyring);

/* NULL if no table of that name is pinned. */
sl_pin *sl_keyring_pin(const sl_keyring *keyring, sl_token name);

/* NULL if the column is not keyed. */
const sl_column_cipher *sl_keyring_cipher(const sl_keyring *keyring, const sl_column *column);

/* Rule 3, on the snapshot of the running statement. */
SL_RESULT sl_keyring_check(sl_keyring *keyring, sl_pin *pin);

/* An imported database has keyed columns, but does not list their class. This lists it. */
SL_RESULT sl_keyring_adopt(const sl_keyring *keyring, sl_store *store, sl_patience patience);

/* shadow.c */
SL_RESULT sl_shadows_register(sl_keyring *keyring);

/* Creates the shadows, or drops them for a while. It accepts NULL. */
SL_RESULT sl_shadows_show(sl_keyring *keyring, bool shown);

/* objections.c: as sl_access has it. */
const char *sl_keyring_object(sl_access *access, int action, const char *first, const char *second,
                              const char *database, const char *inner);

/* Refuses the client's SQL for what the authorizer would not be asked, or could not explain. */
SL_RESULT sl_keyring_screen(sl_keyring *keyring, const char *sql);

/* If a pragma, ANALYZE or REINDEX would act on a shadow, `out` gets that for the stored table. */
SL_RESULT sl_keyring_redirect_pragma(const sl_keyring *keyring, const char *sql, char **out);

/* rewrite.c: both leave `out` NULL unless the statement writes a pinned table. The first gives it
 * as it would be on the stored table, for SQLite to find its faults; that must never run. The
 * second gives what is to run. */
SL_RESULT sl_keyring_redirect(const sl_keyring *keyring, const char *sql, char **out);
SL_RESULT sl_keyring_rewrite(const sl_keyring *keyring, const char *sql, char **out);

/* shadow.c: whether the statement has `IN (SELECT` or the like; if `after_row`, after a `)`. */
bool sl_has_query_after_in(const char *sql, bool after_row);
