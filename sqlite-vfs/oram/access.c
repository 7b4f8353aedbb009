/* Accesses, and their padding. A read, a write and a dummy each read one random path.
 *
 * Paths are written back together, so that the buckets which they share are written once. That
 * leaves no more in the stash than writing each at once would. */
#include "sqlite-vfs/oram/internal.h"

#include <inttypes.h>
#include <string.h>

/* A linear pass costs about as much as a path for every so many blocks of capacity. */
#define BLOCKS_PER_PATH 32
#define SMALL_BUDGET 256      /* it takes paths all the same, since after a pass a write shows */
#define OPEN_BUCKETS_MAX 4096 /* each access searches the pool */

static uint32_t random_leaf(sl_oram *oram) {
    if (oram->random_left == 0) {
        sl_random(oram->random, sizeof oram->random);
        oram->random_left = SL_COUNT(oram->random);
    }
    return oram->random[--oram->random_left] % sl_leaf_count(oram);
}

sl_status sl_evict(sl_oram *oram) {
    return oram->open_count > 0 ? sl_tree_write(oram, (sl_supply){0}) : SL_OK;
}

static sl_status open_path(sl_oram *oram, uint32_t leaf) {
    if (oram->open_count >= SL_MIN(oram->memory_blocks / SL_BUCKET_SLOTS, OPEN_BUCKETS_MAX))
        SL_TRY(sl_evict(oram));
    for (uint32_t i = 0; oram->open_count == 0 && i < oram->header.stash_buckets; i++)
        SL_TRY(sl_bucket_read(oram, sl_tree_buckets(oram) + i, &oram->pool));
    for (uint32_t span = sl_leaf_count(oram); span > 0; span /= 2) {
        const uint32_t bucket = sl_bucket_above(leaf - leaf % span, span);
        if (oram->open[bucket])
            continue;
        SL_TRY(sl_bucket_read(oram, bucket, &oram->pool));
        oram->open[bucket] = true;
        oram->open_count++;
    }
    oram->path_count++;
    return SL_OK;
}

static sl_status access_path(sl_oram *oram, uint32_t index, uint8_t *out,
                             const uint8_t *replacement) {
    const uint32_t fresh = random_leaf(oram);
    SL_TRY(open_path(oram, index == 0 ? fresh : oram->leaves[index]));
    if (index == 0)
        return SL_OK;
    oram->leaves[index] = fresh;
    sl_block *block = oram->pool;
    while (block && block->index != index)
        block = block->next;
    if (out && !block)
        return sl_fail(SL_TAMPER, "the oblivious tree lacks a block");
    if (out)
        memcpy(out, block->own, SL_BLOCK_BYTES);
    if (replacement && !block)
        SL_TRY(sl_block_add(&oram->pool, index, NULL));
    if (replacement)
        memcpy((block ? block : oram->pool)->own, replacement, SL_BLOCK_BYTES);
    return SL_OK;
}

/* How much a statement will need is not known beforehand, so without a budget the pass comes once
 * paths have cost as much. That is at a power of two, or between statements. */
static bool is_pass_due(const sl_oram *oram) {
    const uint32_t paths =
        SL_MAX(oram->header.capacity / BLOCKS_PER_PATH, oram->budget ? SMALL_BUDGET : 0U);
    return sl_fits_memory(oram) && !oram->resident &&
           (oram->budget > paths ||
            (oram->accesses == 0 ? oram->path_count : oram->accesses) >= paths);
}

sl_status sl_check_budget(sl_oram *oram, uint64_t more_accesses) {
    if (oram->accesses == 0)
        oram->budget = oram->terms->budget;
    const uint32_t most = oram->terms->allowance ? oram->terms->allowance : oram->budget;
    if (most == 0 || oram->accesses + more_accesses <= most)
        return SL_OK;
    return sl_fail(SL_OVER_BUDGET,
                   "the statement needs more than its budget of %" PRIu32 " accesses", most);
}

sl_status sl_access(sl_oram *oram, uint32_t index, uint8_t *out, const uint8_t *replacement) {
    assert(!oram->exposed && index < oram->header.capacity); /* rule 3 */
    assert(oram->budget == 0 || oram->accesses < oram->budget || oram->terms->allowance);
    if (is_pass_due(oram)) {
        SL_TRY(sl_evict(oram));
        SL_TRY(sl_linear_pass(oram));
    }
    oram->accesses++;
    if (!oram->resident)
        return access_path(oram, index, out, replacement);
    const uint8_t *content = sl_sparse_find(&oram->copy, index);
    if (out && !content)
        return sl_fail(SL_TAMPER, "the oblivious tree lacks a block");
    if (out)
        memcpy(out, content, SL_BLOCK_BYTES);
    return SL_OK;
}

/* A budget can be an hour's work. The host can cancel too, so a smaller count must stay hidden. */
static bool may_stop_padding(const sl_oram *oram) {
    return oram->accesses >= oram->header.capacity && oram->cancelled && *oram->cancelled;
}

sl_status sl_pad(sl_oram *oram) {
    const bool due = oram->terms->due && oram->terms->budget != 0;
    oram->terms->due = false;
    if (oram->accesses == 0 && !due)
        return SL_OK;
    SL_TRY(sl_check_budget(oram, 0));
    oram->terms->accesses = oram->accesses;
    uint64_t padded = oram->budget ? oram->budget : 1;
    while (padded < oram->accesses)
        padded *= 2;
    while (oram->accesses < padded && !oram->resident && !may_stop_padding(oram))
        SL_TRY(sl_access(oram, 0, NULL, NULL));
    oram->accesses = 0;
    return SL_OK;
}
