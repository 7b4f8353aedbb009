/* Which blocks of the data file may be written.
 *
 * A block is "live" while the writer's view contains it, and "busy" while anything may still read
 * it. Only blocks that are not busy are handed out. Thread-safe. */
#pragma once

#include "sqlite-vfs/store/format.h"

typedef struct sl_space sl_space;

/* A list of blocks that a commit dropped, and that older states may still contain. */
typedef struct sl_retired sl_retired;

typedef struct {
    uint64_t live_count;
    uint64_t live_end; /* one past the last live block */
    uint64_t busy_count;
    uint64_t busy_end;
} sl_space_usage;

SL_RESULT sl_space_create(sl_space **out);
void sl_space_destroy(sl_space *space);
sl_space_usage sl_space_measure(sl_space *space);
uint64_t sl_space_busy_count(sl_space *space); /* in constant time */

/* While opening: sets what is in use, with nothing to undo or to wait for. */
SL_RESULT sl_space_mark(sl_space *space, uint64_t address, bool used);
SL_RESULT sl_space_load(sl_space *space, uint64_t map_index, const uint8_t map[SL_BLOCK_BYTES]);

/* The stored map has one bit for each live block. */
#define SL_SPACE_MAP_BITS (8 * SL_BLOCK_BYTES)
void sl_space_save(sl_space *space, uint64_t map_index, uint8_t map[SL_BLOCK_BYTES]);

typedef struct {
    uint64_t start;
    size_t count;
} sl_run;

/* For the writer: `wanted` free neighbours before `end`, or as many as a short search finds. */
sl_run sl_space_find_run(sl_space *space, size_t wanted, uint64_t end);

/* The writer's changes, which end in a commit or an abort. Takes the first block off `run`, or if
 * that is empty the lowest free block. */
SL_RESULT sl_space_allocate(sl_space *space, sl_run *run, uint64_t *address);
SL_RESULT sl_space_drop(sl_space *space, const sl_ref *ref);
void sl_space_abort(sl_space *space);

/* Adds what the commit dropped to `retired`. Those blocks stay busy. */
void sl_space_commit(sl_space *space, sl_retired **retired);

/* Frees the blocks in `retired`, except those that the state with sequence `older_sequence`
 * contains: they move to `older`. That is NULL if there is no such state. */
void sl_space_release(sl_space *space, sl_retired *retired, uint64_t older_sequence,
                      sl_retired **older);
