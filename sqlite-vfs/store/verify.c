/* Checking every block of a snapshot against the host's copy. */
#include "sqlite-vfs/store/internal.h"

#include <string.h>

#define PROGRESS_BLOCKS 4096

typedef struct {
    const sl_snapshot *snapshot;
    const sl_verifier *verifier;
    uint64_t checked;
    uint64_t total;
    unsigned volume;
} check;

static sl_status report(const check *run, const sl_tree_item *item) {
    const sl_damage damage = {
        .address = item->ref.address,
        .volume = run->volume,
        .is_node = item->level > 0,
        .first_index = item->first_index,
        .count = sl_tree_span(item->level),
    };
    return run->verifier->damaged(run->verifier->context, &damage);
}

static sl_status check_data(check *run, const sl_tree_item *item) {
    uint8_t block[SL_BLOCK_BYTES];
    const sl_status status = sl_blocks_fetch(&run->snapshot->store->blocks, &item->ref, block);
    SL_TRY(status == SL_TAMPER ? report(run, item) : status);
    if (++run->checked % PROGRESS_BLOCKS != 0)
        return SL_OK;
    return run->verifier->progress(run->verifier->context, run->checked, run->total);
}

static sl_status check_mapped(void *context, const sl_tree_item *item) {
    check *run = context;
    if (item->level > 0)
        return item->damaged ? report(run, item) : SL_OK;
    const sl_view *view = &run->snapshot->view;
    sl_ref newer;
    if (sl_delta_find(view->delta, view->delta_count, sl_block_id(run->volume, item->first_index),
                      &newer))
        return SL_OK; /* replaced since the checkpoint, and perhaps reused */
    return check_data(run, item);
}

static sl_status check_logged(check *run) {
    const sl_view *view = &run->snapshot->view;
    for (uint32_t i = 0; i < view->delta_count; i++) {
        const sl_change *change = sl_delta_at(view->delta, i);
        sl_ref latest = {0};
        (void)sl_delta_find(view->delta, view->delta_count, change->block_id, &latest);
        if (latest.address == 0 || memcmp(&latest, &change->ref, sizeof latest) != 0)
            continue;
        run->volume = sl_block_id_volume(change->block_id);
        SL_TRY(
            check_data(run, &(sl_tree_item){.ref = latest,
                                            .first_index = sl_block_id_index(change->block_id)}));
    }
    return SL_OK;
}

sl_status sl_snapshot_verify(const sl_snapshot *snapshot, const sl_verifier *verifier) {
    check run = {.snapshot = snapshot, .verifier = verifier};
    for (unsigned v = 0; v < SL_VOLUMES; v++)
        run.total += sl_blocks_for(sl_snapshot_size(snapshot, v));
    SL_TRY(verifier->progress(verifier->context, 0, run.total));
    for (run.volume = 0; run.volume < SL_VOLUMES; run.volume++)
        SL_TRY(sl_tree_walk(&snapshot->store->blocks, &snapshot->view.volumes[run.volume].tree,
                            check_mapped, &run));
    SL_TRY(check_logged(&run));
    return verifier->progress(verifier->context, run.total, run.total);
}
