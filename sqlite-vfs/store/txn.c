/* The writer's changes, up to the commit. They move from dirty blocks in memory, to sealed blocks
 * listed in the delta, to page maps of the transaction's own. Each stage has a fixed size, so
 * memory does not grow with the transaction. */
#include "sqlite-vfs/store/internal.h"

#include <stdlib.h>
#include <string.h>

#define CLUSTER_BLOCKS 4

void sl_txn_rebase(sl_txn *txn, sl_snapshot *base) {
    sl_delta *previous = txn->view.delta;
    txn->base = base;
    txn->view = base->view;
    sl_delta_share(txn->view.delta);
    sl_delta_release(previous);
    txn->changed = 0;
    txn->checkpoint = false;
    txn->failure = SL_OK;
    txn->dirty_count = 0;
    txn->store->blocks.birth = base->tip.sequence + 1;
    txn->store->blocks.run_count = 0;
    txn->store->blocks.expected = 0;
    txn->store->blocks.vacant.count = 0;
    txn->store->blocks.keys_left = 0; /* as a flush does, which a failed commit may not reach */
}

sl_status sl_txn_begin(sl_store *store, sl_patience patience, sl_txn **out) {
    SL_TRY(sl_store_ready(store)); /* also before the queue, so that an outage is waited out once */
    SL_TRY(sl_turn_take(&store->turn, patience));
    const sl_status status = patience.cancelled && *patience.cancelled
                                 ? sl_fail(SL_BUSY, "the request was cancelled")
                                 : sl_store_ready(store);
    if (status == SL_OK)
        *out = &store->txn;
    else
        sl_turn_give(&store->turn);
    return status;
}

bool sl_txn_has_changes(const sl_txn *txn) {
    return txn->changed != 0 || txn->checkpoint || txn->failure != SL_OK;
}

void sl_txn_discard(sl_txn *txn) {
    sl_blocks *blocks = &txn->store->blocks;
    const bool disk_full = txn->failure == SL_FULL;
    sl_delta_rewind(txn->base->view.delta, txn->base->view.delta_count);
    sl_space_abort(blocks->space);
    sl_txn_rebase(txn, txn->base);
    if (disk_full)
        sl_ignore(sl_blocks_trim(blocks, 0)); /* a courtesy to whatever shares the disk */
}

void sl_txn_end(sl_txn *txn) {
    assert(sl_txn_is_sound(txn));
    if (sl_txn_has_changes(txn))
        sl_txn_discard(txn);
    sl_turn_give(&txn->store->turn);
}

static sl_status merge_sorted(sl_txn *txn, const sl_change *changes, size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        const unsigned volume = sl_block_id_volume(changes[first].block_id);
        while (end < count && sl_block_id_volume(changes[end].block_id) == volume)
            end++;
        SL_TRY(sl_tree_merge(&txn->store->blocks, &txn->view.volumes[volume].tree, changes + first,
                             end - first));
    }
    sl_delta *empty = NULL;
    SL_TRY(sl_delta_create(sl_delta_capacity(txn->store), &empty));
    sl_delta_release(txn->view.delta);
    txn->view.delta = empty;
    txn->view.delta_count = 0;
    return SL_OK;
}

/* Moves the delta into the page maps. Only a root can name those. */
sl_status sl_txn_merge(sl_txn *txn) {
    txn->checkpoint = true;
    if (txn->view.delta_count == 0)
        return SL_OK;
    sl_change *changes = NULL;
    size_t count = 0;
    SL_TRY(sl_delta_sorted(txn->view.delta, &changes, &count));
    const sl_status status = merge_sorted(txn, changes, count);
    sl_free(changes);
    return status;
}

sl_status sl_txn_record(sl_txn *txn, const sl_change *change) {
    if (txn->view.delta_count == sl_delta_capacity(txn->store))
        SL_TRY(sl_txn_merge(txn));
    sl_delta_append(txn->view.delta, change);
    txn->view.delta_count++;
    return SL_OK;
}

