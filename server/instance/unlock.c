/* Opening a locked database with the owners' shares of its master key. Under another measurement
 * than the one in the key slots, that is an upgrade. */
#include "server/instance/internal.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

void sl_instance_slots(sl_instance *instance, sl_stored_slots *out) {
    pthread_mutex_lock(&instance->mutex);
    const sl_store *store = instance->standing.store;
    out->count = store ? 1 : instance->candidate_count;
    for (unsigned c = 0; c < out->count; c++)
        out->envelopes[c] = *(store ? sl_store_envelope(store) : instance->candidates[c].envelope);
    pthread_mutex_unlock(&instance->mutex);
}

static sl_status list_shares(const sl_instance *instance, const uint8_t *database_id,
                             const sl_owner *owner, sl_owner_shares *shares,
                             uint8_t boxes[2][SL_SHARE_BOX_BYTES]) {
    SL_TRY(sl_instance_expect(instance, SL_STATE_LOCKED));
    const uint8_t *build = instance->setup.platform->measurement;
    bool found = false;
    bool approved = false;
    shares->count = 0;
    for (unsigned c = 0; c < instance->candidate_count; c++) {
        const sl_candidate *candidate = &instance->candidates[c];
        const sl_share_list *list = &candidate->slots.shares;
        if (memcmp(candidate->slots.database_id, database_id, SL_ID_BYTES) != 0)
            continue;
        found = true;
        if (memcmp(candidate->slots.measurement, build, SL_MEASUREMENT_BYTES) != 0)
            continue;
        approved = true;
        unsigned i = 0;
        while (i < list->count && memcmp(list->entries[i].recovery_key, owner->recovery_key,
                                         SL_RECOVERY_KEY_BYTES) != 0)
            i++;
        if (i == list->count)
            continue;
        memcpy(boxes[shares->count], list->entries[i].box, SL_SHARE_BOX_BYTES);
        memcpy(shares->shares[shares->count].slots_digest, candidate->digest, SL_DIGEST_BYTES);
        shares->shares[shares->count++].share.index = (uint8_t)i;
    }
    if (!found)
        return sl_fail(SL_TAMPER, "the server's files are of another database than the one pinned");
    if (!approved) {
        sl_restore_message("the database's key is for another build, and this may be a retired "
                           "one; run `sealite upgrade` only if the owners have agreed on it");
        return SL_ATTESTATION;
    }
    if (shares->count == 0)
        return sl_fail(SL_LOCKED, "the database has no share for the recovery key of %s",
                       owner->name);
    return SL_OK;
}

sl_status sl_instance_shares(sl_instance *instance, const uint8_t *database_id,
                             const sl_owner *owner, sl_owner_shares *shares,
                             uint8_t boxes[2][SL_SHARE_BOX_BYTES]) {
    pthread_mutex_lock(&instance->mutex);
    const sl_status status = list_shares(instance, database_id, owner, shares, boxes);
    pthread_mutex_unlock(&instance->mutex);
    return status;
}

/* Gives the attempt the shares that owners have returned for one candidate. */
static void gather(sl_instance *instance, const sl_candidate *candidate) {
    sl_attempt *attempt = &instance->attempt;
    attempt->share_count = 0;
    attempt->names[0] = '\0';
    for (unsigned i = 0; i < SL_OWNERS_MAX; i++) {
        const sl_owner_shares *given = &instance->contributions[i].master_shares;
        for (unsigned s = 0; s < given->count; s++) {
            if (memcmp(given->shares[s].slots_digest, candidate->digest, SL_DIGEST_BYTES) == 0) {
                attempt->shares[attempt->share_count++] = given->shares[s].share;
                sl_instance_name(instance, &instance->setup.charter->owners[i]);
                break;
            }
        }
    }
}

static sl_status try_shares(sl_instance *instance, const sl_key_slots *slots) {
    sl_attempt *attempt = &instance->attempt;
    SL_TRY(sl_key_slots_recover(slots, attempt->shares, attempt->share_count, &attempt->secrets));
    /* Another service's counter is empty, and so refuses by itself. A file the host could fill. */
    if (attempt->secrets.credentials_size > 0 && sl_instance_has_file_counter(instance))
        return sl_fail(SL_COUNTER, "an upgrade cannot change the counter, and this charter has a "
                                   "file in its place; make it with `sealite charter --from`");
    sl_instance_take_credentials(instance);
    const uint8_t *measurement = instance->setup.platform->measurement;
    const bool same = memcmp(slots->measurement, measurement, SL_MEASUREMENT_BYTES) == 0;
    char build[2 * SL_MEASUREMENT_BYTES + 1];
    sodium_bin2hex(build, sizeof build, measurement, SL_MEASUREMENT_BYTES);
    return sl_instance_serve(instance,
                             &(sl_act){attempt->names, same ? "unlock" : "upgrade", build, 0});
}

static sl_status unlock(sl_instance *instance) {
    SL_TRY(sl_instance_resume(instance));
    /* Or one party could make a database alone, under a charter of its own, and bring it here. */
    const sl_charter *charter = instance->setup.charter;
    const unsigned at_least = charter->multi_party ? charter->threshold : 1;

    sl_status status = SL_OK;
    bool waiting = false;
    for (unsigned c = 0; c < instance->candidate_count && !instance->standing.store; c++) {
        const sl_key_slots *slots = &instance->candidates[c].slots;
        gather(instance, &instance->candidates[c]);
        const unsigned count = instance->attempt.share_count;
        if (count >= SL_MAX(slots->shares.threshold, at_least))
            status = try_shares(instance, slots);
        else
            waiting |= count > 0;
        if (status != SL_OK && status != SL_STALE && status != SL_LOCKED)
            return status;
    }
    /* The slots that still wait for shares may be the anchored ones. */
    return waiting && (status == SL_STALE || status == SL_LOCKED) ? SL_OK : status;
}

sl_status sl_instance_unlock(sl_instance *instance, const sl_owner *owner,
                             const sl_owner_shares *shares) {
    sl_attempt_begin(instance);
    sl_status status = sl_instance_expect(instance, SL_STATE_LOCKED);
    if (status == SL_OK) {
        instance->contributions[owner - instance->setup.charter->owners].master_shares = *shares;
        status = unlock(instance);
        /* Shares that are too few, or do not give the key, wait for more. */
        if (status != SL_OK && status != SL_LOCKED)
            instance->attempt.spent = SL_SPENT_ALL;
        /* The error goes to the owner, but it is the launcher that can bring better files. */
        if ((status == SL_STALE || status == SL_TAMPER) && sl_instance_has_archive(instance))
            printf("refused %d %s\n", (int)status, sl_message());
    }
    return sl_attempt_end(instance, status);
}
