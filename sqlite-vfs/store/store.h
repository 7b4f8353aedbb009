/* The sealed store: a few volumes of bytes that commit together, kept secret, intact and fresh on
 * an untrusted disk. It knows nothing of SQLite. Any number of threads may read snapshots while
 * one has the writer's turn. */
#pragma once

#include "sqlite-vfs/store/cache.h"
#include "sqlite-vfs/store/epochs.h"
#include "sqlite-vfs/store/format.h"
#include "sqlite-vfs/store/storage.h"
#include "sqlite-vfs/store/turn.h"

typedef struct sl_store sl_store;
typedef struct sl_snapshot sl_snapshot;
typedef struct sl_txn sl_txn;

/* Bytes that a root carries for the caller, readable without the key: its key slots. */
typedef struct {
    size_t size;
    uint8_t bytes[SL_ENVELOPE_MAX_BYTES];
} sl_envelope;

/* --- Opening and closing --- */

typedef struct {
    size_t cache_bytes;
    uint32_t log_records; /* for a new store; 0 is the default */
} sl_store_options;

/* Whether there is no database here yet: at most an unfinished creation, which no counter names.
 * With no counter in `storage`, as far as the files alone can tell. */
SL_RESULT sl_store_is_vacant(sl_storage storage, bool *vacant);

/* The envelopes of the whole root slots, unauthenticated; of size 0 for any other slot. */
SL_RESULT sl_store_read_envelopes(sl_storage storage, sl_envelope envelopes[2]);

/* Makes a database in vacant storage, for sl_store_open to finish. `envelope` may be NULL. */
SL_RESULT sl_store_create(sl_storage storage, sl_store_options options,
                          const uint8_t database_id[SL_ID_BYTES], const uint8_t key[SL_KEY_BYTES],
                          const sl_envelope *envelope);

typedef struct {
    sl_status (*fill)(void *context, sl_txn *txn);
    void *context;
    const uint8_t *replaced_id; /* a database that loses its counter to the new one, or NULL */
} sl_filling;

/* As sl_store_create, with content. The counter is touched only once all of that is on disk. */
SL_RESULT sl_store_create_filled(sl_storage storage, sl_store_options options,
                                 const uint8_t database_id[SL_ID_BYTES],
                                 const uint8_t key[SL_KEY_BYTES], const sl_envelope *envelope,
                                 const sl_filling *filling);

/* Opens exactly the state that the counter names, and fences off every other copy. A refusal
 * changes nothing. */
SL_RESULT sl_store_open(sl_storage storage, sl_store_options options,
                        const uint8_t key[SL_KEY_BYTES], sl_store **out);

/* Opens one state of the files for sl_store_snapshot alone. It changes nothing and asks no counter,
 * so the caller answers for the choice. The state must be the end of a commit. Close `out` after a
 * failure too. */
SL_RESULT sl_store_inspect(sl_storage storage, const uint8_t key[SL_KEY_BYTES],
                           const sl_counter_value *state, sl_store **out);

/* Needs every snapshot released and no transaction open. Accepts NULL. */
void sl_store_close(sl_store *store);

const uint8_t *sl_store_id(const sl_store *store);

/* Of this opening: one more than that of the opening before. */
uint64_t sl_store_epoch(const sl_store *store);

/* Only while no other thread uses the store. */
SL_RESULT sl_store_resize_cache(sl_store *store, size_t cache_bytes);

/* The newest root's envelope. Not while another thread replaces the key. */
const sl_envelope *sl_store_envelope(const sl_store *store);

/* --- Reading --- */

/* The anchored state, which stays readable until it is released. */
SL_RESULT sl_store_snapshot(sl_store *store, sl_snapshot **out);

/* Returns its argument, which must now be released once more. */
sl_snapshot *sl_snapshot_share(sl_snapshot *snapshot);

/* Accepts NULL. */
void sl_snapshot_release(sl_snapshot *snapshot);

uint64_t sl_snapshot_sequence(const sl_snapshot *snapshot);
uint64_t sl_snapshot_size(const sl_snapshot *snapshot, unsigned volume);

/* Equal in two snapshots of one open store only if the volume's content is. Never 0. */
uint64_t sl_snapshot_version(const sl_snapshot *snapshot, unsigned volume);

/* Bytes past the volume's end read as zeros. */
SL_RESULT sl_snapshot_read(const sl_snapshot *snapshot, unsigned volume, uint64_t offset, void *out,
                           size_t size);

/* Reads one whole block, and does not put it into the cache. */
SL_RESULT sl_snapshot_read_once(const sl_snapshot *snapshot, unsigned volume, uint64_t index,
                                uint8_t out[SL_BLOCK_BYTES]);

/* --- Writing --- */

/* Succeeds if commits are possible, after settling any swap whose outcome is unknown. */
SL_RESULT sl_store_ready(sl_store *store);

/* Takes the writer's turn. The transaction builds on the latest commit, anchored or not.
 * Whoever has been cancelled gets SL_BUSY, even if the turn is free. */
SL_RESULT sl_txn_begin(sl_store *store, sl_patience patience, sl_txn **out);

/* The state that the transaction builds on, to be released. Show it to nobody before
 * sl_store_await has succeeded for its sequence. */
sl_snapshot *sl_txn_base(sl_txn *txn);

/* Once a change has failed, so does everything else until the changes are discarded. */
uint64_t sl_txn_size(const sl_txn *txn, unsigned volume);
SL_RESULT sl_txn_read(sl_txn *txn, unsigned volume, uint64_t offset, void *out, size_t size);
SL_RESULT sl_txn_write(sl_txn *txn, unsigned volume, uint64_t offset, const void *data,
                       size_t size);
