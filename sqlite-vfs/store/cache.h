/* The bounded plaintext cache that all connections share.
 *
 * An entry answers only to its reference, or to a name that holds a version. Blocks never change,
 * so nothing is ever invalidated. Thread-safe, and free of system calls unless threads collide. */
#pragma once

#include "sqlite-vfs/store/format.h"

typedef struct sl_cache sl_cache;

typedef struct {
    uint64_t hits;
    uint64_t misses;
} sl_cache_stats;

SL_RESULT sl_cache_create(size_t budget_bytes, sl_cache **out);
void sl_cache_destroy(sl_cache *cache);
sl_cache_stats sl_cache_look(sl_cache *cache);

/* Copies part of the block to `out`, if it is there. */
bool sl_cache_get(sl_cache *cache, const sl_ref *ref, size_t offset, void *out, size_t size);
void sl_cache_put(sl_cache *cache, const sl_ref *ref, const uint8_t *block);

/* As sl_cache_put, after a miss. A full cache takes the block only if it was also missed a short
 * while ago, so that what is seldom read costs no copy and pushes nothing out. */
void sl_cache_offer(sl_cache *cache, const sl_ref *ref, const uint8_t *block);

/* A block of a volume, for as long as that has this version. */
typedef struct {
    uint64_t block_id;
    uint64_t version;
} sl_block_name;

/* A short cut past the page map, for a block that has been read under that name before. */
bool sl_cache_get_named(sl_cache *cache, sl_block_name name, size_t offset, void *out, size_t size);
void sl_cache_name(sl_cache *cache, const sl_ref *ref, sl_block_name name);
