/* What a full cache keeps, and what it lets in. */
#include "sqlite-vfs/store/cache.h"
#include "tests/unit/check.h"

#include <string.h>

#define BUDGET_BLOCKS 256

/* Reads `count` blocks that lie `stride` apart, and gives the number of misses. */
static size_t read_blocks(sl_cache *cache, uint64_t first, uint64_t stride, size_t count) {
    size_t misses = 0;
    for (size_t i = 0; i < count; i++) {
        const sl_ref ref = {.address = first + i * stride};
        uint8_t block[SL_BLOCK_BYTES] = {0};
        if (!sl_cache_get(cache, &ref, 0, block, sizeof block)) {
            memcpy(block, &ref.address, sizeof ref.address);
            sl_cache_offer(cache, &ref, block);
            misses++;
        }
        CHECK(memcmp(block, &ref.address, sizeof ref.address) == 0);
    }
    return misses;
}

static void test_a_scan_spares_what_is_in_use(sl_cache *cache) {
    CHECK(read_blocks(cache, 1, 1, 100) == 100);
    CHECK(read_blocks(cache, 1, 1, 100) == 0);
    CHECK(read_blocks(cache, 1000, 1, 5000) == 5000);
    CHECK(read_blocks(cache, 1, 1, 100) == 0);
}

static void test_a_second_miss_gets_in(sl_cache *cache) {
    CHECK(read_blocks(cache, 10000, 1, 100) == 100);
    CHECK(read_blocks(cache, 10000, 1, 100) > 90);
    CHECK(read_blocks(cache, 10000, 1, 100) == 0);
}

/* One of these strides puts all the blocks in one bucket. */
static void test_no_loop_stays_out(sl_cache *cache) {
    for (uint64_t stride = 1; stride <= BUDGET_BLOCKS; stride++)
        for (int pass = 0; read_blocks(cache, 100000 * stride, stride, 4) > 0; pass++)
            CHECK(pass < 100);
}

static void test_a_name_lasts_no_longer_than_its_block(sl_cache *cache) {
    const sl_block_name name = {.block_id = 5, .version = 9};
    sl_ref ref = {.address = 77};
    uint8_t block[SL_BLOCK_BYTES] = {42};
    uint8_t found = 0;
    sl_cache_put(cache, &ref, block);
    CHECK(!sl_cache_get_named(cache, name, 0, &found, 1));
    sl_cache_name(cache, &ref, name);
    CHECK(sl_cache_get_named(cache, name, 0, &found, 1) && found == 42);
    CHECK(!sl_cache_get_named(cache, (sl_block_name){5, 10}, 0, &found, 1));
    CHECK(!sl_cache_get_named(cache, (sl_block_name){sl_block_id(2, 5), 9}, 0, &found, 1));

    const sl_ref replaced = ref;
    ref.tag[0] = 1; /* another block at that address */
    sl_cache_put(cache, &ref, block);
    sl_cache_name(cache, &replaced, name);
    CHECK(!sl_cache_get_named(cache, name, 0, &found, 1));
}

int main(void) {
    sl_cache *cache = NULL;
    CHECK_OK(sl_cache_create(BUDGET_BLOCKS * SL_BLOCK_BYTES, &cache));
    test_a_scan_spares_what_is_in_use(cache);
    test_a_second_miss_gets_in(cache);
    test_no_loop_stays_out(cache);
    test_a_name_lasts_no_longer_than_its_block(cache);
    sl_cache_destroy(cache);
}
