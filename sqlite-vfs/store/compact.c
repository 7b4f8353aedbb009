/* Shrinking the data file. Copy-on-write leaves holes, and a sweep fills the lowest first,
 * so rewriting the blocks near the end of the file frees that end. */
#include "sqlite-vfs/store/internal.h"

#define WASTE_DIVISOR 50

/* 2% of the file may be holes, beyond the room for commits or one log's length. */
static uint64_t allowed_holes(const sl_store *store) {
    return sl_space_busy_count(store->blocks.space) / WASTE_DIVISOR +
           SL_MAX(sl_room_blocks(store), sl_log_blocks(store));
}

static sl_status trim(sl_store *store, sl_patience patience) {
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(store, patience, &txn));
    const sl_status status = sl_blocks_trim(&store->blocks, allowed_holes(store));
    sl_txn_end(txn);
    return status;
}

sl_status sl_store_compact(sl_store *store, sl_patience patience) {
    /* Blocks that readers hold back count as used: nothing can move into them. A sweep frees
     * nodes and leaves their new copies near its limit, so a second one can be worth while. */
    for (int sweeps = 0; sweeps < 2; sweeps++) {
        const sl_space_usage usage = sl_space_measure(store->blocks.space);
        const uint64_t allowed = allowed_holes(store);
        if (usage.live_end <= usage.busy_count + allowed)
            break;
        sl_sweep at = {.address_limit = usage.busy_count + allowed / 2,
                       .volume = SL_VOLUME_SPACE + 1};
        while (at.volume < SL_VOLUMES)
            SL_TRY(sl_sweep_step(store, patience, &at));
    }
    return trim(store, patience);
}
