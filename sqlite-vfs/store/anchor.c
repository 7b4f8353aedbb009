/* Group commit: sync, then swap, for everyone who waits.
 *
 * There is no background thread. A waiter that finds a step idle performs it for all, and the next
 * batch's sync can run during this batch's swap. */
#include "sqlite-vfs/store/internal.h"

#include <stdio.h>
#include <string.h>

/* The most that a commit waits for others to join it. A PUT takes several times a sync. */
#define GATHER_US 5000
#define ARCHIVED_GATHER_US 20000

/* Whose fault this thread's latest SL_COMMIT_UNKNOWN was. */
static _Thread_local sl_status doubted;

static sl_status fail_in_doubt(sl_status by, const char *cause) {
    doubted = by;
    return sl_fail(SL_COMMIT_UNKNOWN, "the %s (%s)",
                   by == SL_COUNTER
                       ? "counter has not confirmed a commit"
                       : "archive has not confirmed a commit, and no read can tell its "
                         "fate until writes work again",
                   cause);
}

static sl_status halted_error(const sl_store *store) {
    if (store->halted == SL_SUPERSEDED)
        return sl_fail_superseded();
    return sl_fail(SL_IO, "%s; to go on writing, restart the server or open the database again",
                   store->halt_message);
}

void sl_store_halt(sl_store *store, const char *what_failed) {
    if (store->halted != SL_OK)
        return;
    store->halted = SL_IO;
    (void)snprintf(store->halt_message, sizeof store->halt_message, "%s failed (%.400s)",
                   what_failed, sl_message());
}

static void sync_head(sl_store *store) {
    assert(store->halted == SL_OK && !store->syncing); /* rule 6 */
    sl_snapshot *target = store->head;
    const bool new_root = target->tip.root_sequence > store->synced->tip.sequence;
    store->syncing = true;
    pthread_mutex_unlock(&store->mutex);

    const bool begun = sl_stream_begin(store->stream, false);
    sl_status status = sl_file_sync(store->storage.blocks);
    if (status == SL_OK && new_root)
        status = sl_file_sync(store->storage.root);
    if (status !=
        SL_OK) { /* the host may have dropped the writes, and would call a second sync a success */
        pthread_mutex_lock(&store->mutex);
        sl_store_halt(store, "a sync");
        pthread_mutex_unlock(&store->mutex);
    }
    const sl_status archived = sl_stream_end(store->stream, begun);

    pthread_mutex_lock(&store->mutex);
    store->syncing = false;
    if (status == SL_OK && archived == SL_OK)
        store->synced = target;
    pthread_cond_broadcast(&store->progress);
}

static void set_anchored(sl_store *store, sl_snapshot *target) {
    sl_snapshot *state = store->anchored;
    store->anchored = target;
    while (state != target) {
        sl_snapshot *newer = state->newer;
        sl_snapshot_collect(state);
        state = newer;
        store->stats.commits++;
    }
}

static void swap_counter(sl_store *store) {
    assert(store->halted != SL_SUPERSEDED && !store->swapping);
    if (!store->swap_target)
        store->swap_target = store->synced;
    const sl_counter_value old = store->counter_value;
    sl_counter_value next = old;
    next.sequence = store->swap_target->tip.sequence;
    memcpy(next.digest, store->swap_target->tip.digest, SL_DIGEST_BYTES);
    bool in_doubt = store->swap_in_doubt;
    store->swapping = true;
    pthread_mutex_unlock(&store->mutex);

    const sl_status status = sl_counter_advance(store->storage.counter, &old, &next, &in_doubt);

    pthread_mutex_lock(&store->mutex);
    store->swapping = false;
    store->swap_in_doubt = status != SL_OK && (in_doubt || status != SL_SUPERSEDED);
    if (status == SL_OK) {
        store->counter_value = next;
        set_anchored(store, store->swap_target);
        store->swap_target = NULL;
    } else if (status == SL_SUPERSEDED) {
        store->halted = SL_SUPERSEDED;
    } else {
        store->swap_failures++;
        (void)snprintf(store->swap_message, sizeof store->swap_message, "%s", sl_cause());
    }
    assert(sl_store_is_sound(store));
    pthread_cond_broadcast(&store->progress);
    pthread_cond_broadcast(&store->swap_ended);
}

