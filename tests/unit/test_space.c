/* The search for free neighbours, against a plain array. */
#include "sqlite-vfs/store/space.h"
#include "tests/unit/check.h"

#include <sodium.h>

#define BLOCKS 1000
#define GROUP_BLOCKS 64 /* no run crosses a multiple of this */

static size_t longest_run(const bool *used, uint64_t end) {
    size_t longest = 0;
    for (size_t i = 0, length = 0; i < end; i++) {
        length = used[i] ? 0 : 1 + (i % GROUP_BLOCKS ? length : 0);
        longest = SL_MAX(longest, length);
    }
    return longest;
}

static void test_filling(uint32_t percent_used, uint64_t end) {
    bool used[BLOCKS] = {0};
    uint64_t used_count = 0;
    sl_space *space = NULL;
    CHECK_OK(sl_space_create(&space));
    for (size_t i = 0; i < end / 2; i++) {
        used[i] = randombytes_uniform(100) < percent_used;
        used_count += used[i];
        CHECK_OK(sl_space_mark(space, i, used[i]));
    }
    for (uint64_t count = used_count; count < end;) {
        const size_t wanted = 1 + randombytes_uniform(80);
        sl_run run = sl_space_find_run(space, wanted, end);
        CHECK(run.count == SL_MIN(wanted, longest_run(used, end)));
        for (uint64_t address = 0; run.count > 0; used[address] = true) {
            CHECK_OK(sl_space_allocate(space, &run, &address));
            CHECK(address < end && !used[address] && sl_space_busy_count(space) == ++count);
        }
    }
    sl_run none = sl_space_find_run(space, 1, end);
    uint64_t address = 0;
    CHECK_OK(sl_space_allocate(space, &none, &address));
    CHECK(address == end);
    sl_space_abort(space);
    CHECK(sl_space_busy_count(space) == used_count);
    sl_space_destroy(space);
}

int main(void) {
    CHECK_OK(sl_crypto_init());
    for (uint32_t percent = 0; percent <= 100; percent += 20)
        for (uint64_t end = 1; end <= BLOCKS; end += 21)
            test_filling(percent, end);
}
