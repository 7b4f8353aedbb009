#include "tests/sessions/users.h"

#include "server/access/user.h"

#include <string.h>

#define USERS 3 /* beside the owner */

static unsigned dismissed;

void sim_user_key(unsigned user, uint8_t key_hash[SL_KEY_HASH_BYTES]) {
    memset(key_hash, (int)user, SL_KEY_HASH_BYTES);
}

static void command(sim_client *owner, const char *verb, unsigned user, bool with_rights) {
    const char name[] = {'u', (char)('0' + user)};
    uint8_t rights[SL_KEY_HASH_BYTES + 1] = {[SL_KEY_HASH_BYTES] = SL_ROLE_READ_WRITE};
    sim_user_key(user, rights);
    sl_writer text = {0};
    sl_put_text(&text, verb);
    sl_put_hex(&text, name, sizeof name);
    if (with_rights) {
        sl_put_text(&text, " ");
        sl_put_hex(&text, rights, sizeof rights);
    }
    sl_put_u8(&text, 0);
    (void)sim_client_command(owner, (const char *)text.data);
    sl_writer_free(&text);
}

void sim_add_users(sim_client *owner) {
    dismissed = 0;
    for (unsigned user = 1; user <= USERS; user++)
        command(owner, "SEALITE USER ADD ", user, true);
}

unsigned sim_user_in_office(void) {
    return dismissed < USERS ? dismissed + 1 : 0;
}

void sim_revoke_user(sim_client *owner) {
    if (dismissed == USERS)
        return;
    sim_transaction revocation = {.revokes = ++dismissed};
    owner->writer = &revocation;
    command(owner, "SEALITE USER REVOKE ", revocation.revokes, false);
    owner->writer = NULL;
}

bool sim_user_is_dismissed(unsigned user) {
    return user != 0 && user <= dismissed;
}
