/* Reaching the archive that the charter pins, and keeping its bases recent.
 *
 * The key slots hold the archive's credentials, and a random lineage that is drawn whenever the
 * database comes to another archive. A volume holds the lineage of the latest whole base. If the
 * two are equal, every commit since that base has been archived: only builds with that archive have
 * served in between. */
#include "server/access/user.h"
#include "server/archive/bucket.h"
#include "server/archive/s3.h"
#include "server/catalog/records.h"
#include "server/instance/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TALLY_STEPS 16
#define OVERDUE_BYTES (UINT64_C(1) << 62) /* a tally that calls for a base, whatever the size */
#define TURN_PATIENCE_MS 1000

static sl_reader credentials_of(const sl_archive_secrets *secrets) {
    return sl_reader_of(secrets->credentials, secrets->credentials_size);
}

bool sl_instance_has_archive(const sl_instance *instance) {
    return instance->setup.charter->archive_pin.left > 0;
}

sl_status sl_instance_stage_archive(sl_instance *instance, const uint8_t giver[SL_KEY_HASH_BYTES],
                                    sl_reader credentials) {
    sl_s3_key key;
    SL_WIPE_ON_EXIT(key);
    if (!sl_instance_has_archive(instance))
        return sl_fail(SL_INVALID, "the charter has no archive");
    SL_TRY(sl_s3_parse_key(credentials, &key));
    pthread_mutex_lock(&instance->mutex);
    sl_staged_set(&instance->staged_archive, giver, credentials);
    pthread_mutex_unlock(&instance->mutex);
    return SL_OK;
}

bool sl_instance_has_staged_archive(sl_instance *instance) {
    pthread_mutex_lock(&instance->mutex);
    const bool has = instance->staged_archive.size > 0;
    pthread_mutex_unlock(&instance->mutex);
    return has;
}

static void take_staged(sl_instance *instance) {
    const sl_staged *staged = &instance->staged_archive;
    sl_archive_secrets *secrets = &instance->attempt.secrets.archive;
    if (staged->size == 0)
        return;
    secrets->credentials_size = SL_MIN(staged->size, sizeof secrets->credentials);
    memcpy(secrets->credentials, staged->bytes, secrets->credentials_size);
}

sl_status sl_instance_choose_archive(sl_instance *instance) {
    const sl_reader pin = instance->setup.charter->archive_pin;
    sl_archive_secrets *secrets = &instance->attempt.secrets.archive;
    uint8_t digest[SL_DIGEST_BYTES];
    sl_digest(digest, pin.at, pin.left);
    if (memcmp(secrets->pin_digest, digest, sizeof digest) != 0) {
        *secrets = (sl_archive_secrets){0};
        memcpy(secrets->pin_digest, digest, sizeof digest);
        sl_random(secrets->lineage, sizeof secrets->lineage);
    }
    take_staged(instance);
    if (sl_instance_has_archive(instance) && secrets->credentials_size == 0)
        return sl_fail(SL_ARCHIVE, "the server has not been given the archive's credentials");
    return SL_OK;
}

void sl_instance_leave_archive(sl_instance *instance) {
    if (instance->storage.bucket)
        instance->storage.bucket->ops->close(instance->storage.bucket);
    instance->storage.bucket = NULL;
}

static sl_status open_bucket(const sl_instance *instance, sl_bucket **out) {
    const sl_secrets *secrets = &instance->attempt.secrets;
    SL_TRY(sl_bucket_open(instance->setup.charter->archive_pin, instance->setup.archive_address,
                          secrets->identity_seed, out));
    return sl_bucket_set_credentials(*out, credentials_of(&secrets->archive));
}

sl_status sl_instance_reach_archive(sl_instance *instance) {
    sl_instance_leave_archive(instance);
    SL_TRY(sl_instance_choose_archive(instance));
    memcpy(instance->bases.lineage, instance->attempt.secrets.archive.lineage, SL_LINEAGE_BYTES);
    if (!sl_instance_has_archive(instance))
        return SL_OK;
    if (!instance->setup.archive_address)
        return sl_fail(SL_INVALID, "SEALITE_ARCHIVE is not set; start with `sealite serve`");
    return open_bucket(instance, &instance->storage.bucket);
}

/* The old ones may be why no commit is possible, so this comes before the writer's turn. */
sl_status sl_instance_adopt_archive(sl_instance *instance) {
    sl_store *store = instance->standing.store;
    if (instance->staged_archive.size == 0)
        return SL_OK;
    sl_user giver;
    sl_status status =
        sl_user_find(instance->setup.charter, store, instance->staged_archive.giver, &giver);
    const bool has_right =
        giver.owner || giver.role == SL_ROLE_OWNER || giver.role == SL_ROLE_KEEPER;
    sl_user_free(&giver);
    if (status != SL_OK || !has_right)
        return status;
    take_staged(instance);
    sl_bucket *trial = NULL; /* so that wrong ones fail no commit */
    status = open_bucket(instance, &trial);
    if (status == SL_OK)
        status = sl_store_try_archive(store, trial);
    if (trial)
        trial->ops->close(trial);
    SL_TRY(status);
    SL_TRY(sl_bucket_set_credentials(instance->storage.bucket,
                                     credentials_of(&instance->attempt.secrets.archive)));
    return sl_store_resume_archive(store);
}

/* --- Bases --- */

