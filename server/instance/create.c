/* A new database, empty or from a backup. Either gets the id that the challenge announced. */
#include "counters/remote/remote_counter.h"
#include "server/instance/internal.h"
#include "server/instance/scratch.h"

#include <sodium.h>
#include <string.h>

#define TPM_SECRET_BYTES 32

/* A TPM's secret lets whoever knows it turn the counter back, so nobody need bring one. An earlier
 * attempt may have defined the index, with a secret that only its key slots know. */
static void make_tpm_secret(sl_instance *instance) {
    sl_secrets *secrets = &instance->attempt.secrets;
    for (unsigned i = 0; i < instance->candidate_count; i++)
        if (sl_key_slots_unseal(&instance->candidates[i].slots, instance->setup.platform,
                                secrets) == SL_OK)
            return;
    secrets->credentials_size = TPM_SECRET_BYTES;
    sl_random(secrets->credentials, TPM_SECRET_BYTES);
}

/* `kept` are a backup's credentials for this same counter, or empty. */
static sl_status choose_credentials(sl_instance *instance, sl_reader kept) {
    sl_secrets *secrets = &instance->attempt.secrets;
    const bool is_tpm = strcmp(instance->setup.charter->counter_kind, "tpm") == 0;
    secrets->credentials_size = kept.left;
    sl_get_bytes(&kept, secrets->credentials, kept.left);
    if (!is_tpm || secrets->credentials_size == 0) /* an index keeps the secret in the backup */
        sl_instance_take_credentials(instance);
    if (is_tpm && secrets->credentials_size == 0)
        make_tpm_secret(instance);
    if (secrets->credentials_size == 0 && !sl_instance_has_file_counter(instance))
        return sl_fail(SL_COUNTER, "the server has not been given the counter's credentials");
    return SL_OK;
}

static sl_status make(sl_instance *instance, sl_reader kept, const sl_filling *filling) {
    sl_secrets *secrets = &instance->attempt.secrets;
    sl_envelope envelope;
    SL_TRY(choose_credentials(instance, kept));
    memcpy(secrets->identity_seed, instance->secrets.identity_seed, SL_KEY_BYTES);
    SL_TRY(sl_instance_new_key(instance, &envelope));
    SL_TRY(sl_instance_reach_counter(instance));
    if (filling->replaced_id && !sl_instance_has_file_counter(instance))
        sl_remote_counter_replace(instance->storage.counter, filling->replaced_id);
    instance->interrupted = true; /* unless it succeeds */
    SL_TRY(sl_store_create_filled(instance->storage, instance->setup.store_options,
                                  instance->challenge.database_id, secrets->master_key, &envelope,
                                  filling));
    return sl_instance_serve(instance, NULL);
}

/* Starts the attempt, if one `owner` may do so alone or enough owners approve the command. The
 * instance may be serving afterwards, since an attempt that failed can turn out to have succeeded.
 */
static sl_status start(sl_instance *instance, const sl_owner *owner, const char *command) {
    SL_TRY(sl_instance_expect(instance, SL_STATE_EMPTY));
    if (owner)
        sl_instance_name(instance, owner);
    else
        SL_TRY(sl_instance_quorum(instance, command));
    instance->attempt.spent = SL_SPENT_ALL;
    return sl_instance_resume(instance);
}

static sl_status fill_empty(void *context, sl_txn *txn) {
    const sl_instance *instance = context;
    char build[2 * SL_MEASUREMENT_BYTES + 1];
    sodium_bin2hex(build, sizeof build, instance->setup.platform->measurement,
                   SL_MEASUREMENT_BYTES);
    if (instance->setup.charter->oblivious)
        SL_TRY(sl_oram_create(txn));
    return sl_audit_append(txn, (sl_act){instance->attempt.names, "create", build, 0});
}

static sl_status create(sl_instance *instance) {
    const sl_filling filling = {fill_empty, instance, NULL};
    if (instance->setup.charter->multi_party) { /* a schema that fails must not cost the counter */
        sl_scratch scratch = {0};
        const sl_status rehearsed = sl_scratch_make(&scratch, &instance->setup, &filling);
        sl_scratch_close(&scratch);
        SL_TRY(rehearsed);
    }
    return make(instance, (sl_reader){0}, &filling);
}

