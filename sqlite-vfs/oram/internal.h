/* What the parts of the ORAM share, and the rules that they keep together.
 *
 * 1. Each block of the file has a leaf, and lies in a bucket on the path to it, or in the stash, or
 *    in the pool while its bucket is open. Block 0, which every transaction needs, lies apart.
 * 2. A leaf is uniform, and the host has learnt nothing of it. An access shows it, and replaces it.
 * 3. If that replacement may be lost, the ORAM is `exposed`, and is shuffled before any access.
 * 4. What is asked of the store follows from the capacity, the leaves shown and the padded counts.
 *    An empty slot is read and written like any other. The store's own choices, its cache's too,
 *    then follow from those alone. */
#pragma once

#include "sqlite-vfs/oram/draft.h"
#include "sqlite-vfs/oram/oram.h"

#include <assert.h>

#define SL_BUCKET_SLOTS 4
#define SL_STASH_BUCKETS 24 /* 96 slots: docs/guide/oblivious.md gives the bound */
#define SL_CAPACITY_MIN 128
#define SL_CAPACITY_MAX (UINT32_C(1) << 30)

/* A block of the file, in a list. */
typedef struct sl_block {
    struct sl_block *next;
    uint32_t index;
    const uint8_t *content; /* `own`, or borrowed for as long as the block lives */
    uint8_t own[];
} sl_block;

/* What is stored ahead of the directory. */
typedef struct {
    uint32_t capacity; /* in blocks: a power of two, and twice the number of leaves */
    uint32_t stash_buckets;
    uint64_t size_bytes;
    uint8_t clean_id[SL_ID_BYTES]; /* the database, since a backup carries this to others */
    uint64_t clean_epoch;          /* the one opening of it that needs no shuffle, or 0 */
} sl_oram_header;

/* All but the first two belong to the holder of the turn. */
struct sl_oram {
    sl_store *store;
    size_t memory_blocks;

    bool exposed;
    sl_oram_header header;
    uint8_t first_block[SL_BLOCK_BYTES]; /* kept, or the store could count its reads */
    uint32_t *leaves;                    /* the position map; its stored form is the directory */
    bool *open;                          /* for each bucket: whether its blocks are in the pool */
    size_t random_left;
    uint32_t random[64];

    sl_txn *txn; /* NULL between transactions */
    sl_oram_terms *terms;
    const atomic_bool *cancelled; /* or NULL */
    sl_status failure; /* of the ORAM, which then does nothing more in this transaction */
    char failure_message[SL_MESSAGE_BYTES];
    sl_draft draft;
    bool changed;
    bool change_failed;

    sl_block *pool;
    size_t open_count; /* with any bucket, the stash is open too */
    bool resident;     /* after a linear pass: `copy` has every block */
    sl_sparse copy;
    uint32_t budget;     /* the statement's, fixed at its first access */
    uint64_t accesses;   /* the statement's */
    uint64_t path_count; /* the transaction's */
};

static inline uint32_t sl_leaf_count(const sl_oram *oram) {
    return oram->header.capacity / 2;
}

/* Buckets are numbered from left to right, and so a subtree's are neighbours. This is the one above
 * the `span` leaves that begin at `first`. The stash's come after the tree's. */
static inline uint32_t sl_bucket_above(uint32_t first, uint32_t span) {
    return 2 * first + span - 1;
}

static inline uint32_t sl_tree_buckets(const sl_oram *oram) {
    return oram->header.capacity - 1;
}

static inline bool sl_fits_memory(const sl_oram *oram) {
    return oram->header.capacity <= oram->memory_blocks;
}

static inline void sl_block_push(sl_block **list, sl_block *block) {
    block->next = *list;
    *list = block;
}

static inline sl_block *sl_block_pop(sl_block **list) {
    sl_block *first = *list;
    *list = first->next;
    return first;
}

/* invariants.c: for use inside assert. They stop at the rule that is broken, or else give true. */
bool sl_oram_is_sound(const sl_oram *oram);
bool sl_blocks_lie_under(const sl_oram *oram, const sl_block *list, uint32_t first, uint32_t span);

/* layout.c. A function that takes a list frees what it has written, and leaves the rest there. */
SL_RESULT sl_header_load(sl_oram *oram);
SL_RESULT sl_header_save(sl_txn *txn, const sl_oram_header *header);
SL_RESULT sl_first_block_load(sl_oram *oram);
SL_RESULT sl_first_block_save(sl_oram *oram);
SL_RESULT sl_leaves_load(sl_oram *oram);
SL_RESULT sl_bucket_read(sl_oram *oram, uint32_t bucket, sl_block **list);
SL_RESULT sl_bucket_write(sl_oram *oram, uint32_t bucket, sl_block **list);
SL_RESULT sl_stash_write(sl_oram *oram, sl_block **list);

/* tree.c */
SL_RESULT sl_block_add(sl_block **list, uint32_t index, const uint8_t *borrowed);
void sl_blocks_free(sl_block **list);

/* Gives every block a new leaf, with all buckets closed. */
SL_RESULT sl_leaves_draw(sl_oram *oram);

typedef struct {
    uint32_t span; /* asked for more blocks at each subtree of so many leaves, or 0 */
    sl_status (*more)(void *context, uint32_t first_leaf, sl_block **list);
    void *context;
} sl_supply;

/* Writes each open bucket, with the blocks as deep as they can go, and then the stash. */
SL_RESULT sl_tree_write(sl_oram *oram, sl_supply supply);

/* access.c. Block 0 stands for a dummy. `out` and `replacement` may be NULL. */
SL_RESULT sl_access(sl_oram *oram, uint32_t index, uint8_t *out, const uint8_t *replacement);
SL_RESULT sl_check_budget(sl_oram *oram, uint64_t more_accesses);
SL_RESULT sl_pad(sl_oram *oram);
SL_RESULT sl_evict(sl_oram *oram);

/* shuffle.c. Both need all buckets closed. */
SL_RESULT sl_linear_pass(sl_oram *oram);

/* Writes a new tree, with the draft's changes and room for them. */
SL_RESULT sl_rebuild(sl_oram *oram);
