/* The ORAM on a real store, against an array: in memory and beyond it, through rollbacks, faults,
 * crashes and an overflowing stash. An argument replays a seed. */
#include "sqlite-vfs/oram/internal.h"
#include "tests/unit/gated_storage.h"

#include <string.h>

#define MODEL_BYTES (300 * SL_BLOCK_BYTES)
#define TRANSACTIONS 60

sl_status real_read(sl_txn *txn, unsigned volume, uint64_t offset, void *out, size_t size)
    REAL(sl_txn_read);
sl_status watch_read(sl_txn *txn, unsigned volume, uint64_t offset, void *out, size_t size)
    WRAP(sl_txn_read);
sl_status real_write(sl_txn *txn, unsigned volume, uint64_t offset, const void *data, size_t size)
    REAL(sl_txn_write);
sl_status watch_write(sl_txn *txn, unsigned volume, uint64_t offset, const void *data, size_t size)
    WRAP(sl_txn_write);
void real_random(void *out, size_t size) REAL(sl_random);
void rigged_random(void *out, size_t size) WRAP(sl_random);

typedef struct {
    uint64_t size;
    uint8_t bytes[MODEL_BYTES];
} model;

static const sl_heap heap = {realloc, free};
static model committed, drafted;
static sl_store_options options;
static sl_storage storage;
static sl_store *store;
static sl_oram *oram;
static sl_oram_terms terms;

static uint64_t state;
static bool one_leaf;         /* every access draws leaf 0 */
static uint64_t fault_within; /* that many requests to the store, or 0 */
static struct {
    uint64_t count;
    uint64_t hash;
} requests;

static uint64_t below(uint64_t limit) {
    state = state * UINT64_C(6364136223846793005) + 1;
    return (state >> 24) % limit;
}

static sl_status note(unsigned kind, uint64_t offset, size_t size) {
    requests.count++;
    requests.hash = ((requests.hash * 1000003 + kind) * 1000003 + offset) * 1000003 + size;
    return fault_within > 0 && --fault_within == 0 ? sl_fail(SL_IO, "a fault") : SL_OK;
}

sl_status watch_read(sl_txn *txn, unsigned volume, uint64_t offset, void *out, size_t size) {
    SL_TRY(note(volume, offset, size));
    return real_read(txn, volume, offset, out, size);
}

sl_status watch_write(sl_txn *txn, unsigned volume, uint64_t offset, const void *data,
                      size_t size) {
    SL_TRY(note(SL_VOLUMES + volume, offset, size));
    return real_write(txn, volume, offset, data, size);
}

void rigged_random(void *out, size_t size) {
    real_random(out, size);
    if (one_leaf && out == oram->random)
        memset(out, 0, size);
}

/* The number of requests that the opening made. */
static uint64_t reopen(bool crash) {
    if (oram && crash)
        oram->exposed = true; /* so that it writes nothing more */
    sl_oram_close(oram);
    sl_store_close(store);
    requests.count = requests.hash = 0;
    CHECK_OK(sl_store_open(storage, options, test_key, &store));
    CHECK_OK(sl_oram_open(store, options.cache_bytes, &oram));
    return requests.count;
}

static void create(size_t memory_blocks) {
    options = (sl_store_options){.cache_bytes = 2 * memory_blocks * SL_BLOCK_BYTES};
    storage = gated_storage(options);
    (void)reopen(false);
    CHECK(!oram);
    sl_txn *txn = NULL;
    uint64_t sequence = 0;
    CHECK_OK(sl_txn_begin(store, (sl_patience){0}, &txn));
    CHECK_OK(sl_oram_create(txn));
    CHECK_OK(sl_txn_commit(txn, &sequence));
    sl_txn_end(txn);
    CHECK_OK(sl_store_await(store, sequence));
    (void)reopen(false);
    memset(&committed, 0, sizeof committed);
}

static void destroy(void) {
    sl_oram_close(oram);
    sl_store_close(store);
    sl_storage_close(&storage);
    oram = NULL;
    store = NULL;
}

static void begin(void) {
    CHECK_OK(sl_oram_begin(oram, (sl_patience){0}, &heap, &terms));
    drafted = committed;
}

