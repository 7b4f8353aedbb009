/* The record of a transaction that does not have the writer's turn: each statement that SQLite has
 * run for it, with a digest of the answers. docs/internals/sessions.md explains the design.
 *
 * 1. All that a client is told in a transaction follows from the schema and from SQLite's answers.
 *    So if both are the same on the head, the transaction may as well have run there.
 * 2. Every step on the session's own handle passes sl_step, which records it or ends the record.
 *    Only what reads nothing but the schema is stepped without.
 * 3. The VFS lets nothing be written without the turn, and gives no turn on an outdated snapshot.
 *    Only replay.c moves a transaction to another snapshot. */
#pragma once

#include "common/bytes.h"
#include "server/session/answers.h"

#define SL_RECORD_MAX_BYTES ((size_t)1 << 20)
#define SL_RECORD_MAX_WORK 10000000 /* in instructions of SQLite's virtual machine */
#define SL_REPLAY_KEPT 32

/* In the record each is followed by its SQL, with a NUL, and by its parameters. */
typedef struct {
    sl_occasion occasion;
    uint64_t steps;
    uint8_t digest[SL_TAG_BYTES]; /* of the answers to those steps */
    size_t parameter_bytes;
    bool of_procedure; /* whose text must not stay on the handle */
} sl_recorded;

typedef struct {
    bool on;
    bool spoilt; /* something has happened that a replay could not repeat */
    sl_writer entries;
    uint64_t work;
    sl_counts counts;         /* as the transaction began */
    bool defers_keys;         /* likewise */
    uint64_t catalog_version; /* of the first procedure that it called, or 0 */
    bool has_savepoint;
    bool has_new_rows; /* whose rowids may differ in a replay */
    bool inserted;     /* the latest step has made one */

    /* The last entry, which is written into `entries` only when it is closed. */
    sl_recorded latest;
    size_t latest_offset;
    sqlite3_stmt *latest_compiled; /* while it stands on a row; it may have been freed since */
} sl_record;

/* What outlasts a record. */
typedef struct {
    uint8_t key[SL_KEY_BYTES];
    sl_answers answers; /* of the last entry, or of the one that is being replayed */
    uint64_t occasions;
    sqlite3_stmt *kept[SL_REPLAY_KEPT]; /* compiled for earlier replays */
    unsigned next_kept;
} sl_recorder;
