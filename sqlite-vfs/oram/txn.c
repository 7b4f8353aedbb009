/* The ORAM's transactions. The caller's changes stay in a draft until their commit, so a rollback
 * drops them and keeps what its reads did to the tree. */
#include "sqlite-vfs/oram/internal.h"

#include <stdio.h>
#include <string.h>

#define KEPT_BUCKETS_MAX 512 /* open between transactions: the next commit has to write them */
#define FREE_BYTES 512       /* the smallest page: what lies there is in SQLite's first */
#define BLOCKS_PER_CHANGE 8  /* with more changes than that, a new tree is cheaper than paths */

/* Rule 3: whatever went wrong, the accesses so far will not be committed. */
static sl_status guard(sl_oram *oram, sl_status status) {
    if (status != SL_OK && oram->failure == SL_OK) {
        oram->exposed = true;
        oram->failure = status;
        (void)snprintf(oram->failure_message, sizeof oram->failure_message, "%s", sl_message());
    }
    return status;
}

static sl_status check_alive(const sl_oram *oram) {
    assert(oram->txn);
    if (oram->failure != SL_OK)
        sl_restore_message(oram->failure_message);
    return oram->failure;
}

/* Block 0 is written every time, so that a commit which changes the file looks like any other. */
static sl_status store_commit(sl_oram *oram, uint64_t *sequence) {
    SL_TRY(sl_evict(oram));
    assert(!oram->pool && oram->accesses == 0); /* rule 4: the statement has been padded */
    const uint8_t *changed = sl_sparse_find(&oram->draft.blocks, 0);
    if (changed)
        memcpy(oram->first_block, changed, SL_BLOCK_BYTES);
    SL_TRY(sl_first_block_save(oram));
    oram->header.size_bytes = oram->draft.size_bytes;
    oram->header.clean_epoch = 0;
    SL_TRY(sl_header_save(oram->txn, &oram->header));
    return sl_txn_commit(oram->txn, sequence);
}

static sl_status anchor(sl_oram *oram) {
    uint64_t sequence = 0;
    SL_TRY(guard(oram, store_commit(oram, &sequence)));
    oram->path_count = 0;
    const sl_status status = sl_store_await(oram->store, sequence);
    /* No transaction begins until the store knows the fate of this commit, so none is exposed by
     * it. */
    (void)guard(oram, status);
    oram->exposed = false;
    return status;
}

/* A block that the draft holds costs a dummy, or the count would tell that it was written. */
static sl_status fetch(void *context, uint64_t index, uint8_t *out) {
    sl_oram *oram = context;
    if (index == 0 && out)
        memcpy(out, oram->first_block, SL_BLOCK_BYTES);
    if (index == 0)
        return SL_OK;
    SL_TRY(sl_check_budget(oram, 1));
    return guard(oram, sl_access(oram, out ? (uint32_t)index : 0, out, NULL));
}

static sl_status prepare(sl_oram *oram) {
    const bool stale = oram->exposed || !oram->leaves;
    if (stale) {
        SL_TRY(guard(oram, sl_header_load(oram)));
        SL_TRY(guard(oram, sl_first_block_load(oram)));
    }
    if (!oram->leaves && !oram->exposed)
        oram->exposed = oram->header.clean_epoch != sl_store_epoch(oram->store) ||
                        memcmp(oram->header.clean_id, sl_store_id(oram->store), SL_ID_BYTES) != 0;
    sl_draft_reset(&oram->draft, oram->header.size_bytes);
    if (!oram->exposed)
        return stale ? guard(oram, sl_leaves_load(oram)) : SL_OK;
    sl_blocks_free(&oram->pool); /* the store has all that was in it */
    SL_TRY(guard(oram, sl_rebuild(oram)));
    return sl_earlier_commit_result(anchor(oram));
}

static void forget(sl_oram *oram) {
    sl_sparse_cut(&oram->copy, 0);
    oram->resident = false;
    oram->accesses = oram->path_count = oram->random_left = 0;
    oram->failure = SL_OK;
}

static void release(sl_oram *oram) {
    sl_txn *txn = oram->txn;
    assert(sl_oram_is_sound(oram));
    forget(oram);
    oram->txn = NULL;
    sl_txn_end(txn);
}

sl_status sl_oram_begin(sl_oram *oram, sl_patience patience, const sl_heap *heap,
                        sl_oram_terms *terms) {
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(oram->store, patience, &txn));
    assert(!oram->txn && !oram->changed);
    oram->txn = txn;
    oram->terms = terms;
    oram->cancelled = patience.cancelled;
    oram->draft = (sl_draft){.blocks.heap = heap, .fetch = fetch, .context = oram};
    const sl_status status = prepare(oram);
    assert(sl_oram_is_sound(oram));
    if (status != SL_OK)
        release(oram);
    return status;
}

