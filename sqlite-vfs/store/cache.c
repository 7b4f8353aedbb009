#include "sqlite-vfs/store/cache.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MIN_ENTRIES 8
#define MAX_ENTRIES (UINT32_C(1) << 30)
#define HIT_CREDIT 3
#define LUCKY_MISS 32 /* one in so many gets in, or a bucket's blocks could keep each other out */

typedef struct {
    uint64_t address;          /* 0 if the entry is unused */
    uint8_t tag[SL_TAG_BYTES]; /* tells apart the blocks that have had this address */
    uint32_t next;             /* in its bucket */
    uint32_t credit;           /* how many more sweeps of the clock it survives unused */
    sl_block_name name;        /* as which it was last read, or zeros */
} entry;

typedef struct {
    uint32_t first;
    uint32_t refused; /* the address of the latest block that was turned away, cut short */
    uint32_t named;   /* the entry last read under a block id that falls here */
} bucket;

/* Entries are numbered from 1, so that 0 ends a bucket. */
struct sl_cache {
    pthread_mutex_t mutex;
    uint32_t capacity;
    uint32_t hand;
    bucket *buckets;
    entry *entries;
    uint8_t *blocks;
    sl_cache_stats stats;
};

sl_status sl_cache_create(size_t budget_bytes, sl_cache **out) {
    sl_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return sl_fail_nomem();
    const size_t fitting = budget_bytes / (SL_BLOCK_BYTES + sizeof(entry) + sizeof(bucket));
    cache->capacity = (uint32_t)SL_MIN(SL_MAX(fitting, MIN_ENTRIES), MAX_ENTRIES);
    cache->buckets = calloc(cache->capacity, sizeof *cache->buckets);
    cache->entries = calloc((size_t)cache->capacity + 1, sizeof *cache->entries);
    cache->blocks = aligned_alloc(SL_BLOCK_BYTES, cache->capacity * SL_BLOCK_BYTES);
    pthread_mutex_init(&cache->mutex, NULL);
    if (!cache->buckets || !cache->entries || !cache->blocks) {
        sl_cache_destroy(cache);
        return sl_fail_nomem();
    }
    /* Where there are huge pages, a hit in a large cache is spared a walk of the page tables. */
    (void)madvise(cache->blocks, cache->capacity * SL_BLOCK_BYTES, MADV_HUGEPAGE);
    *out = cache;
    return SL_OK;
}

static uint8_t *block_of(const sl_cache *cache, uint32_t number) {
    return cache->blocks + (number - 1) * SL_BLOCK_BYTES;
}

void sl_cache_destroy(sl_cache *cache) {
    if (!cache)
        return;
    size_t used = 0; /* entries are first taken in order, and never become unused again */
    while (cache->entries && used < cache->capacity && cache->entries[used + 1].address != 0)
        used++;
    pthread_mutex_destroy(&cache->mutex);
    sl_free(cache->buckets);
    sl_free_used(cache->entries, used > 0 ? (used + 1) * sizeof(entry) : 0);
    sl_free_used(cache->blocks, used * SL_BLOCK_BYTES);
    sl_free(cache);
}

sl_cache_stats sl_cache_look(sl_cache *cache) {
    pthread_mutex_lock(&cache->mutex);
    const sl_cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->mutex);
    return stats;
}

static bucket *bucket_of(sl_cache *cache, uint64_t address) {
    return &cache->buckets[(uint32_t)address % cache->capacity];
}

/* The link that holds the number of the entry for `address`, or the 0 that ends its bucket. */
static uint32_t *find(sl_cache *cache, uint64_t address) {
    uint32_t *link = &bucket_of(cache, address)->first;
    while (*link != 0 && cache->entries[*link].address != address)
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
        if (candidate->address != 0)
            *find(cache, candidate->address) = candidate->next;
        return cache->hand;
    }
}

bool sl_cache_get(sl_cache *cache, const sl_ref *ref, size_t offset, void *out, size_t size) {
    pthread_mutex_lock(&cache->mutex);
    const uint32_t number = *find(cache, ref->address);
    entry *found = &cache->entries[number];
    const bool hit = number != 0 && memcmp(found->tag, ref->tag, SL_TAG_BYTES) == 0;
    cache->stats.hits += hit;
    cache->stats.misses += !hit;
    if (hit) {
        found->credit = HIT_CREDIT;
        memcpy(out, block_of(cache, number) + offset, size);
    }
    pthread_mutex_unlock(&cache->mutex);
    return hit;
}

void sl_cache_put(sl_cache *cache, const sl_ref *ref, const uint8_t *block) {
    assert(ref->address != 0); /* which marks an unused entry */
    pthread_mutex_lock(&cache->mutex);
    uint32_t number = *find(cache, ref->address);
    if (number == 0) {
        number = evict(cache);
        cache->entries[number] = (entry){.address = ref->address};
        *find(cache, ref->address) = number;
    }
    entry *target = &cache->entries[number];
    memcpy(target->tag, ref->tag, SL_TAG_BYTES);
    target->credit = 0;
    target->name = (sl_block_name){0};
    memcpy(block_of(cache, number), block, SL_BLOCK_BYTES);
    pthread_mutex_unlock(&cache->mutex);
}

void sl_cache_offer(sl_cache *cache, const sl_ref *ref, const uint8_t *block) {
    pthread_mutex_lock(&cache->mutex);
    uint32_t *refused = &bucket_of(cache, ref->address)->refused;
    const bool full = cache->entries[cache->capacity].address != 0;
    const bool wanted =
        !full || *refused == (uint32_t)ref->address || cache->stats.misses % LUCKY_MISS == 0;
    if (!wanted)
        *refused = (uint32_t)ref->address;
    pthread_mutex_unlock(&cache->mutex);
    if (wanted)
        sl_cache_put(cache, ref, block);
}

bool sl_cache_get_named(sl_cache *cache, sl_block_name name, size_t offset, void *out,
                        size_t size) {
    pthread_mutex_lock(&cache->mutex);
    const uint32_t number = bucket_of(cache, name.block_id)->named;
    entry *found = &cache->entries[number];
    const bool hit = found->name.block_id == name.block_id && found->name.version == name.version;
    if (hit) {
        cache->stats.hits++;
        found->credit = HIT_CREDIT;
        memcpy(out, block_of(cache, number) + offset, size);
    }
    pthread_mutex_unlock(&cache->mutex);
    return hit;
}

void sl_cache_name(sl_cache *cache, const sl_ref *ref, sl_block_name name) {
    pthread_mutex_lock(&cache->mutex);
    const uint32_t number = *find(cache, ref->address);
    if (number != 0 && memcmp(cache->entries[number].tag, ref->tag, SL_TAG_BYTES) == 0) {
        cache->entries[number].name = name;
        bucket_of(cache, name.block_id)->named = number;
    }
    pthread_mutex_unlock(&cache->mutex);
}