sl_status sl_instance_create(sl_instance *instance, const sl_owner *owner, const char *command) {
    sl_attempt_begin(instance);
    sl_status status =
        start(instance, instance->setup.charter->multi_party ? NULL : owner, command);
    if (status == SL_OK && !instance->standing.store)
        status = create(instance);
    return sl_attempt_end(instance, status);
}

typedef struct {
    sl_backup backup;
    sl_instance *instance;
    const sl_restoration *terms;
    bool must_retire; /* the backup's counter, which is not the charter's */
    sl_scratch scratch;
} restoring;

/* Leaves it a value of epoch 0, which names no state of any database. */
static sl_status retire_old_counter(const restoring *work) {
    const sl_attempt *attempt = &work->instance->attempt;
    const sl_restoration *terms = work->terms;
    const sl_backup_counter *old = &work->backup.counter;
    const sl_register_settings settings = {old->pin, old->credentials, terms->old_location};
    sl_counter *counter = NULL;
    SL_TRY(sl_remote_counter_open(old->kind, &settings, attempt->secrets.identity_seed, &counter));
    sl_remote_counter_replace(counter, terms->replaced_id);
    const sl_status status =
        sl_counter_take_over(counter, terms->replaced_id, &(sl_counter_value){0});
    sl_counter_close(counter);
    if (status != SL_OK)
        return sl_fail(SL_COUNTER, "the old counter could not be retired (%s)", sl_cause());
    return SL_OK;
}

static sl_status fill_scratch(void *context, sl_txn *txn) {
    restoring *work = context;
    const sl_attempt *attempt = &work->instance->attempt;
    SL_TRY(sl_backup_load(&work->backup, txn, work->terms->digest));
    return sl_audit_append(txn, (sl_act){attempt->names, "restore", work->terms->command, 0});
}

static sl_status fill_from_scratch(void *context, sl_txn *txn) {
    restoring *work = context;
    SL_TRY(sl_scratch_copy(&work->scratch, txn));
    return work->must_retire ? retire_old_counter(work) : SL_OK;
}

static sl_status restore(restoring *work, sl_backup_source source) {
    sl_instance *instance = work->instance;
    const sl_charter *charter = instance->setup.charter;
    sl_attempt *attempt = &instance->attempt;
    const sl_backup_counter *old = &work->backup.counter;

    /* Until the scratch store is whole, what the upload says is unverified, and can only be
     * refused. */
    SL_TRY(sl_backup_open(&work->backup, source, attempt->shares, attempt->share_count));
    SL_TRY(sl_instance_expect_mode(instance, work->backup.sizes[SL_VOLUME_ORAM_MAP] > 0, "backup"));
    const bool same_counter = strcmp(old->kind, charter->counter_kind) == 0 &&
                              old->pin.left == charter->counter_pin_size &&
                              memcmp(old->pin.at, charter->counter_pin, old->pin.left) == 0;
    /* A file is not the enclave's to find, and whoever can keep it can also put it back. */
    work->must_retire =
        !same_counter && strcmp(old->kind, "file") != 0 && !work->terms->old_counter_lost;
    if (work->must_retire && !work->terms->old_location)
        return sl_fail(SL_INVALID, "the backup's database had another counter, which must be "
                                   "retired; give --old-counter with its address, or `lost`");
    SL_TRY(
        sl_scratch_make(&work->scratch, &instance->setup, &(sl_filling){fill_scratch, work, NULL}));

    return make(instance, same_counter ? old->credentials : (sl_reader){0},
                &(sl_filling){fill_from_scratch, work, work->terms->replaced_id});
}

sl_status sl_instance_restore(sl_instance *instance, const sl_restoration *restoration,
                              sl_backup_source source) {
    restoring work = {.instance = instance, .terms = restoration};
    sl_attempt_begin(instance);
    sl_status status = start(instance, NULL, restoration->command);
    if (status == SL_OK && !instance->standing.store)
        status = restore(&work, source);
    sl_scratch_close(&work.scratch);
    sl_wipe(&work, sizeof work);
    return sl_attempt_end(instance, status);
}
