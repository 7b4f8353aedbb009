/* Reading all of the tree, and writing a new one, in an order that only the capacity decides.
 *
 * Reading each block by its path would tell the host whose the old leaves were. So the buckets are
 * read from left to right. If their blocks do not fit in memory, they queue by the subtree of their
 * new leaf, and the queues take turns to write one scratch bucket, full or not. Queues are served
 * twice as fast as they fill, and so stay short; a long one costs memory, and shows in no other
 * way. Then each subtree reads its own scratch buckets, and is written. */
#include "sqlite-vfs/oram/internal.h"

#include <stdlib.h>
#include <string.h>

#define READ_PER_SCRATCH 2 /* buckets; at most a quarter of the tree's slots are in use */

typedef struct {
    sl_oram *oram;
    uint32_t queue_count;
    sl_block **queues;
    uint32_t scratch_first; /* past the old tree and the new, and their stashes */
    uint32_t scratch_count;
} shuffle;

static uint32_t stored_buckets(const sl_oram *oram) {
    return sl_tree_buckets(oram) + oram->header.stash_buckets;
}

sl_status sl_linear_pass(sl_oram *oram) {
    assert(!oram->pool && !oram->resident);
    for (uint32_t bucket = 0; bucket < stored_buckets(oram); bucket++) {
        SL_TRY(sl_bucket_read(oram, bucket, &oram->pool));
        while (oram->pool) {
            uint8_t *content = NULL;
            SL_TRY(sl_sparse_make(&oram->copy, oram->pool->index, &content));
            memcpy(content, oram->pool->own, SL_BLOCK_BYTES);
            sl_free(sl_block_pop(&oram->pool));
        }
    }
    oram->resident = true;
    return SL_OK;
}

static uint32_t queue_span(const shuffle *work) {
    return sl_leaf_count(work->oram) / work->queue_count;
}

/* Empties the pool. The old version of a block that the draft has changed or cut off ends here. */
static void enqueue(const shuffle *work, bool old) {
    sl_oram *oram = work->oram;
    while (oram->pool) {
        sl_block *block = sl_block_pop(&oram->pool);
        if (block->index == 0 || block->index >= sl_blocks_for(oram->draft.size_bytes) ||
            (old && sl_sparse_find(&oram->draft.blocks, block->index)))
            sl_free(block);
        else
            sl_block_push(&work->queues[oram->leaves[block->index] / queue_span(work)], block);
    }
}

static sl_status enqueue_borrowed(const shuffle *work, const sl_sparse *blocks, bool old) {
    for (uint64_t index = 0; sl_sparse_next(blocks, &index); index++)
        SL_TRY(sl_block_add(&work->oram->pool, (uint32_t)index, sl_sparse_find(blocks, index)));
    enqueue(work, old);
    return SL_OK;
}

static sl_status scatter(shuffle *work, uint32_t old_buckets) {
    for (uint32_t bucket = 0; bucket < old_buckets; bucket++) {
        SL_TRY(sl_bucket_read(work->oram, bucket, &work->oram->pool));
        enqueue(work, true);
        if (bucket % READ_PER_SCRATCH != 0)
            continue;
        const uint32_t number = work->scratch_count++;
        SL_TRY(sl_bucket_write(work->oram, work->scratch_first + number,
                               &work->queues[number % work->queue_count]));
    }
    return SL_OK;
}

static sl_status gather(void *context, uint32_t first_leaf, sl_block **list) {
    const shuffle *work = context;
    const uint32_t queue = first_leaf / queue_span(work);
    while (work->queues[queue])
        sl_block_push(list, sl_block_pop(&work->queues[queue]));
    for (uint32_t number = queue; number < work->scratch_count; number += work->queue_count)
        SL_TRY(sl_bucket_read(work->oram, work->scratch_first + number, list));
    return SL_OK;
}

static sl_status move_all(shuffle *work) {
    sl_oram *oram = work->oram;
    const uint32_t old_buckets = stored_buckets(oram);
    while (oram->header.capacity < sl_blocks_for(oram->draft.size_bytes))
        oram->header.capacity *= 2;
    work->scratch_first = 2 * oram->header.capacity;
    SL_TRY(sl_leaves_draw(oram));
    SL_TRY(oram->resident ? enqueue_borrowed(work, &oram->copy, true) : scatter(work, old_buckets));
    SL_TRY(enqueue_borrowed(work, &oram->draft.blocks, false));

    memset(oram->open, true, oram->header.capacity * sizeof *oram->open);
    return sl_tree_write(oram, (sl_supply){queue_span(work), gather, work});
}

sl_status sl_rebuild(sl_oram *oram) {
    assert(!oram->pool && (oram->open_count == 0 || oram->exposed));
    if (sl_fits_memory(oram) && !oram->resident)
        SL_TRY(sl_linear_pass(oram));
    shuffle work = {.oram = oram, .queue_count = 1};
    /* A subtree's share of the old blocks then takes about half of the memory. */
    while (!oram->resident && work.queue_count < sl_leaf_count(oram) &&
           oram->header.capacity / work.queue_count > oram->memory_blocks / 2)
        work.queue_count *= 2;
    work.queues = (sl_block **)calloc(work.queue_count, sizeof(sl_block *));
    if (!work.queues)
        return sl_fail_nomem();
    const sl_status status = move_all(&work);
    for (uint32_t i = 0; i < work.queue_count; i++)
        sl_blocks_free(&work.queues[i]);
    sl_free((void *)work.queues);
    sl_blocks_free(&oram->pool); /* after a failure, since they may be borrowed */
    sl_sparse_cut(&oram->copy, 0);
    oram->resident = false;
    return status;
}
