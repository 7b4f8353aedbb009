/* The rules of internal.h, as test builds check them. A release has none of this code.
 *
 * These functions look only at what the store itself keeps in memory. What the host says is
 * checked where it is read, and leads to an error. */
#include "sqlite-vfs/store/internal.h"

#include <string.h>

#ifndef NDEBUG

bool sl_store_is_sound(const sl_store *store) {
    const sl_chain_tip *anchored = &store->anchored->tip;
    const sl_chain_tip *head = &store->head->tip;
    assert(anchored->sequence == store->counter_value.sequence);
    assert(memcmp(anchored->digest, store->counter_value.digest, SL_DIGEST_BYTES) == 0);
    assert(anchored->sequence <= store->synced->tip.sequence);
    assert(store->synced->tip.sequence <= head->sequence);
    assert(!store->head->newer && !store->head->retired);

    if (store->swap_target) { /* rule 1 */
        assert(anchored->sequence < store->swap_target->tip.sequence);
        assert(store->swap_target->tip.sequence <= store->synced->tip.sequence);
    } else { /* rule 5 */
        assert(!store->swapping && !store->swap_in_doubt);
    }

    bool anchored_is_kept = false;
    for (const sl_snapshot *state = store->head; state; state = state->older) {
        const sl_chain_tip *tip = &state->tip;
        anchored_is_kept |= state == store->anchored;
        assert(!state->older || state->older->newer == state);
        assert(!state->older || state->older->tip.sequence < tip->sequence);
        assert(tip->sequence - tip->root_sequence <= store->log_records);
        if (tip->sequence < anchored->sequence)
            assert(state->readers > 0); /* rule 3 keeps no other */
        else if (tip->root_slot == head->root_slot)
            assert(tip->root_sequence == head->root_sequence); /* rule 4 */
    }
    assert(anchored_is_kept);
    return true;
}

bool sl_txn_is_sound(const sl_txn *txn) {
    const sl_store *store = txn->store;
    assert(store->turn.taken && txn->base == store->head); /* rule 2 */
    assert(store->blocks.birth == txn->base->tip.sequence + 1);
    assert(txn->dirty_count <= SL_DIRTY_MAX_BLOCKS);
    assert(txn->view.delta_count <= sl_delta_capacity(store));
    /* Log records can only add to the base's delta. Any other change needs a checkpoint. */
    assert(txn->checkpoint || (txn->view.delta == txn->base->view.delta &&
                               txn->view.delta_count >= txn->base->view.delta_count));
    assert(sl_txn_has_changes(txn) ||
           (txn->dirty_count == 0 && txn->view.delta_count == txn->base->view.delta_count));
    return true;
}

#endif
