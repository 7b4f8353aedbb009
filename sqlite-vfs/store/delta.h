/* The changes since a checkpoint, oldest first, with an index by block id.
 *
 * The writer appends. Each state sees only the first so many, so one delta serves every state up
 * to the next checkpoint. Lookups are thread-safe. */
#pragma once

#include "sqlite-vfs/store/format.h"

typedef struct sl_delta sl_delta;

SL_RESULT sl_delta_create(uint32_t capacity, sl_delta **out);
sl_delta *sl_delta_share(sl_delta *delta);

/* Accepts NULL. */
void sl_delta_release(sl_delta *delta);

/* The latest reference for `block_id` among the first `count` changes. */
bool sl_delta_find(sl_delta *delta, uint32_t count, uint64_t block_id, sl_ref *ref);

const sl_change *sl_delta_at(const sl_delta *delta, uint32_t index);

/* The caller keeps within the capacity. */
void sl_delta_append(sl_delta *delta, const sl_change *change);

/* Forgets all but the first `count` changes. */
void sl_delta_rewind(sl_delta *delta, uint32_t count);

/* The latest change for each block id, sorted, for the caller to free. */
SL_RESULT sl_delta_sorted(sl_delta *delta, sl_change **changes, size_t *count);
