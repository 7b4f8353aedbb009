/* The server's one database, on its way from empty or locked to serving, and what its owners do to
 * its keys. Thread-safe. */
#pragma once

#include "attestation/certificate.h"
#include "attestation/key_slots.h"
#include "server/catalog/audit.h"
#include "server/instance/backup_file.h"
#include "sqlite-vfs/oram/oram.h"

typedef enum {
    SL_STATE_EMPTY,
    SL_STATE_LOCKED,
    SL_STATE_SERVING,
} sl_state;

/* The host may ask the server to wait for the owners where it would otherwise fail. */
typedef enum {
    SL_AWAIT_NOTHING,
    SL_AWAIT_UNLOCK,  /* the counter needs new credentials */
    SL_AWAIT_RESTORE, /* the files are empty, whatever the counter holds */
} sl_await;

#define SL_SOURCE_DIRECTORY "adopt" /* in the data directory */

typedef struct sl_instance sl_instance;

/* All of it outlives the instance. */
typedef struct {
    const sl_platform *platform;
    const sl_charter *charter;
    const char *data_directory;
    const char *counter_location;
    const char *archive_address; /* or NULL */
    sl_await await;
    sl_store_options store_options;
    void (*on_state)(sl_state state);
} sl_instance_setup;

/* Opens the database if this build's sealing key allows. Close `out` after a failure too. */
SL_RESULT sl_instance_open(const sl_instance_setup *setup, sl_instance **out);
void sl_instance_close(sl_instance *instance);

const char *sl_state_name(sl_state state);
const sl_charter *sl_instance_charter(const sl_instance *instance);
bool sl_instance_has_file_counter(const sl_instance *instance);

/* Where the instance stands. The pointers last as long as it does. */
typedef struct {
    sl_state state;
    const sl_certificate *certificate; /* it attests to the database id only when serving */
    sl_store *store;                   /* NULL unless serving */
    sl_oram *oram;                     /* and unless it is oblivious */
} sl_standing;

/* Does not wait for any of the acts below. */
sl_standing sl_instance_standing(sl_instance *instance);

/* A change to the catalog may be anchored long after its owner was told that it is in doubt, and
 * ends no session then. So a new session waits until the latest one is anchored or lost. */
void sl_instance_note_change(sl_instance *instance, uint64_t sequence);
SL_RESULT sl_instance_await_change(sl_instance *instance);

/* Holds the counter's credentials for the next attempt at a creation, unlock, restore or change of
 * key. `giver` is the hash of the client's key, whose right is checked again when they are used. */
SL_RESULT sl_instance_stage_credentials(sl_instance *instance,
                                        const uint8_t giver[SL_KEY_HASH_BYTES],
                                        sl_reader credentials);

/* Forgets the staged credentials if that client gave them. The caller must not hold the writer's
 * turn, for which a change of key may be waiting. */
void sl_instance_drop_credentials(sl_instance *instance, const uint8_t giver[SL_KEY_HASH_BYTES]);

/* --- archive.c --- */

bool sl_instance_has_archive(const sl_instance *instance);
/* Whether credentials for it are held for the next attempt. It waits for one that is under way. */
bool sl_instance_has_staged_archive(sl_instance *instance);

/* Whether the archive has a whole base, and all commits since. Only while the instance serves. */
bool sl_instance_is_protected(const sl_instance *instance);

/* As sl_instance_stage_credentials, for the archive. */
SL_RESULT sl_instance_stage_archive(sl_instance *instance, const uint8_t giver[SL_KEY_HASH_BYTES],
                                    sl_reader credentials);

/* Tries to end an outage, and makes a base if one is due. For one thread, while it serves. */
SL_RESULT sl_instance_tend_archive(sl_instance *instance, sl_progress progress);

/* Stores how near the next base is, for the next instance. Call it once that thread has ended. */
SL_RESULT sl_instance_tally_archive(sl_instance *instance);

/* --- approvals.c: acts that take k of the n owners --- */

/* An approval is for one challenge, which is used once. */
typedef struct {
    uint8_t nonce[32];
    uint8_t database_id[SL_ID_BYTES]; /* the database's, or the one that it will get */
} sl_challenge;

sl_challenge sl_instance_challenge(sl_instance *instance);

typedef struct {
    sl_reader command;    /* the exact text of the command that is approved */
    sl_reader public_key; /* the SubjectPublicKeyInfo of the owner's certificate */
    sl_reader signature;
    const sl_share *share; /* of a backup's key, or NULL */
} sl_approval;