/* Replaces a block, or removes it if `block` is NULL. */
static sl_status replace(sl_txn *txn, uint64_t block_id, const uint8_t *block) {
    sl_blocks *blocks = &txn->store->blocks;
    sl_ref old;
    SL_TRY(sl_view_find(txn->store, &txn->view, block_id, &old));
    if (!block && old.address == 0)
        return SL_OK;
    sl_change change = {.block_id = block_id, .old_address = old.address};
    if (block)
        SL_TRY(sl_blocks_write(blocks, block, &change.ref));
    SL_TRY(sl_space_drop(blocks->space, &old));
    return sl_txn_record(txn, &change);
}

static bool begins_cluster(const sl_txn *txn, size_t at) {
    const uint64_t *ids = txn->dirty_ids + at;
    return at + CLUSTER_BLOCKS <= txn->dirty_count && ids[0] % CLUSTER_BLOCKS == 0 &&
           ids[CLUSTER_BLOCKS - 1] == ids[0] + CLUSTER_BLOCKS - 1;
}

/* A sync pays for each stretch of the file that it writes. A checkpoint fills the lowest holes all
 * the same, which compaction relies on. */
static void keep_together(sl_txn *txn, size_t count) {
    txn->store->blocks.expected = txn->checkpoint ? 0 : count;
}

/* Neighbours that are written together tend to be replaced together, as the ORAM's buckets are.
 * Kept apart from the rest, they leave a hole that fits the next such cluster. */
sl_status sl_txn_flush(sl_txn *txn) {
    size_t rest[SL_DIRTY_MAX_BLOCKS];
    size_t rest_count = 0;
    for (size_t at = 0; at < txn->dirty_count;) {
        if (!begins_cluster(txn, at)) {
            rest[rest_count++] = at++;
            continue;
        }
        keep_together(txn, CLUSTER_BLOCKS);
        for (const size_t end = at + CLUSTER_BLOCKS; at < end; at++)
            SL_TRY(replace(txn, txn->dirty_ids[at], txn->dirty[at]));
    }
    keep_together(txn, rest_count);
    for (size_t i = 0; i < rest_count; i++)
        SL_TRY(replace(txn, txn->dirty_ids[rest[i]], txn->dirty[rest[i]]));
    txn->dirty_count = 0;
    return sl_blocks_flush(&txn->store->blocks);
}

static uint8_t *find_dirty(sl_txn *txn, uint64_t block_id) {
    for (size_t i = txn->dirty_count; i-- > 0;)
        if (txn->dirty_ids[i] == block_id)
            return txn->dirty[i];
    return NULL;
}

/* The dirty copy of a block. Without `keep_content` the caller overwrites all of it. */
sl_status sl_txn_edit(sl_txn *txn, uint64_t block_id, bool keep_content, uint8_t **block) {
    *block = find_dirty(txn, block_id);
    if (*block)
        return SL_OK;
    if (txn->dirty_count == SL_MIN(SL_DIRTY_MAX_BLOCKS, txn->store->log_records))
        SL_TRY(sl_txn_flush(txn));
    *block = txn->dirty[txn->dirty_count];
    if (keep_content)
        SL_TRY(sl_view_read(txn->store, &txn->view, block_id, 0, *block, SL_BLOCK_BYTES));
    txn->dirty_ids[txn->dirty_count++] = block_id;
    return SL_OK;
}

uint64_t sl_txn_size(const sl_txn *txn, unsigned volume) {
    return txn->view.volumes[volume].size_bytes;
}

