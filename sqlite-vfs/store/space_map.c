/* The stored map of used blocks, which spares an open from reading every page map.
 *
 * Each checkpoint writes it whole. It cannot be relied on to list its own blocks, so loading adds
 * those. It says nothing that the page maps do not, so damage to it costs only time. */
#include "sqlite-vfs/store/internal.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    sl_store *store;
    bool damaged;
} loader;

static sl_status note_block(void *list, const sl_tree_item *item) {
    sl_put_u64(list, item->ref.address);
    sl_put_u64(list, item->ref.birth);
    return ((sl_writer *)list)->failed ? sl_fail_nomem() : SL_OK;
}

sl_status sl_space_map_mark(sl_store *store, uint64_t address, bool used) {
    if (address == 0)
        return SL_OK;
    if (address < sl_log_blocks(store) || address >= SL_VOLUME_MAX_BLOCKS)
        return sl_fail(SL_TAMPER, "the stored data refers to an impossible block");
    return sl_space_mark(store->blocks.space, address, used);
}

static sl_status load_item(void *context, const sl_tree_item *item) {
    loader *load = context;
    sl_blocks *blocks = &load->store->blocks;
    SL_TRY(sl_space_map_mark(load->store, item->ref.address, true));
    SL_TRY(note_block(&load->store->map_blocks, item));
    load->damaged |= item->damaged;
    if (item->level > 0)
        return SL_OK;
    if (item->first_index >= SL_VOLUME_MAX_BLOCKS / SL_SPACE_MAP_BITS)
        return sl_fail(SL_TAMPER, "the space map is malformed");
    uint8_t map[SL_BLOCK_BYTES];
    const sl_status status = sl_blocks_fetch(blocks, &item->ref, map);
    load->damaged |= status == SL_TAMPER;
    if (status != SL_OK)
        return status == SL_TAMPER ? SL_OK : status;
    return sl_space_load(blocks->space, item->first_index, map);
}

static sl_status refuse_node(const sl_tree_item *item) {
    return sl_fail(SL_TAMPER, "block %" PRIu64 " of the data file was changed or is missing",
                   item->ref.address);
}

/* What lies below a damaged node may come back with the right files, so it must not be reused. */
static sl_status mark_item(void *store, const sl_tree_item *item) {
    return item->damaged ? refuse_node(item) : sl_space_map_mark(store, item->ref.address, true);
}

sl_status sl_space_map_load(sl_store *store, const sl_volume volumes[SL_VOLUMES]) {
    for (uint64_t address = 0; address < sl_log_blocks(store); address++)
        SL_TRY(sl_space_mark(store->blocks.space, address, true));
    loader load = {.store = store};
    SL_TRY(sl_tree_walk(&store->blocks, &volumes[SL_VOLUME_SPACE].tree, load_item, &load));
    for (unsigned v = SL_VOLUME_SPACE + 1; v < SL_VOLUMES && load.damaged; v++)
        SL_TRY(sl_tree_walk(&store->blocks, &volumes[v].tree, mark_item, store));
    return SL_OK;
}

static sl_status note_new_block(void *list, const sl_tree_item *item) {
    return item->damaged ? refuse_node(item) : note_block(list, item);
}

static sl_status write_map(sl_blocks *blocks, sl_tree *tree, sl_change *changes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint8_t map[SL_BLOCK_BYTES];
        sl_space_save(blocks->space, i, map);
        changes[i].block_id = sl_block_id(SL_VOLUME_SPACE, i);
        SL_TRY(sl_blocks_write(blocks, map, &changes[i].ref));
    }
    return sl_tree_merge(blocks, tree, changes, count);
}

sl_status sl_space_map_save(sl_txn *txn) {
    sl_blocks *blocks = &txn->store->blocks;
    sl_volume *volume = &txn->view.volumes[SL_VOLUME_SPACE];
    sl_reader old = sl_reader_of(txn->store->map_blocks.data, txn->store->map_blocks.size);
    while (old.left > 0) {
        sl_ref ref = {.address = sl_get_u64(&old)};
        ref.birth = sl_get_u64(&old);
        SL_TRY(sl_space_drop(blocks->space, &ref));
    }

    const size_t count = (sl_space_measure(blocks->space).live_end - 1) / SL_SPACE_MAP_BITS + 1;
    sl_change *changes = calloc(count, sizeof *changes);
    if (!changes)
        return sl_fail_nomem();
    *volume = (sl_volume){.size_bytes = count * SL_BLOCK_BYTES};
    const sl_status status = write_map(blocks, &volume->tree, changes, count);
    sl_free(changes);
    SL_TRY(status);
    sl_writer_free(&txn->map_blocks);
    return sl_tree_walk(blocks, &volume->tree, note_new_block, &txn->map_blocks);
}
