/* Making, opening and closing an ORAM. */
#include "sqlite-vfs/oram/internal.h"

#include <stdlib.h>
#include <string.h>

/* With no clean close, the first transaction writes the tree. */
sl_status sl_oram_create(sl_txn *txn) {
    return sl_header_save(txn, &(sl_oram_header){.capacity = SL_CAPACITY_MIN});
}

static sl_status prepare_now(sl_oram *oram, sl_patience patience) {
    sl_oram_terms terms = {0};
    SL_TRY(sl_oram_begin(oram, patience, NULL, &terms));
    return sl_oram_end(oram);
}

sl_status sl_oram_open(sl_store *store, size_t cache_bytes, sl_oram **out) {
    *out = NULL;
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_snapshot(store, &snapshot));
    const bool oblivious = sl_snapshot_size(snapshot, SL_VOLUME_ORAM_MAP) > 0;
    sl_snapshot_release(snapshot);
    if (!oblivious)
        return SL_OK;
    SL_TRY(sl_store_resize_cache(store, cache_bytes / 2));
    sl_oram *oram = *out = calloc(1, sizeof *oram);
    if (!oram)
        return sl_fail_nomem();
    oram->store = store;
    oram->memory_blocks = cache_bytes / 2 / SL_BLOCK_BYTES;
    static const sl_heap heap = {sl_resize, sl_free};
    oram->copy.heap = &heap;
    /* A damaged database must still open, to be verified. Each transaction tries this again. */
    sl_ignore(prepare_now(oram, (sl_patience){0}));
    return SL_OK;
}

sl_status sl_oram_shuffle(sl_oram *oram, sl_patience patience) {
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(oram->store, patience, &txn));
    oram->exposed = true;
    sl_txn_end(txn);
    return prepare_now(oram, patience);
}

/* A clean close names the next opening alone, and so nothing need be written to take it back. */
static sl_status mark_clean(sl_oram *oram, sl_txn *txn) {
    uint64_t sequence = 0;
    oram->txn = txn;
    SL_TRY(sl_evict(oram));
    memcpy(oram->header.clean_id, sl_store_id(oram->store), SL_ID_BYTES);
    oram->header.clean_epoch = sl_store_epoch(oram->store) + 1;
    SL_TRY(sl_header_save(txn, &oram->header));
    SL_TRY(sl_txn_commit(txn, &sequence));
    return sl_store_await(oram->store, sequence);
}

void sl_oram_close(sl_oram *oram) {
    if (!oram)
        return;
    sl_txn *txn = NULL;
    if (oram->leaves && !oram->exposed &&
        sl_txn_begin(oram->store, (sl_patience){0}, &txn) == SL_OK) {
        sl_ignore(mark_clean(oram, txn)); /* without it the next open takes longer */
        sl_txn_end(txn);
    }
    sl_blocks_free(&oram->pool);
    sl_free(oram->leaves);
    sl_free(oram->open);
    sl_free(oram);
}
