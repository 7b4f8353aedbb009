/* No secret is in any memory that is handed back to the C library. */
#include "counters/etcd/messages.h"
#include "counters/file_counter.h"
#include "sqlite-vfs/store/store.h"
#include "tests/unit/memory_file.h"

#include <malloc.h>
#include <sys/mman.h>

#define CANARY "YellowCanary"
#define CANARY_BYTES (sizeof CANARY - 1)
#define LARGE_BYTES ((size_t)64 << 20)

void real_free(void *data) REAL(free);
void watched_free(void *data) WRAP(free);
void real_random_bulk(void *out, size_t size) REAL(sl_random_bulk);
void marked_random_bulk(void *out, size_t size) WRAP(sl_random_bulk);

/* Volatile, because the compiler assumes that free changes no variable. */
static volatile struct {
    size_t frees;
    size_t leaks;          /* freed buffers that held the canary */
    size_t resident_bytes; /* of the latest large one */
} seen;

static size_t resident_bytes(void *data) {
    static unsigned char pages[LARGE_BYTES / 4096];
    CHECK(mincore(data, LARGE_BYTES, pages) == 0);
    size_t count = 0;
    for (size_t i = 0; i < sizeof pages; i++)
        count += pages[i] & 1;
    return count * 4096;
}

void watched_free(void *data) {
    const size_t size = malloc_usable_size(data);
    if (size >= LARGE_BYTES)
        seen.resident_bytes = resident_bytes(data);
    seen.frees += data != NULL;
    seen.leaks += data && memmem(data, size, CANARY, CANARY_BYTES);
    real_free(data);
}

/* Puts the canary into every block's key. */
void marked_random_bulk(void *out, size_t size) {
    real_random_bulk(out, size);
    for (size_t at = 0; at + SL_KEY_BYTES <= size; at += SL_KEY_BYTES)
        memcpy((uint8_t *)out + at, CANARY, CANARY_BYTES);
}

static void check_freed_without_leak(void) {
    CHECK(seen.frees > 0 && seen.leaks == 0);
    seen.frees = 0;
}

/* The canary is at the end, since the C library itself overwrites the start of what it frees. */
static char *secret_buffer(size_t size) {
    char *buffer = calloc(1, size);
    CHECK(buffer);
    memcpy(buffer + size - CANARY_BYTES, CANARY, CANARY_BYTES);
    return buffer;
}

static void test_a_plain_free_is_noticed(void) {
    char *volatile buffer = secret_buffer(100);
    watched_free(buffer);
    CHECK(seen.leaks == 1);
    seen.leaks = seen.frees = 0;
}

static void test_freeing_and_moving(void) {
    sl_free(secret_buffer(100));
    check_freed_without_leak();

    char *grown = sl_resize(secret_buffer(100), 100000);
    check_freed_without_leak();
    CHECK(memcmp(grown + 100 - CANARY_BYTES, CANARY, CANARY_BYTES) == 0);
    char *shrunk = sl_resize(grown, 100);
    check_freed_without_leak();
    CHECK(memcmp(shrunk + 100 - CANARY_BYTES, CANARY, CANARY_BYTES) == 0);

    sl_free(sl_resize(shrunk, 80)); /* it stays in place, with the canary past its new end */
    check_freed_without_leak();
}

static void test_a_growing_writer(void) {
    sl_writer writer = {0};
    for (int i = 0; i < 1000; i++)
        sl_put_text(&writer, CANARY);
    check_freed_without_leak();
    sl_writer_free(&writer);
    check_freed_without_leak();
}

static void test_janssons_copies_of_a_password(void) {
    char *request = sl_etcd_login_request("sealite", CANARY);
    check_freed_without_leak();
    CHECK(strstr(request, CANARY));
    sl_free(request);
}

static void test_a_cache_wipes_only_what_it_used(void) {
    sl_cache *cache = NULL;
    CHECK_OK(sl_cache_create(2 * LARGE_BYTES, &cache));
    uint8_t block[SL_BLOCK_BYTES] = {0};
    memcpy(block + sizeof block - CANARY_BYTES, CANARY, CANARY_BYTES);
    for (uint64_t address = 1; address <= 10; address++)
        sl_cache_put(cache, &(sl_ref){.address = address}, block);
    sl_cache_destroy(cache);
    check_freed_without_leak();
    CHECK(seen.resident_bytes > 0 && seen.resident_bytes < LARGE_BYTES / 8);
}

static void write_canaries(sl_txn *txn, uint64_t count) {
    for (uint64_t index = 0; index < count; index++)
        CHECK_OK(sl_txn_write(txn, SL_VOLUME_DATABASE, index * SL_BLOCK_BYTES + 100, CANARY,
                              CANARY_BYTES));
}

/* The master key, the blocks' keys and the content all hold the canary. */
static void test_a_stores_whole_life(void) {
    static memory_file root, blocks, counter;
    static const uint8_t key[SL_KEY_BYTES] = CANARY;
    static const uint8_t database_id[SL_ID_BYTES];
    const sl_store_options options = {.log_records = 4};
    sl_storage storage = {.root = memory_file_empty(&root), .blocks = memory_file_empty(&blocks)};
    CHECK_OK(sl_file_counter_open(memory_file_empty(&counter), &storage.counter));
    CHECK_OK(sl_store_create(storage, options, database_id, key, NULL));
    for (int opening = 0; opening < 2; opening++) {
        sl_store *store = NULL;
        sl_txn *txn = NULL;
        uint64_t sequence = 0;
        CHECK_OK(sl_store_open(storage, options, key, &store));
        CHECK_OK(sl_txn_begin(store, (sl_patience){0}, &txn));
        for (uint64_t count = 1; count <= 12; count++) { /* log records and checkpoints */
            write_canaries(txn, count);
            CHECK_OK(sl_txn_commit(txn, &sequence));
            CHECK_OK(sl_store_await(store, sequence));
        }
        write_canaries(txn, 12); /* enough to be sealed before they are discarded */
        sl_txn_end(txn);
        sl_store_close(store);
        check_freed_without_leak();
    }
    sl_counter_close(storage.counter);
}

int main(void) {
    CHECK_OK(sl_crypto_init());
    test_a_plain_free_is_noticed();
    test_freeing_and_moving();
    test_a_growing_writer();
    test_janssons_copies_of_a_password();
    test_a_cache_wipes_only_what_it_used();
    test_a_stores_whole_life();
}