static sl_status compare(uint64_t offset, size_t size) {
    static uint8_t found[MODEL_BYTES];
    SL_TRY(sl_oram_read(oram, offset, found, size));
    CHECK(sl_oram_size(oram) == drafted.size && memcmp(found, drafted.bytes + offset, size) == 0);
    return SL_OK;
}

static sl_status change(uint64_t offset, size_t size) {
    sl_random_bulk(drafted.bytes + offset, size);
    drafted.size = SL_MAX(drafted.size, offset + size);
    return sl_oram_write(oram, offset, drafted.bytes + offset, size);
}

static sl_status commit(void) {
    SL_TRY(sl_oram_commit(oram));
    committed = drafted;
    return SL_OK;
}

static void compare_all(void) {
    begin();
    CHECK_OK(compare(0, MODEL_BYTES));
    CHECK_OK(sl_oram_end(oram));
}

static void fill(void) {
    begin();
    CHECK_OK(change(0, MODEL_BYTES));
    CHECK_OK(commit());
    CHECK_OK(sl_oram_end(oram));
}

static sl_status random_step(uint64_t reach) {
    const size_t size = 1 + below(below(12) == 0 ? reach / 2 : 2 * SL_BLOCK_BYTES);
    const uint64_t offset = below(SL_MIN(reach - size, drafted.size + 4 * SL_BLOCK_BYTES));
    switch (below(12)) {
    case 0:
        drafted.size = below(reach);
        memset(drafted.bytes + drafted.size, 0, MODEL_BYTES - drafted.size);
        return sl_oram_truncate(oram, drafted.size);
    case 1:
        (void)sl_oram_discard(oram);
        drafted = committed;
        return SL_OK;
    case 2:
        return sl_oram_end_statement(oram);
    case 3:
    case 4:
        return commit();
    case 5:
    case 6:
    case 7:
    case 8:
        return change(offset, size);
    default:
        return compare(offset, size);
    }
}

static void test_against_model(size_t memory_blocks) {
    create(memory_blocks);
    for (uint64_t i = 1; i <= TRANSACTIONS; i++) {
        terms.budget = below(4) == 0 ? 1 + (uint32_t)below(24) : 0;
        begin();
        fault_within = below(8) == 0 ? 1 + below(800) : 0;
        sl_status status = SL_OK;
        for (uint64_t steps = 1 + below(8); steps > 0 && status == SL_OK; steps--)
            status = random_step(MODEL_BYTES * SL_MIN(10 + 2 * i, TRANSACTIONS) / TRANSACTIONS);
        CHECK(status == SL_OK || status == SL_OVER_BUDGET || strcmp(sl_message(), "a fault") == 0);
        sl_ignore(sl_oram_end(oram)); /* it may meet the fault */
        fault_within = terms.budget = 0;
        if (below(10) == 0)
            (void)reopen(below(2));
    }
    compare_all();
    destroy();
}

static void test_shuffles(size_t memory_blocks) {
    create(memory_blocks);
    fill();
    const uint64_t slots = (uint64_t)SL_BUCKET_SLOTS * oram->header.capacity;
    CHECK(reopen(false) < slots);
    CHECK(reopen(false) < slots); /* with no transaction in between */
    CHECK(reopen(true) > 2 * slots);

    /* Whatever the content and the leaves, the requests are the same. */
    const uint64_t first = requests.hash;
    begin();
    CHECK_OK(sl_oram_truncate(oram, drafted.size = 5 * SL_BLOCK_BYTES));
    memset(drafted.bytes + drafted.size, 0, MODEL_BYTES - drafted.size);
    CHECK_OK(commit());
    CHECK_OK(sl_oram_end(oram));
    (void)reopen(true);
    CHECK(requests.hash == first);

    /* A fault loses the new leaf as a crash does. */
    terms.budget = 1;
    begin();
    CHECK_OK(compare(SL_BLOCK_BYTES, 1));
    fault_within = 1;
    CHECK(sl_oram_end(oram) == SL_IO);
    terms.budget = 0;
    requests.count = 0;
    begin();
    CHECK(requests.count > 2 * slots);
    CHECK_OK(sl_oram_end(oram));
    compare_all();
    destroy();
}

