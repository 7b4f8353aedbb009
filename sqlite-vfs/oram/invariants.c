/* The rules of internal.h, as test builds check them. A release has none of this code.
 *
 * A restored backup can put any content into the stored tree, so nothing is asserted about that. */
#include "sqlite-vfs/oram/internal.h"

#ifndef NDEBUG

bool sl_blocks_lie_under(const sl_oram *oram, const sl_block *list, uint32_t first, uint32_t span) {
    for (const sl_block *block = list; block; block = block->next) { /* rule 1 */
        assert(block->index != 0 && block->index < oram->header.capacity);
        assert(oram->leaves[block->index] - first < span);
    }
    return true;
}

/* Buckets are opened along whole paths, so only the children of an open one can be open. */
static size_t count_open(const sl_oram *oram, uint32_t first, uint32_t span) {
    if (span == 0 || !oram->open[sl_bucket_above(first, span)])
        return 0;
    return 1 + count_open(oram, first, span / 2) + count_open(oram, first + span / 2, span / 2);
}

bool sl_oram_is_sound(const sl_oram *oram) {
    assert(oram->txn);
    if (oram->failure != SL_OK) /* the next transaction trusts nothing that this one left */
        return true;
    assert(!oram->exposed); /* rule 3 */
    assert(oram->header.size_bytes <= oram->header.capacity * SL_BLOCK_BYTES);
    assert(oram->open_count == count_open(oram, 0, sl_leaf_count(oram)));
    assert(oram->open_count > 0 || !oram->pool);
    assert(oram->open_count == 0 || !oram->resident);
    assert(oram->changed || !oram->change_failed);
    return sl_blocks_lie_under(oram, oram->pool, 0, sl_leaf_count(oram));
}

#endif