/* A sync of one commit is over before the next is written, so under load none would be shared, and
 * each takes processor and disk from the holder of the turn. So while there is a holder, a batch
 * grows until the one before is anchored, and until it is twice the queue: those who are left keep
 * the turn busy during its sync. */
static bool may_grow(sl_store *store) {
    const sl_turn_stats turn = sl_turn_look(&store->turn);
    const uint64_t batch = store->head->tip.sequence - store->synced->tip.sequence;
    return turn.holder &&
           (store->syncing || store->swapping || batch <= 2 * (uint64_t)turn.waiting);
}

static void gather(sl_store *store, uint64_t sequence) {
    if (store->synced->tip.sequence >= sequence || !may_grow(store))
        return;
    const struct timespec deadline = sl_deadline(store->stream ? ARCHIVED_GATHER_US : GATHER_US);
    while (pthread_cond_timedwait(&store->swap_ended, &store->mutex, &deadline) == 0 &&
           store->synced->tip.sequence < sequence && may_grow(store)) {
    }
}

static sl_status await_locked(sl_store *store, uint64_t sequence) {
    const uint64_t failures = store->swap_failures;
    doubted = SL_COUNTER;
    while (store->anchored->tip.sequence < sequence) {
        assert(sl_store_is_sound(store));
        const bool synced = store->synced->tip.sequence >= sequence;
        if (store->halted == SL_SUPERSEDED && !store->swapping) {
            if (store->swap_in_doubt && store->swap_target->tip.sequence >= sequence)
                return sl_fail(SL_COMMIT_UNKNOWN, "another copy took over during the commit");
            return halted_error(store);
        }
        if (store->halted == SL_IO && !synced && !store->syncing)
            return halted_error(store);
        if (store->swap_failures != failures)
            return fail_in_doubt(SL_COUNTER, store->swap_message);
        if (!synced && !store->syncing && sl_stream_check(store->stream) != SL_OK) {
            store->unarchived = SL_MAX(store->unarchived, sequence);
            return fail_in_doubt(SL_ARCHIVE, sl_cause());
        }

        if (store->halted == SL_SUPERSEDED || (synced ? store->swapping : store->syncing))
            pthread_cond_wait(&store->progress, &store->mutex);
        else if (synced)
            swap_counter(store);
        else
            sync_head(store);
    }
    return SL_OK;
}

static sl_status await(sl_store *store, uint64_t sequence, bool batched) {
    pthread_mutex_lock(&store->mutex);
    assert(sequence <= store->head->tip.sequence);
    const uint64_t began_us =
        store->anchored->tip.sequence < sequence ? sl_stats_begin_wait(store) : 0;
    if (batched)
        gather(store, sequence);
    const sl_status status = await_locked(store, sequence);
    if (began_us != 0)
        sl_stats_end_wait(store, began_us);
    pthread_mutex_unlock(&store->mutex);
    return status;
}

sl_status sl_store_await(sl_store *store, uint64_t sequence) {
    return await(store, sequence, false);
}

sl_status sl_store_await_batch(sl_store *store, uint64_t sequence) {
    return await(store, sequence, true);
}

sl_status sl_earlier_commit_result(sl_status status) {
    if (status == SL_COMMIT_UNKNOWN)
        return sl_fail(doubted == SL_ARCHIVE ? SL_ARCHIVE : SL_COUNTER, "%s", sl_cause());
    return status;
}

sl_status sl_store_ready(sl_store *store) {
    pthread_mutex_lock(&store->mutex);
    sl_status status = SL_OK;
    if (store->halted == SL_OK &&
        (store->swap_in_doubt || store->anchored->tip.sequence < store->unarchived))
        status = await_locked(store, store->head->tip.sequence);
    if (status == SL_OK)
        status = sl_stream_check(store->stream);
    status = store->halted != SL_OK ? halted_error(store) : sl_earlier_commit_result(status);
    pthread_mutex_unlock(&store->mutex);
    return status;
}
