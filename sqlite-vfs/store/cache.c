#include "sqlite-vfs/store/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MIN_ENTRIES 8
#define MAX_ENTRIES (UINT32_C(1) << 30)

typedef struct {
    uint64_t position;         /* 0 if the entry is unused */
    uint8_t tag[SL_TAG_BYTES]; /* tells apart the blocks that have had this position */
    uint32_t next;             /* in its bucket */
    uint8_t weight;
    uint8_t credit; /* sweeps left; a hit sets it to `weight` */
} entry;

/* Entries are numbered from 1, so that 0 ends a bucket. */
struct sl_cache {
    pthread_mutex_t mutex;
    uint32_t capacity;
    uint32_t hand;
    uint32_t *buckets;
    entry *entries;
    uint8_t *blocks;
    sl_cache_stats stats;
};

sl_status sl_cache_create(size_t budget_bytes, sl_cache **out) {
    sl_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return sl_fail_nomem();
    const size_t fitting = budget_bytes / (SL_BLOCK_BYTES + sizeof(entry) + sizeof(uint32_t));
    cache->capacity = (uint32_t)SL_MIN(SL_MAX(fitting, MIN_ENTRIES), MAX_ENTRIES);
    cache->buckets = calloc(cache->capacity, sizeof *cache->buckets);
    cache->entries = calloc((size_t)cache->capacity + 1, sizeof *cache->entries);
    cache->blocks = malloc(cache->capacity * SL_BLOCK_BYTES);
    pthread_mutex_init(&cache->mutex, NULL);
    if (!cache->buckets || !cache->entries || !cache->blocks) {
        sl_cache_destroy(cache);
        return sl_fail_nomem();
    }
    *out = cache;
    return SL_OK;
}

static uint8_t *block_of(const sl_cache *cache, uint32_t number) {
    return cache->blocks + (number - 1) * SL_BLOCK_BYTES;
}

void sl_cache_destroy(sl_cache *cache) {
    if (!cache)
        return;
    for (uint32_t n = 1; cache->entries && n <= cache->capacity && cache->entries[n].position; n++)
        sl_wipe(block_of(cache, n), SL_BLOCK_BYTES);
    pthread_mutex_destroy(&cache->mutex);
    free(cache->buckets);
    free(cache->entries);
    free(cache->blocks);
    free(cache);
}

sl_cache_stats sl_cache_look(sl_cache *cache) {
    pthread_mutex_lock(&cache->mutex);
    const sl_cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->mutex);
    return stats;
}

/* The link that holds the number of the entry for `position`, or the 0 that ends its bucket. */
static uint32_t *find(sl_cache *cache, uint64_t position) {
    uint32_t *link = &cache->buckets[position % cache->capacity];
    while (*link != 0 && cache->entries[*link].position != position)
        link = &cache->entries[*link].next;
    return link;
}

static uint32_t evict(sl_cache *cache) {
    for (;;) {
        cache->hand = cache->hand % cache->capacity + 1;
        entry *candidate = &cache->entries[cache->hand];
        if (candidate->credit > 0) {
            candidate->credit--;
            continue;
        }
        if (candidate->position != 0)
            *find(cache, candidate->position) = candidate->next;
        return cache->hand;
    }
}

bool sl_cache_get(sl_cache *cache, const sl_ref *ref, size_t offset, void *out, size_t size) {
    pthread_mutex_lock(&cache->mutex);
    const uint32_t number = *find(cache, ref->position);
    entry *found = &cache->entries[number];
    const bool hit = number != 0 && memcmp(found->tag, ref->tag, SL_TAG_BYTES) == 0;
    cache->stats.hits += hit;
    cache->stats.misses += !hit;
    if (hit) {
        found->credit = found->weight;
        memcpy(out, block_of(cache, number) + offset, size);
    }
    pthread_mutex_unlock(&cache->mutex);
    return hit;
}

void sl_cache_put(sl_cache *cache, const sl_ref *ref, const uint8_t *block,
                  sl_cache_weight weight) {
    pthread_mutex_lock(&cache->mutex);
    uint32_t number = *find(cache, ref->position);
    if (number == 0) {
        number = evict(cache);
        cache->entries[number] = (entry){.position = ref->position};
        *find(cache, ref->position) = number;
    }
    entry *target = &cache->entries[number];
    memcpy(target->tag, ref->tag, SL_TAG_BYTES);
    target->weight = (uint8_t)weight;
    target->credit = (uint8_t)(weight - 1); /* so that a scan does not push out what is in use */
    memcpy(block_of(cache, number), block, SL_BLOCK_BYTES);
    pthread_mutex_unlock(&cache->mutex);
}
