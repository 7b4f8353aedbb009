/* The bounded plaintext cache that all connections share.
 *
 * An entry answers only to the reference that it was stored under, and blocks never change, so
 * nothing is ever invalidated. Thread-safe, and free of system calls unless threads collide. */
#pragma once

#include "sqlite-vfs/store/format.h"

typedef struct sl_cache sl_cache;

/* How many sweeps of the clock an unused entry survives. */
typedef enum {
    SL_CACHE_DATA = 1,
    SL_CACHE_NODE = 3, /* one node serves many reads */
} sl_cache_weight;

typedef struct {
    uint64_t hits;
    uint64_t misses;
} sl_cache_stats;

SL_RESULT sl_cache_create(size_t budget_bytes, sl_cache **out);
void sl_cache_destroy(sl_cache *cache);
sl_cache_stats sl_cache_look(sl_cache *cache);

/* Copies part of the block to `out`, if it is there. */
bool sl_cache_get(sl_cache *cache, const sl_ref *ref, size_t offset, void *out, size_t size);
void sl_cache_put(sl_cache *cache, const sl_ref *ref, const uint8_t *block, sl_cache_weight weight);
