/* What SQL can read beside the data: chance, the time, and the connection's counts of changes. A
 * statement that is run again must find them as they were, and SQLite has no way to set most. */
#pragma once

#include "common/crypto.h"

#include <sqlite3.h>

/* As changes(), total_changes() and last_insert_rowid() give them. */
typedef struct {
    sqlite3_int64 changes;
    sqlite3_int64 total_changes;
    sqlite3_int64 last_rowid;
} sl_counts;

/* The chance and the time of one statement. */
typedef struct {
    uint64_t number;   /* selects its random values; no other statement of the session has it */
    sqlite3_int64 now; /* 0 until it has asked */
} sl_occasion;

/* Of one connection. It starts zeroed. */
typedef struct {
    sqlite3 *db;
    uint8_t key[SL_KEY_BYTES];
    sl_occasion *occasion; /* of the statement that is running, or NULL for real chance and time */
    uint64_t draws;        /* that it has made */

    sqlite3_int64 total_offset; /* what SQLite has counted for statements that ran twice */
    bool overrides_changes;     /* until a statement has written, changes() is that of `set` */
    sl_counts set;
    sqlite3_stmt *running; /* meanwhile */
} sl_ambient;

/* Makes the VFS tell the time by the running statement's occasion. */
void sl_ambient_init(sqlite3_vfs *vfs);

/* Puts functions that go by `ambient` in place of SQLite's own. */
SL_MUST_USE bool sl_ambient_register(sl_ambient *ambient, sqlite3 *db);

/* Around each step of a statement that may be run again. Leaving takes NULL. */
void sl_ambient_enter(sl_ambient *ambient, sl_occasion *occasion);

sl_counts sl_ambient_counts(const sl_ambient *ambient);

/* SQLite's own count of changes takes over again at sl_ambient_release. Until then, call the second
 * before each step, and with NULL after it. */
void sl_ambient_set_counts(sl_ambient *ambient, sl_counts counts);
void sl_ambient_watch(sl_ambient *ambient, sqlite3_stmt *compiled);
void sl_ambient_release(sl_ambient *ambient);