SL_RESULT sl_txn_truncate(sl_txn *txn, unsigned volume, uint64_t size);
bool sl_txn_has_changes(const sl_txn *txn);

/* Both keep the turn and leave no changes. A commit that succeeds is the new base, but is neither
 * durable nor visible to readers before sl_store_await; one that fails never happened. */
SL_RESULT sl_txn_commit(sl_txn *txn, uint64_t *sequence);
void sl_txn_discard(sl_txn *txn);

/* Discards any changes, and gives up the turn. */
void sl_txn_end(sl_txn *txn);

/* Returns once `sequence` is anchored. Threads that wait together share one sync and one swap.
 * After SL_COMMIT_UNKNOWN it may yet be anchored; after any other error it never will be. */
SL_RESULT sl_store_await(sl_store *store, uint64_t sequence);

/* Likewise, after giving up the turn. If other clients are writing, their commits get a few
 * milliseconds to join this one's sync and swap. */
SL_RESULT sl_store_await_batch(sl_store *store, uint64_t sequence);

/* For the result of a wait on a commit that is not the caller's own, which leaves
 * nothing of the caller's in doubt. */
SL_RESULT sl_earlier_commit_result(sl_status status);

/* --- Freshness --- */

/* Succeeds if a read of the counter that began after the call shows this to be the live copy, so
 * that a snapshot taken next has every commit acknowledged before. Callers share reads. */
SL_RESULT sl_store_check(sl_store *store);

/* Of the anchored state. */
sl_position sl_store_position(sl_store *store);

/* SL_STALE unless the anchored state is, or comes after, a position that a client has seen. */
SL_RESULT sl_store_expect(sl_store *store, const sl_position *seen);

/* --- Statistics --- */

#define SL_ANCHOR_FIRST_US UINT64_C(250)
#define SL_ANCHOR_BUCKETS 17 /* each ends at twice the one before, and the last has no end */
#define SL_ANCHOR_SAMPLES 10

typedef struct {
    uint64_t commits;                    /* that were anchored */
    uint64_t anchors[SL_ANCHOR_BUCKETS]; /* timed waits for that, by their length */
    uint64_t anchor_us;                  /* their sum */
    uint64_t damaged_reads;
    sl_cache_stats cache;
} sl_store_stats;

/* A clock can be a system call, so only the next SL_ANCHOR_SAMPLES waits after this are timed. */
sl_store_stats sl_store_take_stats(sl_store *store);
sl_turn_stats sl_store_turn_stats(sl_store *store);

typedef struct {
    uint64_t live_bytes;
    uint64_t pinned_bytes; /* that only older states contain */
} sl_store_space;

sl_store_space sl_store_measure(sl_store *store);

/* --- Maintenance --- */

/* Shrinks the data file if much of it is free. Takes the turn in short steps. */
SL_RESULT sl_store_compact(sl_store *store, sl_patience patience);

/* Commits the transaction under a new master key and envelope, which replace the old in both root
 * slots. If the disk is too full to begin, the old key stays. After any other failure nothing more
 * is committed, and the store opens under one of the keys. */
SL_RESULT sl_txn_replace_key(sl_txn *txn, const uint8_t key[SL_KEY_BYTES],
                             const sl_envelope *envelope);

typedef struct {
    sl_status (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
} sl_progress;

/* Gives every block a new key, and blanks the log, which lists old ones. Takes the turn in short
 * steps. After a change of the master key, the old one then leads to nothing in the files. */
SL_RESULT sl_store_reseal(sl_store *store, sl_patience patience, sl_progress progress);

/* Checks the stored root and log, which an open store otherwise never reads again. */
SL_RESULT sl_store_verify_chain(sl_store *store, sl_patience patience);

typedef struct {
    uint64_t address; /* in the data file */
    unsigned volume;
    bool is_node;
    uint64_t first_index; /* the volume's blocks that are lost with it */
    uint64_t count;
} sl_damage;

typedef struct {
    sl_status (*progress)(void *context, uint64_t checked, uint64_t total);
    sl_status (*damaged)(void *context, const sl_damage *damage);
    void *context;
} sl_verifier;

/* Reads every block of the snapshot from the host. Damage goes to the verifier, not the result. */
SL_RESULT sl_snapshot_verify(const sl_snapshot *snapshot, const sl_verifier *verifier);

/* --- The archive: all of these need a store that was opened with a bucket --- */

typedef struct {
    bool required; /* no swap comes before its segments are stored */
    bool failing;  /* the latest segment has not been stored */
    char cause[SL_MESSAGE_BYTES];
    uint64_t gaps; /* how often writes were dropped, before it was required */
    uint64_t segments;
    uint64_t segment_bytes;
    uint64_t base_parts;
    uint64_t base_bytes;
} sl_archive_stats;

sl_archive_stats sl_store_archive_stats(sl_store *store);

/* From now on the archive is required, unless it has had more than these `gaps`. After an opening,
 * call it before the first commit if an earlier opening has called it. */
SL_RESULT sl_txn_require_archive(sl_txn *txn, uint64_t gaps);

/* While the archive is failing only this tries it, so that nothing else waits for it. It then
 * anchors the commits that were left in doubt. */
SL_RESULT sl_store_resume_archive(sl_store *store);

/* Puts the first segment again, to see whether `bucket` takes it. */
SL_RESULT sl_store_try_archive(sl_store *store, sl_bucket *bucket);

/* Makes a checkpoint, and puts all its blocks. It holds the turn only for the checkpoint. */
SL_RESULT sl_store_put_base(sl_store *store, sl_patience patience, sl_progress progress,
                            sl_archive_stats *at_checkpoint);
