/* What the parts of an instance share. */
#pragma once

#include "server/catalog/audit.h"
#include "server/instance/instance.h"

/* The key slots of one root slot. Which of the two is anchored shows only once a key is known. */
typedef struct {
    const sl_envelope *envelope;
    uint8_t digest[SL_DIGEST_BYTES];
    sl_key_slots slots;
} sl_candidate;

/* What one owner has last handed in. */
typedef struct {
    sl_owner_shares master_shares;
    uint8_t approved[SL_DIGEST_BYTES]; /* the hash that they signed */
    bool has_backup_share;
    sl_share backup_share;
} sl_contribution;

struct sl_instance {
    sl_instance_setup setup;
    pthread_mutex_t standing_mutex;
    sl_standing standing; /* changed under both mutexes */

    pthread_mutex_t mutex; /* guards the rest, and is held for all the functions below */
    sl_storage storage;
    sl_secrets secrets; /* of the database that is served */
    sl_certificate locked_certificate;
    sl_certificate serving_certificate;

    bool interrupted; /* a creation or an unlock failed, and may have changed the files */
    sl_envelope envelopes[2];
    sl_candidate candidates[2];
    unsigned candidate_count;

    sl_challenge challenge;
    sl_secrets next; /* the identity seed of a database to be made, and any staged credentials */
    sl_contribution contributions[SL_OWNERS_MAX];
};

/* instance.c */
SL_RESULT sl_instance_expect(const sl_instance *instance, sl_state state);

SL_RESULT sl_instance_expect_mode(const sl_instance *instance, bool oblivious, const char *what);

/* After an interruption, looks at the files again. The instance may be serving afterwards. */
SL_RESULT sl_instance_resume(sl_instance *instance);

/* Opens the database with these secrets, and starts to serve it. With an `act`, it first records
 * that, and replaces the master key. */
SL_RESULT sl_instance_serve(sl_instance *instance, sl_secrets *secrets, const sl_act *act);

/* upkeep.c */
SL_RESULT sl_instance_new_key(const sl_instance *instance, sl_secrets *secrets,
                              sl_envelope *envelope);
SL_RESULT sl_instance_replace_key(sl_instance *instance, sl_store *store, sl_secrets *secrets,
                                  sl_patience patience, sl_act act);

/* counter.c */
bool sl_instance_has_file_counter(const sl_instance *instance);
SL_RESULT sl_instance_open_file_counter(const sl_instance *instance, sl_counter **out);
SL_RESULT sl_instance_open_service(const sl_instance *instance, const sl_secrets *secrets,
                                   sl_counter **out);

/* Makes the storage's counter, if that is a service, use these secrets. */
SL_RESULT sl_instance_reach_counter(sl_instance *instance, const sl_secrets *secrets);

/* Puts staged credentials, if there are any, in the place of those in `secrets`. */
void sl_instance_take_credentials(const sl_instance *instance, sl_secrets *secrets);

/* approvals.c */
void sl_instance_renew_challenge(sl_instance *instance, const sl_secrets *secrets);

/* The owners who approve the command, a bit for each. Fails if they are too few. */
SL_RESULT sl_instance_quorum(const sl_instance *instance, const char *command, unsigned *owners);
void sl_instance_names(const sl_instance *instance, unsigned owners, char out[SL_NAMES_BYTES]);
