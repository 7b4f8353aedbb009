/* Making a database: first its files, flagged unborn, and then its counter. */
#include "sqlite-vfs/store/internal.h"

#include <string.h>

#define ZERO_RUN_BLOCKS 16

#define fail_occupied() sl_fail(SL_INVALID, "there is a database or a counter here already")

typedef struct {
    size_t root_size;
    bool disposable; /* the files hold at most an unfinished creation, which no counter names */
    bool has_counter;
    sl_counter_value counter;
} site;

static bool is_named(const site *found, const sl_link *root) {
    if (found->counter.epoch > 0)
        return memcmp(root->database_id, found->counter.database_id, SL_ID_BYTES) == 0;
    return found->has_counter && memcmp(root->digest, found->counter.digest, SL_DIGEST_BYTES) == 0;
}

static sl_status survey(sl_storage storage, site *found) {
    *found = (site){0};
    if (storage.counter)
        SL_TRY(sl_counter_read(storage.counter, &found->counter, &found->has_counter));
    if (!found->has_counter)
        found->counter = (sl_counter_value){0};

    uint8_t bytes[2 * SL_ROOT_BYTES];
    uint64_t blocks_size = 0;
    sl_link root;
    SL_TRY(sl_file_read(storage.root, 0, bytes, sizeof bytes, &found->root_size));
    SL_TRY(sl_file_size(storage.blocks, &blocks_size));

    /* Creation writes slot 0 and then the log. Unless it fills the database, it writes slot 1 only
     * once the counter exists. Any other files have been a database. */
    const bool one_slot = found->root_size <= SL_ROOT_BYTES;
    if (sl_link_inspect(&root, SL_LINK_ROOT, bytes) != SL_LINK_WHOLE) {
        found->disposable = one_slot && blocks_size == 0;
        return SL_OK;
    }
    found->disposable = root.unborn && (one_slot || root.filled);
    bool named = is_named(found, &root);
    if (sl_link_inspect(&root, SL_LINK_ROOT, bytes + SL_ROOT_BYTES) == SL_LINK_WHOLE)
        named |= is_named(found, &root);
    found->disposable &= !named || blocks_size == 0;
    return SL_OK;
}

/* A creation's swap can land after the next creation has overwritten its files. Epoch 0 shows that
 * nobody ever opened what the counter names, so nothing is lost by starting again. */
static bool is_vacant(const site *found) {
    return found->disposable &&
           (!found->has_counter || (found->counter.epoch == 0 && found->root_size > 0));
}

sl_status sl_store_is_vacant(sl_storage storage, bool *vacant) {
    site found;
    const sl_status status = survey(storage, &found);
    *vacant = is_vacant(&found);
    return status;
}

/* Commits overwrite the log in place, which syncs faster and cannot run out of room. */
sl_status sl_log_blank(sl_file *file, uint64_t blocks) {
    static const uint8_t zeros[ZERO_RUN_BLOCKS * SL_BLOCK_BYTES];
    for (uint64_t at = 0; at < blocks; at += ZERO_RUN_BLOCKS)
        SL_TRY(sl_file_write(file, at * SL_BLOCK_BYTES, zeros,
                             SL_MIN(blocks - at, ZERO_RUN_BLOCKS) * SL_BLOCK_BYTES));
    return SL_OK;
}

static sl_link first_root(sl_store_options options, const uint8_t *database_id,
                          const sl_envelope *envelope) {
    sl_link root = {
        .kind = SL_LINK_ROOT,
        .unborn = true,
        .sequence = 1,
        .envelope = envelope ? envelope->bytes : NULL,
        .envelope_size = envelope ? envelope->size : 0,
        .log_records = options.log_records ? options.log_records : SL_LOG_RECORDS_DEFAULT,
    };
    memcpy(root.database_id, database_id, SL_ID_BYTES);
    return root;
}

/* The files are disposable after each step. `first` is the counter's value that names them. */
static sl_status lay_out(sl_storage storage, const site *found, sl_link *root, const uint8_t *key,
                         sl_counter_value *first) {
    if (root->log_records > SL_LOG_RECORDS_MAX)
        return sl_fail(SL_INVALID, "a log holds at most %d records", SL_LOG_RECORDS_MAX);
    uint8_t bytes[SL_ROOT_BYTES];
    SL_TRY(sl_link_seal(root, key, bytes));
    *first = (sl_counter_value){.sequence = root->sequence};
    memcpy(first->database_id, root->database_id, SL_ID_BYTES);
    memcpy(first->digest, root->digest, SL_DIGEST_BYTES);

    SL_TRY(sl_file_truncate(storage.blocks, 0));
    SL_TRY(sl_file_sync(storage.blocks));
    if (found->root_size > SL_ROOT_BYTES) {
        SL_TRY(sl_file_truncate(storage.root, SL_ROOT_BYTES));
        SL_TRY(sl_file_sync(storage.root));
    }
    SL_TRY(sl_file_write(storage.root, 0, bytes, sizeof bytes));
    SL_TRY(sl_file_sync(storage.root));
    SL_TRY(sl_log_blank(storage.blocks, 2 * (uint64_t)root->log_records));
    return sl_file_sync(storage.blocks);
}

sl_status sl_store_create(sl_storage storage, sl_store_options options,
                          const uint8_t database_id[SL_ID_BYTES], const uint8_t key[SL_KEY_BYTES],
                          const sl_envelope *envelope) {
    site found;
    SL_TRY(survey(storage, &found));
    if (!is_vacant(&found))
        return fail_occupied();
    sl_link root = first_root(options, database_id, envelope);
    sl_counter_value first;
    SL_TRY(lay_out(storage, &found, &root, key, &first));
    bool in_doubt = false;
    return sl_counter_advance(storage.counter, found.has_counter ? &found.counter : NULL, &first,
                              &in_doubt);
}

/* Commits the content as the second root, and moves `first` on to name that. The turn is never
 * given up, since the store is closed next. */
static sl_status fill(sl_store *store, const sl_filling *filling, sl_counter_value *first) {
    sl_txn *txn = NULL;
    SL_TRY(sl_store_recover(store, first));
    SL_TRY(sl_txn_begin(store, (sl_patience){0}, &txn));
    SL_TRY(filling->fill(filling->context, txn));
    txn->checkpoint = true;
    SL_TRY(sl_txn_commit(txn, &first->sequence));
    memcpy(first->digest, store->head->tip.digest, SL_DIGEST_BYTES);
    SL_TRY(sl_file_sync(store->storage.blocks));
    return sl_file_sync(store->storage.root);
}

sl_status sl_store_create_filled(sl_storage storage, sl_store_options options,
                                 const uint8_t database_id[SL_ID_BYTES],
                                 const uint8_t key[SL_KEY_BYTES], const sl_envelope *envelope,
                                 const sl_filling *filling) {
    site found;
    SL_TRY(survey(storage, &found));
    if (filling->replaced_id ? !found.disposable : !is_vacant(&found))
        return fail_occupied();
    SL_TRY(sl_counter_check_replaceable(&found.counter, filling->replaced_id));
    sl_link root = first_root(options, database_id, envelope);
    root.filled = true;
    sl_counter_value first;
    SL_TRY(lay_out(storage, &found, &root, key, &first));

    sl_store *store = NULL;
    sl_status status = sl_store_allocate(storage, options, key, &store);
    if (status == SL_OK)
        status = fill(store, filling, &first);
    sl_store_close(store);
    SL_TRY(status);
    return sl_counter_take_over(storage.counter, filling->replaced_id, &first);
}
