/* Putting blocks back into the tree. */
#include "sqlite-vfs/oram/internal.h"

#include <stdlib.h>

sl_status sl_block_add(sl_block **list, uint32_t index, const uint8_t *borrowed) {
    sl_block *block = malloc(sizeof *block + (borrowed ? 0 : SL_BLOCK_BYTES));
    if (!block)
        return sl_fail_nomem();
    block->index = index;
    block->content = borrowed ? borrowed : block->own;
    sl_block_push(list, block);
    return SL_OK;
}

void sl_blocks_free(sl_block **list) {
    while (*list)
        sl_free(sl_block_pop(list));
}

sl_status sl_leaves_draw(sl_oram *oram) {
    const size_t capacity = oram->header.capacity;
    sl_free(oram->leaves);
    sl_free(oram->open);
    oram->leaves = malloc(capacity * sizeof *oram->leaves);
    oram->open = calloc(capacity, sizeof *oram->open);
    oram->open_count = 0;
    if (!oram->leaves || !oram->open)
        return sl_fail_nomem();
    sl_random_bulk(oram->leaves, capacity * sizeof *oram->leaves);
    for (size_t i = 0; i < capacity; i++)
        oram->leaves[i] %= sl_leaf_count(oram);
    return SL_OK;
}

/* `list` has blocks whose leaves are among these. Those that find no room stay in it. */
static sl_status write_subtree(sl_oram *oram, const sl_supply *supply, uint32_t first,
                               uint32_t span, sl_block **list) {
    const uint32_t bucket = sl_bucket_above(first, span);
    if (!oram->open[bucket])
        return SL_OK;
    oram->open[bucket] = false;
    if (span == supply->span)
        SL_TRY(supply->more(supply->context, first, list));
    assert(sl_blocks_lie_under(oram, *list, first, span));
    if (span == 1)
        return sl_bucket_write(oram, bucket, list);

    const uint32_t half = span / 2;
    sl_block *sides[2] = {NULL, NULL};
    while (*list) {
        sl_block *block = sl_block_pop(list);
        sl_block_push(&sides[oram->leaves[block->index] >= first + half], block);
    }
    sl_status status = SL_OK;
    for (uint32_t side = 0; side < 2; side++) {
        if (status == SL_OK)
            status = write_subtree(oram, supply, first + side * half, half, &sides[side]);
        while (sides[side])
            sl_block_push(list, sl_block_pop(&sides[side]));
    }
    SL_TRY(status);
    return sl_bucket_write(oram, bucket, list);
}

sl_status sl_tree_write(sl_oram *oram, sl_supply supply) {
    oram->open_count = 0;
    SL_TRY(write_subtree(oram, &supply, 0, sl_leaf_count(oram), &oram->pool));
    return sl_stash_write(oram, &oram->pool);
}