sl_status sl_txn_read(sl_txn *txn, unsigned volume, uint64_t offset, void *out, size_t size) {
    assert(sl_txn_is_sound(txn));
    SL_TRY(txn->failure);
    for (size_t done = 0, part = 0; done < size; done += part) {
        const uint64_t block_id = sl_block_id(volume, (offset + done) / SL_BLOCK_BYTES);
        const size_t within = (offset + done) % SL_BLOCK_BYTES;
        part = SL_MIN(size - done, SL_BLOCK_BYTES - within);
        const uint8_t *dirty = find_dirty(txn, block_id);
        if (dirty)
            memcpy((uint8_t *)out + done, dirty + within, part);
        else
            SL_TRY(sl_view_read(txn->store, &txn->view, block_id, within, (uint8_t *)out + done,
                                part));
    }
    return SL_OK;
}

static sl_status begin_change(sl_txn *txn, unsigned volume, uint64_t offset, size_t size) {
    assert(sl_txn_is_sound(txn));
    if (volume == SL_VOLUME_SPACE || volume >= SL_VOLUMES)
        return sl_fail(SL_INVALID, "there is no volume %u to write to", volume);
    if (offset > SL_VOLUME_MAX_BYTES || size > SL_VOLUME_MAX_BYTES - offset)
        return sl_fail(SL_FULL, "the database has reached its largest size");
    txn->changed |= 1U << volume;
    return SL_OK;
}

static sl_status write_bytes(sl_txn *txn, unsigned volume, uint64_t offset, const uint8_t *data,
                             size_t size) {
    SL_TRY(begin_change(txn, volume, offset, size));
    for (size_t done = 0, part = 0; done < size; done += part) {
        const size_t within = (offset + done) % SL_BLOCK_BYTES;
        part = SL_MIN(size - done, SL_BLOCK_BYTES - within);
        uint8_t *block = NULL;
        SL_TRY(sl_txn_edit(txn, sl_block_id(volume, (offset + done) / SL_BLOCK_BYTES),
                           part < SL_BLOCK_BYTES, &block));
        memcpy(block + within, data + done, part);
    }
    txn->view.volumes[volume].size_bytes = SL_MAX(sl_txn_size(txn, volume), offset + size);
    return SL_OK;
}

static sl_status remove_blocks(sl_txn *txn, unsigned volume, uint64_t index, uint64_t end) {
    /* A long range may be mostly holes. The page map can skip those once it has all the changes. */
    const bool skip_holes = end - index > sl_delta_capacity(txn->store);
    if (skip_holes)
        SL_TRY(sl_txn_merge(txn));
    for (; index < end; index++) {
        sl_ref ref;
        if (skip_holes)
            SL_TRY(
                sl_tree_next(&txn->store->blocks, &txn->view.volumes[volume].tree, &index, &ref));
        if (index < end)
            SL_TRY(replace(txn, sl_block_id(volume, index), NULL));
    }
    return SL_OK;
}

/* Everything past a volume's end is kept zero, so growing it needs no writes. */
static sl_status resize(sl_txn *txn, unsigned volume, uint64_t size) {
    SL_TRY(begin_change(txn, volume, size, 0));
    const uint64_t old_size = sl_txn_size(txn, volume);
    txn->view.volumes[volume].size_bytes = size;
    if (size >= old_size)
        return SL_OK;

    const size_t kept = size % SL_BLOCK_BYTES;
    if (kept != 0) {
        uint8_t *block = NULL;
        SL_TRY(sl_txn_edit(txn, sl_block_id(volume, size / SL_BLOCK_BYTES), true, &block));
        memset(block + kept, 0, SL_BLOCK_BYTES - kept);
    }
    SL_TRY(sl_txn_flush(txn));
    return remove_blocks(txn, volume, sl_blocks_for(size), sl_blocks_for(old_size));
}

sl_status sl_txn_write(sl_txn *txn, unsigned volume, uint64_t offset, const void *data,
                       size_t size) {
    if (txn->failure == SL_OK)
        txn->failure = write_bytes(txn, volume, offset, data, size);
    return txn->failure;
}

sl_status sl_txn_truncate(sl_txn *txn, unsigned volume, uint64_t size) {
    if (txn->failure == SL_OK)
        txn->failure = resize(txn, volume, size);
    return txn->failure;
}
