/* Rewriting blocks without changing their content, a checkpoint at a time. */
#include "sqlite-vfs/store/internal.h"

#define STEP_LOOKUPS 262144 /* with the delta's capacity, bounds how long other writers wait */

static bool is_due(const sl_sweep *at, const sl_ref *ref) {
    return ref->address >= at->address_limit || ref->birth < at->born_before;
}

/* Looks at the nodes above the current block that begin at `from` or later. Recording the block
 * again, unchanged, makes the merge rewrite them all. */
static sl_status move_nodes(sl_txn *txn, const sl_sweep *at, uint64_t from, const sl_ref *ref) {
    const sl_tree *tree = &txn->view.volumes[at->volume].tree;
    for (unsigned level = 1;
         level <= tree->height && at->index - at->index % sl_tree_span(level) >= from; level++) {
        sl_ref node;
        SL_TRY(sl_tree_find(&txn->store->blocks, tree, at->index, level, &node));
        if (is_due(at, &node))
            return sl_txn_record(
                txn, &(sl_change){.block_id = sl_block_id(at->volume, at->index), .ref = *ref});
    }
    return SL_OK;
}

static sl_status move_blocks(sl_txn *txn, sl_sweep *at) {
    SL_TRY(sl_txn_merge(txn)); /* so that the page maps know every block that lies ahead */
    uint32_t moves_left = sl_delta_capacity(txn->store) / 2;
    for (uint32_t i = 0; i < STEP_LOOKUPS && moves_left > 0 && at->volume < SL_VOLUMES; i++) {
        const uint64_t from = at->index;
        sl_ref ref;
        SL_TRY(sl_tree_next(&txn->store->blocks, &txn->view.volumes[at->volume].tree, &at->index,
                            &ref));
        if (ref.address == 0) {
            at->volume++;
            at->index = 0;
            continue;
        }
        if (is_due(at, &ref)) {
            uint8_t *block = NULL;
            SL_TRY(sl_txn_edit(txn, sl_block_id(at->volume, at->index), true, &block));
            moves_left--;
        } else {
            SL_TRY(move_nodes(txn, at, from, &ref));
        }
        at->index++;
    }
    return SL_OK;
}

sl_status sl_sweep_step(sl_store *store, sl_patience patience, sl_sweep *at) {
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(store, patience, &txn));
    txn->failure = move_blocks(txn, at);
    const sl_status status = sl_txn_checkpoint(txn);
    sl_txn_end(txn);
    return status;
}
