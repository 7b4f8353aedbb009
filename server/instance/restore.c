/* Going back on purpose: a new database with the content of a backup, or of one state of another
 * data directory. Both fill a scratch store first, so that all is verified before anything lasts.
 */
#include "counters/remote/remote_counter.h"
#include "server/instance/internal.h"
#include "server/instance/scratch.h"

#include <stdio.h>
#include <string.h>

#define PATH_BYTES 256

typedef struct {
    sl_instance *instance;
    const sl_restoration *terms;
    sl_backup_counter old; /* of the database that is replaced */
    bool must_retire;      /* that is not the charter's counter, and is to be reached */
    sl_scratch scratch;

    sl_backup backup;

    /* Or, for an adoption. */
    sl_storage files;
    sl_secrets secrets;
    sl_store *store;
    sl_snapshot *state;
} restoring;

static sl_status fail_other_counter(void) {
    return sl_fail(SL_COUNTER, "that counter is not the one that the database had; give "
                               "--old-counter with the old one's address, or `lost`");
}

/* A data directory does not name its counter, and a wrong one would fence nothing. */
static sl_status expect_used(const restoring *work, sl_counter *counter) {
    bool used = true;
    if (work->state)
        SL_TRY(sl_remote_counter_is_used(counter, &used));
    return used ? SL_OK : fail_other_counter();
}

/* Leaves it a value of epoch 0, which names no state of any database. */
static sl_status retire_old_counter(const restoring *work) {
    const sl_attempt *attempt = &work->instance->attempt;
    const sl_restoration *terms = work->terms;
    const sl_register_settings settings = {work->old.pin, work->old.credentials,
                                           terms->old_location};
    sl_counter *counter = NULL;
    SL_TRY(sl_remote_counter_open(work->old.kind, &settings, attempt->secrets.identity_seed,
                                  &counter));
    sl_remote_counter_replace(counter, terms->replaced_id);
    sl_status status = expect_used(work, counter);
    if (status == SL_OK)
        status = sl_counter_take_over(counter, terms->replaced_id, &(sl_counter_value){0});
    sl_counter_close(counter);
    if (status != SL_OK)
        return sl_fail(SL_COUNTER, "the old counter could not be retired (%s)", sl_cause());
    return SL_OK;
}

static sl_status fill_scratch(void *context, sl_txn *txn) {
    restoring *work = context;
    SL_TRY(work->state ? sl_copy_volumes(work->state, txn)
                       : sl_backup_load(&work->backup, txn, work->terms->digest));
    return sl_audit_append(txn,
                           (sl_act){work->instance->attempt.names,
                                    work->state ? "adopt" : "restore", work->terms->command, 0});
}

static sl_status fill_from_scratch(void *context, sl_txn *txn) {
    restoring *work = context;
    SL_TRY(sl_scratch_copy(&work->scratch, txn));
    if (work->must_retire)
        return retire_old_counter(work);
    if (work->terms->old_counter_lost)
        return SL_OK;
    if (sl_instance_has_file_counter(work->instance))
        return work->secrets.credentials_size > 0 ? fail_other_counter() : SL_OK;
    return expect_used(work, work->instance->storage.counter);
}

static sl_status fill_and_make(restoring *work, bool same_counter) {
    sl_instance *instance = work->instance;
    SL_TRY(
        sl_scratch_make(&work->scratch, &instance->setup, &(sl_filling){fill_scratch, work, NULL}));
    return sl_instance_make(instance, same_counter ? work->old.credentials : (sl_reader){0},
                            &(sl_filling){fill_from_scratch, work, work->terms->replaced_id});
}

static bool is_charters(const sl_charter *charter, const sl_backup_counter *old) {
    return strcmp(old->kind, charter->counter_kind) == 0 &&
           old->pin.left == charter->counter_pin_size &&
           memcmp(old->pin.at, charter->counter_pin, old->pin.left) == 0;
}

static sl_status finish(restoring *work, sl_status status) {
    sl_instance *instance = work->instance;
    sl_scratch_close(&work->scratch);
    sl_snapshot_release(work->state);
    sl_store_close(work->store);
    sl_storage_close(&work->files);
    sl_wipe(work, sizeof *work);
    return sl_attempt_end(instance, status);
}

/* --- From a backup --- */

