#include "sqlite-vfs/store/delta.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    sl_change change;
    uint32_t older; /* the next entry in its bucket */
} entry;

/* Entries are numbered from 1, so that 0 ends a bucket. Buckets run from newest to oldest. */
struct sl_delta {
    pthread_mutex_t mutex;
    atomic_uint users;
    uint32_t capacity;
    uint32_t count;
    uint32_t *buckets;
    entry entries[];
};

sl_status sl_delta_create(uint32_t capacity, sl_delta **out) {
    sl_delta *delta = malloc(sizeof *delta + ((size_t)capacity + 1) * sizeof(entry));
    uint32_t *buckets = calloc(capacity, sizeof *buckets);
    if (!delta || !buckets) {
        sl_free(delta);
        sl_free(buckets);
        return sl_fail_nomem();
    }
    pthread_mutex_init(&delta->mutex, NULL);
    atomic_init(&delta->users, 1);
    delta->capacity = capacity;
    delta->count = 0;
    delta->buckets = buckets;
    *out = delta;
    return SL_OK;
}

sl_delta *sl_delta_share(sl_delta *delta) {
    atomic_fetch_add(&delta->users, 1);
    return delta;
}

void sl_delta_release(sl_delta *delta) {
    if (!delta || atomic_fetch_sub(&delta->users, 1) > 1)
        return;
    pthread_mutex_destroy(&delta->mutex);
    sl_free(delta->buckets);
    sl_free_used(delta, sizeof *delta + ((size_t)delta->count + 1) * sizeof(entry));
}

static uint32_t *bucket_of(const sl_delta *delta, uint64_t block_id) {
    return &delta->buckets[(block_id * UINT64_C(0x9e3779b97f4a7c15) >> 32) % delta->capacity];
}

static uint32_t find(const sl_delta *delta, uint32_t count, uint64_t block_id) {
    uint32_t number = *bucket_of(delta, block_id);
    while (number != 0 && (number > count || delta->entries[number].change.block_id != block_id))
        number = delta->entries[number].older;
    return number;
}

bool sl_delta_find(sl_delta *delta, uint32_t count, uint64_t block_id, sl_ref *ref) {
    if (count == 0)
        return false;
    pthread_mutex_lock(&delta->mutex);
    const uint32_t number = find(delta, count, block_id);
    if (number != 0)
        *ref = delta->entries[number].change.ref;
    pthread_mutex_unlock(&delta->mutex);
    return number != 0;
}

const sl_change *sl_delta_at(const sl_delta *delta, uint32_t index) {
    return &delta->entries[index + 1].change;
}

void sl_delta_append(sl_delta *delta, const sl_change *change) {
    pthread_mutex_lock(&delta->mutex);
    assert(delta->count < delta->capacity);
    uint32_t *bucket = bucket_of(delta, change->block_id);
    delta->entries[++delta->count] = (entry){.change = *change, .older = *bucket};
    *bucket = delta->count;
    pthread_mutex_unlock(&delta->mutex);
}

void sl_delta_rewind(sl_delta *delta, uint32_t count) {
    pthread_mutex_lock(&delta->mutex);
    assert(count <= delta->count);
    for (; delta->count > count; delta->count--) {
        entry *last = &delta->entries[delta->count];
        *bucket_of(delta, last->change.block_id) = last->older;
        sl_wipe(last, sizeof *last); /* the release wipes only the entries that still count */
    }
    pthread_mutex_unlock(&delta->mutex);
}

static int by_block_id(const void *a, const void *b) {
    const uint64_t left = ((const sl_change *)a)->block_id;
    const uint64_t right = ((const sl_change *)b)->block_id;
    return (left > right) - (left < right);
}

sl_status sl_delta_sorted(sl_delta *delta, sl_change **changes, size_t *count) {
    *changes = malloc(((size_t)delta->count + 1) * sizeof **changes);
    if (!*changes)
        return sl_fail_nomem();
    *count = 0;
    for (uint32_t number = 1; number <= delta->count; number++) {
        const uint64_t block_id = delta->entries[number].change.block_id;
        if (find(delta, delta->count, block_id) == number)
            (*changes)[(*count)++] = (sl_change){.block_id = block_id};
    }
    /* The keys go in afterwards, because qsort frees its scratch memory without wiping it. */
    qsort(*changes, *count, sizeof **changes, by_block_id);
    for (sl_change *change = *changes; change < *changes + *count; change++)
        *change = delta->entries[find(delta, delta->count, change->block_id)].change;
    return SL_OK;
}
