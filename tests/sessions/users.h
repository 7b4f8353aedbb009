/* The users, who are numbered. User 0 is the owner. The others may read and write, and hold office
 * one after another, each until the owner sets about revoking them. */
#pragma once

#include "attestation/charter.h"
#include "tests/sessions/client.h"

void sim_user_key(unsigned user, uint8_t key_hash[SL_KEY_HASH_BYTES]);

/* Needs a server without faults. */
void sim_add_users(sim_client *owner);

/* The owner, once all the others have been dismissed. */
unsigned sim_user_in_office(void);

/* A revocation ends the user's sessions even if it then fails. */
void sim_revoke_user(sim_client *owner);
bool sim_user_is_dismissed(unsigned user);