static sl_status restore(restoring *work, sl_backup_source source) {
    sl_instance *instance = work->instance;
    sl_attempt *attempt = &instance->attempt;

    /* Until the scratch store is whole, what the upload says is unverified, and can only be
     * refused. */
    SL_TRY(sl_backup_open(&work->backup, source, attempt->shares, attempt->share_count));
    SL_TRY(sl_instance_expect_mode(instance, work->backup.sizes[SL_VOLUME_ORAM_MAP] > 0, "backup"));
    work->old = work->backup.counter;
    const bool same_counter = is_charters(instance->setup.charter, &work->old);
    /* A file is not the enclave's to find, and whoever can keep it can also put it back. */
    work->must_retire =
        !same_counter && strcmp(work->old.kind, "file") != 0 && !work->terms->old_counter_lost;
    if (work->must_retire && !work->terms->old_location)
        return sl_fail(SL_INVALID, "the backup's database had another counter, which must be "
                                   "retired; give --old-counter with its address, or `lost`");
    return fill_and_make(work, same_counter);
}

sl_status sl_instance_restore(sl_instance *instance, const sl_restoration *restoration,
                              sl_backup_source source) {
    restoring work = {.instance = instance, .terms = restoration};
    sl_attempt_begin(instance);
    sl_status status = sl_instance_start_birth(instance, NULL, restoration->command);
    if (status == SL_OK && !instance->standing.store)
        status = restore(&work, source);
    return finish(&work, status);
}

/* --- From a data directory --- */

static sl_status open_source(const sl_instance *instance, sl_storage *files,
                             sl_envelope envelopes[2]) {
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/" SL_SOURCE_DIRECTORY, instance->setup.data_directory);
    SL_TRY(sl_storage_open(path, NULL, files));
    return sl_store_read_envelopes(*files, envelopes);
}

sl_status sl_instance_source_slots(sl_instance *instance, sl_envelope envelopes[2]) {
    sl_storage files;
    const sl_status status = open_source(instance, &files, envelopes);
    sl_storage_close(&files);
    return status;
}

/* SL_LOCKED unless these are the key slots of that state's own root, and the shares are for them.
 */
static sl_status try_slots(restoring *work, const sl_envelope *envelope,
                           const sl_counter_value *state) {
    const sl_attempt *attempt = &work->instance->attempt;
    sl_key_slots slots;
    sl_store_close(work->store);
    work->store = NULL;
    if (sl_key_slots_parse(envelope->bytes, envelope->size, &slots) != SL_OK ||
        memcmp(slots.database_id, state->database_id, SL_ID_BYTES) != 0 ||
        attempt->share_count < slots.shares.threshold)
        return SL_LOCKED;
    SL_TRY(sl_key_slots_recover(&slots, attempt->shares, attempt->share_count, &work->secrets));
    return sl_store_inspect(work->files, work->secrets.master_key, state, &work->store);
}

static sl_status adopt(restoring *work, const sl_adoption *adoption) {
    sl_instance *instance = work->instance;
    sl_envelope envelopes[2];
    SL_TRY(open_source(instance, &work->files, envelopes));
    sl_status status = try_slots(work, &envelopes[0], &adoption->state);
    if (status == SL_LOCKED)
        status = try_slots(work, &envelopes[1], &adoption->state);
    if (status == SL_LOCKED)
        return sl_fail(SL_LOCKED, "the shares are too few, or are not of the key of that state");
    SL_TRY(status);
    SL_TRY(sl_store_snapshot(work->store, &work->state));
    SL_TRY(sl_instance_expect_mode(instance, sl_snapshot_size(work->state, SL_VOLUME_ORAM_MAP) > 0,
                                   "database"));
    work->old = (sl_backup_counter){
        adoption->old_kind, adoption->old_pin,
        sl_reader_of(work->secrets.credentials, work->secrets.credentials_size)};
    work->must_retire = adoption->old_kind && !is_charters(instance->setup.charter, &work->old);
    return fill_and_make(work, !work->must_retire && !work->terms->old_counter_lost &&
                                   !sl_instance_has_file_counter(instance));
}

sl_status sl_instance_adopt(sl_instance *instance, const sl_adoption *adoption) {
    restoring work = {.instance = instance, .terms = &adoption->terms};
    sl_attempt_begin(instance);
    sl_status status = sl_instance_start_birth(instance, NULL, adoption->terms.command);
    if (status == SL_OK && !instance->standing.store)
        status = adopt(&work, adoption);
    return finish(&work, status);
}
