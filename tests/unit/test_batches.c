/* A commit waits for those of other clients to join it, but not for long. */
#include "tests/unit/gated_storage.h"

#include <sched.h>
#include <semaphore.h>

#define WRITERS 8
#define BATCH 5 /* the first that is over twice the queue behind the next holder */

int real_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline)
    REAL(pthread_cond_timedwait);
int announced_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                   const struct timespec *deadline) WRAP(pthread_cond_timedwait);

static sl_store *store;
static sem_t may_commit;
static gate gathering = GATE_INITIALIZER;
static gate acknowledged = GATE_INITIALIZER;
static atomic_bool time_stands_still = true;
static _Thread_local bool committed;

int announced_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                   const struct timespec *deadline) {
    const bool endless = committed && time_stands_still;
    if (committed)
        gate_pass(&gathering);
    return endless ? pthread_cond_wait(condition, mutex) : real_wait(condition, mutex, deadline);
}

static void *write_once(void *unused) {
    const atomic_bool cancelled = false;
    sl_txn *txn = NULL;
    uint64_t sequence = 0;
    CHECK_OK(sl_txn_begin(store, (sl_patience){.timeout_ms = UINT32_MAX, .cancelled = &cancelled},
                          &txn));
    CHECK(sem_wait(&may_commit) == 0);
    CHECK_OK(sl_txn_write(txn, SL_VOLUME_DATABASE, 0, "x", 1));
    CHECK_OK(sl_txn_commit(txn, &sequence));
    sl_txn_end(txn);
    committed = true;
    CHECK_OK(sl_store_await_batch(store, sequence));
    gate_pass(&acknowledged);
    return unused;
}

/* Lets the holder of the turn commit, and waits for so many arrivals at a gate. */
static void commit_until(gate *reached, unsigned arrivals) {
    CHECK(sem_post(&may_commit) == 0);
    gate_await(reached, arrivals);
}

static void test_queued_writers_share_a_sync_and_a_swap(void) {
    const unsigned syncs = gate_await(&sync_gate, 0);
    const unsigned swaps = gate_await(&swap_gate, 0);
    for (unsigned i = 1; i < BATCH; i++)
        commit_until(&gathering, i);
    CHECK(gate_await(&sync_gate, 0) == syncs && gate_await(&acknowledged, 0) == 0);
    commit_until(&acknowledged, BATCH);
    CHECK(gate_await(&sync_gate, 0) == syncs + 1 && gate_await(&swap_gate, 0) == swaps + 1);
}

static void test_a_stalled_holder_keeps_no_commit_back(void) {
    const unsigned waits = gate_await(&gathering, 0);
    time_stands_still = false;
    commit_until(&acknowledged, BATCH + 1);
    CHECK(gate_await(&gathering, 0) > waits);
}

static void test_with_no_queue_nobody_waits(void) {
    const unsigned waits = gate_await(&gathering, 0);
    for (unsigned i = BATCH + 2; i <= WRITERS; i++)
        commit_until(&acknowledged, i);
    CHECK(gate_await(&gathering, 0) == waits);
}

/* Cancelling is how a revoked user is kept from committing. */
static void test_whoever_is_cancelled_gets_no_turn_even_if_it_is_free(void) {
    const atomic_bool cancelled = true;
    sl_txn *txn = NULL;
    CHECK(sl_txn_begin(store, (sl_patience){.cancelled = &cancelled}, &txn) == SL_BUSY);
    CHECK(sl_store_turn_stats(store).holder == NULL);
}

int main(void) {
    const sl_store_options options = {.log_records = 2 * WRITERS};
    CHECK_OK(sl_crypto_init());
    CHECK(sem_init(&may_commit, 0, 0) == 0);
    sl_storage storage = gated_storage(options);
    CHECK_OK(sl_store_open(storage, options, test_key, &store));
    pthread_t writers[WRITERS];
    for (size_t i = 0; i < WRITERS; i++)
        CHECK(pthread_create(&writers[i], NULL, write_once, NULL) == 0);
    while (sl_store_turn_stats(store).waiting < WRITERS - 1)
        sched_yield();

    test_queued_writers_share_a_sync_and_a_swap();
    test_a_stalled_holder_keeps_no_commit_back();
    test_with_no_queue_nobody_waits();
    for (size_t i = 0; i < WRITERS; i++)
        CHECK(pthread_join(writers[i], NULL) == 0);
    test_whoever_is_cancelled_gets_no_turn_even_if_it_is_free();
    sl_store_close(store);
    sl_storage_close(&storage);
}