/* Replaces the owner's earlier approval. `count` is how many owners now approve that command. */
SL_RESULT sl_instance_approve(sl_instance *instance, const sl_owner *owner,
                              const sl_approval *approval, unsigned *count);

#define SL_NAMES_BYTES ((size_t)SL_OWNERS_MAX * (SL_NAME_BYTES + 2))

/* If enough owners approve the command, uses up the challenge, and lists them. */
SL_RESULT sl_instance_redeem(sl_instance *instance, const char *command,
                             char names[SL_NAMES_BYTES]);

/* --- create.c --- */

/* With several parties, `command` needs their approval. */
SL_RESULT sl_instance_create(sl_instance *instance, const sl_owner *owner, const char *command);

/* --- restore.c --- */

typedef struct {
    const char *command; /* which says all of the following, and needs the owners' approval */
    uint8_t digest[SL_DIGEST_BYTES];  /* of the backup */
    uint8_t replaced_id[SL_ID_BYTES]; /* the database whose counter is retired */
    const char *old_location;         /* of that counter, if it is not this charter's; or NULL */
    bool old_counter_lost;
} sl_restoration;

/* Makes a new database of a backup. Neither a counter nor the database's files are touched before
 * all of the backup is verified, and the charter's schema has been tried on it. */
SL_RESULT sl_instance_restore(sl_instance *instance, const sl_restoration *restoration,
                              sl_backup_source source);

typedef struct {
    sl_restoration terms;   /* `digest` is not used */
    sl_counter_value state; /* its database id, sequence and digest */
    const char *old_kind;   /* these two go with `old_location`, since the files do not say them */
    sl_reader old_pin;
} sl_adoption;

/* As sl_instance_restore, of one state of the files in SL_SOURCE_DIRECTORY. The shares are of that
 * state's master key. */
SL_RESULT sl_instance_adopt(sl_instance *instance, const sl_adoption *adoption);

/* Of those files' two root slots, unauthenticated. */
SL_RESULT sl_instance_source_slots(sl_instance *instance, sl_envelope envelopes[2]);

/* --- unlock.c --- */

/* The current key slots, or while locked those of each root: two, if a change of key was cut
 * short. */
typedef struct {
    unsigned count;
    sl_envelope envelopes[2];
} sl_stored_slots;

void sl_instance_slots(sl_instance *instance, sl_stored_slots *out);

typedef struct {
    unsigned count;
    struct {
        uint8_t slots_digest[SL_DIGEST_BYTES];
        sl_share share;
    } shares[2];
} sl_owner_shares;

/* Finds the shares for the recovery key that the charter gives the owner, in key slots that are
 * signed by that database and name this build. Their values are left to whoever opens the boxes. */
SL_RESULT sl_instance_shares(sl_instance *instance, const uint8_t *database_id,
                             const sl_owner *owner, sl_owner_shares *shares,
                             uint8_t boxes[2][SL_SHARE_BOX_BYTES]);

/* Replaces the owner's earlier shares. With enough it opens the database, and moves it to a new
 * master key that only this build can unseal. */
SL_RESULT sl_instance_unlock(sl_instance *instance, const sl_owner *owner,
                             const sl_owner_shares *shares);

/* --- upkeep.c --- */

/* Replaces the master key, and then the key of every block. */
SL_RESULT sl_instance_rekey(sl_instance *instance, const char *actor, sl_patience patience,
                            sl_progress progress);

SL_RESULT sl_instance_backup(sl_instance *instance, const sl_snapshot *snapshot,
                             sl_backup_sink sink);

/* --- postponed.c: audit entries that wait in memory --- */

/* False if there is no room. `act.act` must be a string constant. */
bool sl_instance_postpone(sl_instance *instance, sl_act act);

/* Fails while an entry of that actor's waits, or unless every session could still postpone one. */
SL_RESULT sl_instance_expect_recorded(sl_instance *instance, const char *actor);

/* Records a copy that is about to be sent. If the disk cannot be written, the copy may go ahead
 * with `postponed` set. */
SL_RESULT sl_instance_record_copy(sl_instance *instance, sl_patience patience, sl_act act,
                                  bool *postponed);

/* Tries to write the postponed entries, if there are any. They stay if that fails. */
void sl_instance_record_postponed(sl_instance *instance, sl_patience patience);
