/* One file of bytes in a store, kept as a Path ORAM, so that the host cannot tell which part of it
 * is read or written. docs/guide/oblivious.md says what the host still sees.
 *
 * Reading changes an ORAM, so every transaction has the writer's turn, and what its accesses did
 * outlasts a rollback. A transaction is a row of statements, and each of those a padded number of
 * accesses. */
#pragma once

#include "sqlite-vfs/store/store.h"

#define SL_ORAM_BUDGET_MAX (UINT32_C(1) << 24)

typedef struct sl_oram sl_oram;

/* Makes a new store an oblivious one. For sl_filling. */
SL_RESULT sl_oram_create(sl_txn *txn);

/* Leaves `out` NULL if the store is an ordinary one. Otherwise it takes half of the store's cache
 * for itself, so no other thread may be using the store yet. Without a clean close before it, it
 * shuffles. */
SL_RESULT sl_oram_open(sl_store *store, size_t cache_bytes, sl_oram **out);

/* Anchors a clean close, which spares the next open its shuffle. Accepts NULL. */
void sl_oram_close(sl_oram *oram);

/* Moves every block to a new secret place. */
SL_RESULT sl_oram_shuffle(sl_oram *oram, sl_patience patience);

/* The file's size in a snapshot of the store, which takes no transaction. */
SL_RESULT sl_oram_stored_size(const sl_snapshot *snapshot, uint64_t *size);

/* --- For the holder of the transaction --- */

/* The owner's side of a transaction, which it keeps alive until the end. */
typedef struct {
    uint32_t budget;    /* if not 0, the number of accesses of each statement that makes any */
    uint32_t allowance; /* if not 0, a statement fails past this number, and not past the budget */
    uint64_t accesses;  /* what the latest such statement needed, before its padding */
    bool due;           /* the next statement is padded to its budget even if it makes none */
} sl_oram_terms;

/* Changes wait on `heap` until the commit. It may be NULL if there will be none. */
SL_RESULT sl_oram_begin(sl_oram *oram, sl_patience patience, const sl_heap *heap,
                        sl_oram_terms *terms);

/* After a failure, begins anew without giving up the turn. Any changes must be discarded first. */
SL_RESULT sl_oram_recover(sl_oram *oram);

uint64_t sl_oram_size(const sl_oram *oram);

/* An access for each block, but none for a read that starts in the file's first 512 bytes. Bytes
 * past the end read as zeros. */
SL_RESULT sl_oram_read(sl_oram *oram, uint64_t offset, void *out, size_t size);

/* Once a change has failed, so does the commit. */
SL_RESULT sl_oram_write(sl_oram *oram, uint64_t offset, const void *data, size_t size);
SL_RESULT sl_oram_truncate(sl_oram *oram, uint64_t size);

bool sl_oram_has_changes(const sl_oram *oram);

/* Whether there were any changes. */
bool sl_oram_discard(sl_oram *oram);

/* Pads the statement's accesses. */
SL_RESULT sl_oram_end_statement(sl_oram *oram);

/* Makes an access for each changed block, ends the statement, and waits until all is anchored.
 * Keeps the turn, and leaves no changes. */
SL_RESULT sl_oram_commit(sl_oram *oram);

/* Discards any changes, and gives up the turn. What the accesses did to the ORAM is committed now
 * if there is a budget, and otherwise with a later transaction or at the close. */
SL_RESULT sl_oram_end(sl_oram *oram);