static const sl_patience patience = {.timeout_ms = TURN_PATIENCE_MS, .is_waited_out = true};

static sl_status read_tally(void *context, sl_reader body) {
    sl_bases *bases = context;
    uint8_t lineage[SL_LINEAGE_BYTES];
    sl_get_bytes(&body, lineage, sizeof lineage);
    bases->tally = bases->earlier_bytes = sl_get_u64(&body);
    bases->has_base = memcmp(lineage, bases->lineage, sizeof lineage) == 0;
    return SL_OK;
}

static sl_status require_archive(sl_instance *instance, sl_txn *txn) {
    sl_bases *bases = &instance->bases;
    sl_snapshot *snapshot = sl_txn_base(txn);
    bases->has_base = false;
    bases->at_base = (sl_archive_stats){0};
    const sl_status status = sl_records_read(snapshot, SL_VOLUME_ARCHIVE, read_tally, bases);
    sl_snapshot_release(snapshot);
    SL_TRY(status);
    bases->protects = bases->has_base;
    if (bases->has_base)
        return sl_txn_require_archive(txn, 0);
    /* In the oblivious mode an upgrade commits before it retires the old build. If it goes no
     * further, that one must not think that its archive has every commit. */
    const bool misleads =
        instance->setup.charter->oblivious && sl_txn_size(txn, SL_VOLUME_ARCHIVE) > 0;
    return misleads ? sl_txn_truncate(txn, SL_VOLUME_ARCHIVE, 0) : SL_OK;
}

sl_status sl_instance_open_store(sl_instance *instance, const uint8_t *master_key, sl_store **out) {
    SL_TRY(sl_store_open(instance->storage, instance->setup.store_options, master_key, out));
    if (instance->storage.bucket) /* so that the launcher can tell its own objects from others' */
        printf("epoch %" PRIu64 "\n", sl_store_epoch(*out));
    sl_txn *txn = NULL;
    sl_status status = sl_txn_begin(*out, (sl_patience){0}, &txn);
    if (status == SL_OK)
        status = sl_records_finish(*out, txn, require_archive(instance, txn));
    if (status != SL_OK) {
        sl_store_close(*out);
        *out = NULL;
    }
    return status;
}

static sl_status write_tally(sl_txn *txn, const sl_bases *bases, uint64_t gaps, uint64_t tally) {
    uint8_t bytes[SL_LINEAGE_BYTES + 8];
    sl_writer body = sl_writer_of(bytes, sizeof bytes);
    sl_put_bytes(&body, bases->lineage, SL_LINEAGE_BYTES);
    sl_put_u64(&body, tally);
    SL_TRY(sl_txn_require_archive(txn, gaps));
    SL_TRY(sl_txn_truncate(txn, SL_VOLUME_ARCHIVE, 0));
    return sl_record_append(txn, SL_VOLUME_ARCHIVE, sl_reader_of(bytes, sizeof bytes));
}

/* A rebuild reads a base and the segments since. A base takes time, so one is begun before those
 * reach the database's size. */
static uint64_t due_bytes(sl_store *store) {
    return sl_store_measure(store).live_bytes / 4 * 3;
}

static uint64_t bytes_since_base(const sl_bases *bases, sl_store *store) {
    const uint64_t own = sl_store_archive_stats(store).segment_bytes - bases->at_base.segment_bytes;
    return bases->has_base && !bases->is_wanted ? SL_MIN(bases->earlier_bytes + own, OVERDUE_BYTES)
                                                : OVERDUE_BYTES;
}

/* The stored tally runs a step ahead, so that it seldom needs a commit. */
static sl_status keep_tally(sl_bases *bases, sl_store *store) {
    const uint64_t since = bytes_since_base(bases, store);
    if (since < bases->tally && bases->protects)
        return SL_OK;
    const uint64_t tally = since + due_bytes(store) / TALLY_STEPS + 1;
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(store, patience, &txn));
    const sl_status status =
        sl_records_finish(store, txn, write_tally(txn, bases, bases->at_base.gaps, tally));
    bases->has_base &= sl_store_archive_stats(store).gaps == bases->at_base.gaps;
    if (status == SL_OK) {
        bases->tally = tally;
        bases->protects = true;
    }
    return status;
}

sl_status sl_instance_tally_archive(sl_instance *instance) {
    sl_store *store = sl_instance_standing(instance).store;
    return store && instance->bases.protects ? keep_tally(&instance->bases, store) : SL_OK;
}

sl_status sl_instance_tend_archive(sl_instance *instance, sl_progress progress) {
    sl_store *store = sl_instance_standing(instance).store;
    sl_bases *bases = &instance->bases;
    if (sl_store_archive_stats(store).failing || sl_store_archive_stats(store).segments == 0)
        SL_TRY(sl_store_resume_archive(store));
    if (atomic_exchange(&bases->is_wanted, false))
        bases->has_base = false;
    if (bytes_since_base(bases, store) >= due_bytes(store)) {
        SL_TRY(sl_instance_tally_archive(instance)); /* in case it is never finished */
        sl_archive_stats at_checkpoint;
        SL_TRY(sl_store_put_base(store, patience, progress, &at_checkpoint));
        bases->at_base = at_checkpoint;
        bases->has_base = true;
        bases->earlier_bytes = bases->tally = 0;
    }
    return keep_tally(bases, store);
}

bool sl_instance_is_protected(const sl_instance *instance) {
    return instance->bases.protects;
}