sl_status sl_oram_recover(sl_oram *oram) {
    if (oram->failure == SL_OK)
        return SL_OK;
    SL_TRY(sl_store_ready(oram->store));
    sl_txn_discard(oram->txn);
    forget(oram);
    return prepare(oram);
}

uint64_t sl_oram_size(const sl_oram *oram) {
    return oram->draft.size_bytes;
}

sl_status sl_oram_read(sl_oram *oram, uint64_t offset, void *out, size_t size) {
    SL_TRY(check_alive(oram));
    if (offset >= FREE_BYTES && offset < SL_BLOCK_BYTES) /* a small page, like any other */
        SL_TRY(fetch(oram, 1, NULL));
    return sl_draft_read(&oram->draft, offset, out, size);
}

static sl_status begin_change(sl_oram *oram, uint64_t end) {
    oram->changed = true;
    SL_TRY(check_alive(oram));
    if (end > SL_CAPACITY_MAX * SL_BLOCK_BYTES)
        return sl_fail(SL_FULL, "the database has reached its largest size");
    return SL_OK;
}

sl_status sl_oram_write(sl_oram *oram, uint64_t offset, const void *data, size_t size) {
    sl_status status = begin_change(oram, offset + size);
    if (status == SL_OK)
        status = sl_draft_write(&oram->draft, offset, data, size);
    oram->change_failed |= status != SL_OK;
    return status;
}

sl_status sl_oram_truncate(sl_oram *oram, uint64_t size) {
    sl_status status = begin_change(oram, size);
    if (status == SL_OK)
        status = sl_draft_resize(&oram->draft, size);
    oram->change_failed |= status != SL_OK;
    return status;
}

bool sl_oram_has_changes(const sl_oram *oram) {
    return oram->changed;
}

bool sl_oram_discard(sl_oram *oram) {
    const bool changed = oram->changed;
    sl_draft_reset(&oram->draft, oram->header.size_bytes);
    oram->changed = oram->change_failed = false;
    return changed;
}

sl_status sl_oram_end_statement(sl_oram *oram) {
    assert(sl_oram_is_sound(oram));
    SL_TRY(check_alive(oram));
    return guard(oram, sl_pad(oram));
}

static sl_status write_changes(sl_oram *oram, uint64_t count) {
    const sl_sparse *blocks = &oram->draft.blocks;
    const uint32_t capacity = oram->header.capacity;
    const bool by_paths = sl_blocks_for(oram->draft.size_bytes) <= capacity &&
                          (oram->budget != 0 || count <= capacity / BLOCKS_PER_CHANGE);
    const uint64_t needed = oram->accesses + count;
    /* Or a new block would be taken for one that was cut off. */
    oram->header.size_bytes =
        SL_MAX(oram->header.size_bytes, by_paths ? oram->draft.size_bytes : 0);
    for (uint64_t index = 1; by_paths && !oram->resident && sl_sparse_next(blocks, &index); index++)
        SL_TRY(sl_access(oram, (uint32_t)index, NULL, sl_sparse_find(blocks, index)));
    SL_TRY(sl_pad(oram));
    if (needed > 0)
        oram->terms->accesses = needed;
    if (by_paths && !oram->resident)
        return SL_OK;
    SL_TRY(sl_evict(oram));
    return sl_rebuild(oram);
}

static sl_status commit_changes(sl_oram *oram) {
    SL_TRY(check_alive(oram));
    if (oram->change_failed)
        return sl_fail(SL_IO, "an earlier change of this transaction has failed");
    uint64_t count = 0;
    for (uint64_t index = 1; sl_sparse_next(&oram->draft.blocks, &index); index++)
        count++;
    oram->terms->due = true; /* so that a refused commit looks like any other */
    SL_TRY(sl_check_budget(oram, count));
    SL_TRY(guard(oram, write_changes(oram, count)));
    return anchor(oram);
}

sl_status sl_oram_commit(sl_oram *oram) {
    assert(sl_oram_is_sound(oram));
    const sl_status status = oram->changed ? commit_changes(oram) : SL_OK;
    (void)sl_oram_discard(oram);
    return status;
}

/* Otherwise the paths stay open, and share their buckets, the stash and a sync with later ones. A
 * crash loses their new leaves, but is followed by a shuffle in any case. */
static bool must_commit(const sl_oram *oram) {
    return sl_txn_has_changes(oram->txn) || oram->open_count >= KEPT_BUCKETS_MAX ||
           (oram->path_count > 0 && oram->budget != 0); /* so that it looks like a write */
}

sl_status sl_oram_end(sl_oram *oram) {
    (void)sl_oram_discard(oram);
    sl_status status = oram->failure == SL_OK ? guard(oram, sl_pad(oram)) : SL_OK;
    if (oram->failure == SL_OK && must_commit(oram))
        status = sl_earlier_commit_result(anchor(oram));
    release(oram);
    return status;
}
