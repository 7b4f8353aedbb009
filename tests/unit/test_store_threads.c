/* The store under real threads. Gates fix the order of events, so nothing depends on timing. */
#include "tests/unit/gated_storage.h"

#define WRITERS 8
#define COMMITS_EACH 150
#define SPREAD_BLOCKS 70 /* more than one node's worth */

static const sl_patience forever = {.timeout_ms = UINT32_MAX};
static sl_storage storage;
static sl_store *store;
static gate committed = GATE_INITIALIZER;
static atomic_uint acknowledged;
static atomic_bool finished;

static uint64_t copy_offset(uint64_t count) {
    return count % SPREAD_BLOCKS * SL_BLOCK_BYTES;
}

/* Counts commits in one volume, and copies the count to a moving place in another. */
static void *increment(void *unused) {
    sl_txn *txn = NULL;
    uint64_t count = 0;
    uint64_t sequence = 0;
    CHECK_OK(sl_txn_begin(store, forever, &txn));
    CHECK_OK(sl_txn_read(txn, SL_VOLUME_CATALOG, 0, &count, sizeof count));
    count++;
    CHECK_OK(sl_txn_write(txn, SL_VOLUME_CATALOG, 0, &count, sizeof count));
    CHECK_OK(sl_txn_write(txn, SL_VOLUME_DATABASE, copy_offset(count), &count, sizeof count));
    CHECK_OK(sl_txn_commit(txn, &sequence));
    sl_txn_end(txn);
    gate_pass(&committed);
    CHECK_OK(sl_store_await(store, sequence));
    acknowledged++;
    return unused;
}

static uint64_t count_in(const sl_snapshot *snapshot) {
    uint64_t count = 0;
    uint64_t copy = 0;
    CHECK_OK(sl_snapshot_read(snapshot, SL_VOLUME_CATALOG, 0, &count, sizeof count));
    for (uint64_t back = 0; back < SL_MIN(count, SPREAD_BLOCKS); back += 7) {
        CHECK_OK(sl_snapshot_read(snapshot, SL_VOLUME_DATABASE, copy_offset(count - back), &copy,
                                  sizeof copy));
        CHECK(copy == count - back);
    }
    return count;
}

static uint64_t visible_count(void) {
    sl_snapshot *snapshot = NULL;
    CHECK_OK(sl_store_snapshot(store, &snapshot));
    const uint64_t count = count_in(snapshot);
    sl_snapshot_release(snapshot);
    return count;
}

static void start(pthread_t *threads, size_t count, void *(*work)(void *)) {
    for (size_t i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
}

static void join(const pthread_t *threads, size_t count) {
    for (size_t i = 0; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static void test_waiting_commits_share_a_sync_and_a_swap(void) {
    pthread_t writers[WRITERS];
    gate_set_closed(&sync_gate, true);
    gate_set_closed(&swap_gate, true);
    start(writers, 1, increment);
    gate_await(&sync_gate, 1);
    start(writers + 1, WRITERS - 1, increment);
    gate_await(&committed, WRITERS);
    CHECK(gate_await(&swap_gate, 0) == 0 && acknowledged == 0 && visible_count() == 0);

    /* The second batch gets a sync of its own, which need not wait for the first one's swap. */
    gate_set_closed(&sync_gate, false);
    gate_await(&swap_gate, 1);
    gate_await(&sync_gate, 2);
    CHECK(acknowledged == 0 && visible_count() == 0);

    gate_set_closed(&swap_gate, false);
    join(writers, WRITERS);
    CHECK(visible_count() == WRITERS);
    CHECK(gate_await(&sync_gate, 0) == 2 && gate_await(&swap_gate, 0) <= 2);
}

static void *write_many(void *unused) {
    for (unsigned i = 0; i < COMMITS_EACH; i++)
        increment(NULL);
    return unused;
}

static void *read_many(void *unused) {
    while (!finished) {
        const unsigned at_least = acknowledged;
        sl_snapshot *snapshot = NULL;
        sl_counter_value anchored;
        bool present = false;
        CHECK_OK(sl_store_snapshot(store, &snapshot));
        CHECK_OK(sl_counter_read(storage.counter, &anchored, &present));
        CHECK(sl_snapshot_sequence(snapshot) <= anchored.sequence);
        const uint64_t count = count_in(snapshot);
        sched_yield();
        CHECK(count >= at_least && count_in(snapshot) == count);
        sl_snapshot_release(snapshot);
    }
    return unused;
}

static void *maintain(void *unused) {
    const sl_envelope envelope = {.size = 1};
    while (!finished) {
        CHECK_OK(sl_store_compact(store, forever));
        CHECK_OK(sl_store_verify_chain(store, forever));
        sl_txn *txn = NULL;
        CHECK_OK(sl_txn_begin(store, (sl_patience){.timeout_ms = UINT32_MAX}, &txn));
        CHECK_OK(sl_txn_replace_key(txn, test_key, &envelope));
        sl_txn_end(txn);
    }
    return unused;
}

static void test_everything_at_once(void) {
    pthread_t writers[WRITERS];
    pthread_t others[3];
    start(others, 2, read_many);
    start(others + 2, 1, maintain);
    start(writers, WRITERS, write_many);
    join(writers, WRITERS);
    finished = true;
    join(others, SL_COUNT(others));
}

int main(void) {
    const sl_store_options options = {.log_records = WRITERS};
    CHECK_OK(sl_crypto_init());
    storage = gated_storage(options);
    CHECK_OK(sl_store_open(storage, options, test_key, &store));
    test_waiting_commits_share_a_sync_and_a_swap();
    test_everything_at_once();
    sl_store_close(store);
    CHECK_OK(sl_store_open(storage, options, test_key, &store));
    CHECK(visible_count() == (uint64_t)WRITERS * (COMMITS_EACH + 1));
    sl_store_close(store);
    sl_storage_close(&storage);
}