static uint32_t leaf_after_read(uint32_t index) {
    begin();
    CHECK_OK(compare(index * SL_BLOCK_BYTES, SL_BLOCK_BYTES));
    CHECK_OK(sl_oram_end(oram));
    return oram->leaves[index];
}

static void test_paths_that_stay_open(void) {
    create(256);
    fill();
    const uint64_t slots = (uint64_t)SL_BUCKET_SLOTS * oram->header.capacity;
    const uint64_t sequence = sl_store_position(store).sequence;
    const uint32_t leaves[] = {leaf_after_read(7), leaf_after_read(8), leaf_after_read(9)};
    CHECK(sl_store_position(store).sequence == sequence);
    CHECK(reopen(false) < slots && memcmp(oram->leaves + 7, leaves, sizeof leaves) == 0);

    (void)leaf_after_read(7);
    CHECK(reopen(true) > 2 * slots);
    (void)leaf_after_read(7);
    CHECK_OK(sl_oram_shuffle(oram, (sl_patience){0}));
    compare_all();
    destroy();
}

static void test_overflowing_stash(void) {
    create(SL_CAPACITY_MIN);
    fill();
    one_leaf = true;
    compare_all();
    one_leaf = false;
    CHECK(oram->header.stash_buckets > 2 * SL_STASH_BUCKETS);
    (void)reopen(false);
    compare_all();
    compare_all();
    CHECK(oram->header.stash_buckets == SL_STASH_BUCKETS);
    destroy();
}

/* SQLite reads it once less after a refused commit, and with small pages as the data leads it. */
static void test_first_block_asks_nothing_of_the_store(void) {
    create(16);
    fill();
    begin();
    requests.count = 0;
    CHECK_OK(compare(0, SL_BLOCK_BYTES));
    CHECK_OK(change(1024, 1024));
    CHECK(requests.count == 0);
    CHECK_OK(sl_oram_end(oram));
    destroy();
}

static uint64_t paths_of_padding(uint32_t budget, bool cancel) {
    atomic_bool cancelled = false;
    terms = (sl_oram_terms){.budget = budget, .due = true};
    CHECK_OK(sl_oram_begin(oram, (sl_patience){.cancelled = &cancelled}, &heap, &terms));
    cancelled = cancel;
    CHECK_OK(sl_oram_end_statement(oram));
    const uint64_t paths = oram->path_count;
    CHECK_OK(sl_oram_end(oram));
    terms.budget = 0;
    return paths;
}

static void test_cancelling_ends_only_a_long_padding(void) {
    create(SL_CAPACITY_MIN - 1);
    CHECK(paths_of_padding(SL_CAPACITY_MIN + 9, false) == SL_CAPACITY_MIN + 9);
    CHECK(paths_of_padding(SL_CAPACITY_MIN + 9, true) == SL_CAPACITY_MIN);
    CHECK(paths_of_padding(9, true) == 9);
    destroy();
}

static void test_refused_commit_is_padded(void) {
    create(16);
    terms.budget = 9;
    begin();
    CHECK_OK(change(0, 20 * SL_BLOCK_BYTES));
    CHECK(commit() == SL_OVER_BUDGET);
    CHECK_OK(sl_oram_end_statement(oram));
    CHECK(oram->path_count == terms.budget);
    CHECK_OK(sl_oram_end(oram));
    terms.budget = 0;
    destroy();
}

int main(int count, char **arguments) {
    CHECK_OK(sl_crypto_init());
    state = count > 1 ? strtoull(arguments[1], NULL, 10) : 1;
    static const size_t memories[] = {16, 256, 1024}; /* too small at all, some and no times */
    for (size_t i = 0; i < SL_COUNT(memories); i++)
        test_against_model(memories[i]);
    test_shuffles(16);
    test_shuffles(1024);
    test_paths_that_stay_open();
    test_overflowing_stash();
    test_first_block_asks_nothing_of_the_store();
    test_cancelling_ends_only_a_long_padding();
    test_refused_commit_is_padded();
    return 0;
}
