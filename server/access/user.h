/* Who a client is, and what they may do. A user is a key: the charter lists the first owners, and
 * the catalog everybody else. */
#pragma once

#include "attestation/charter.h"
#include "server/catalog/catalog.h"

/* The catalog stores these numbers, but never those of the two roles that only a charter gives. */
typedef enum {
    SL_ROLE_NOBODY,
    SL_ROLE_OWNER,
    SL_ROLE_READ_WRITE,
    SL_ROLE_READ_ONLY,
    SL_ROLE_GRANTS,
    SL_ROLE_PROCEDURES,
    SL_ROLE_PARTY,  /* an owner under a multi-party charter */
    SL_ROLE_KEEPER, /* of that charter's counter */
    SL_ROLE_MIGRATE,
    SL_ROLE_BACKUP,
} sl_role;

typedef enum {
    SL_SELECT = 1,
    SL_INSERT,
    SL_UPDATE,
    SL_DELETE,
    SL_CALL,
} sl_privilege;

typedef struct {
    char name[SL_NAME_BYTES];
    uint8_t key_hash[SL_KEY_HASH_BYTES];
    sl_role role;
    const sl_owner *owner; /* if the charter lists them, so that they hold a share */
    sl_reader grants;      /* each a privilege, an object's name and a column's; "" is all */
    sl_writer stored;      /* what `grants` points into */
} sl_user;

/* The role is SL_ROLE_NOBODY if the key is unknown. `store` may be NULL. Free `user` in any case.
 */
SL_RESULT sl_user_find(const sl_charter *charter, sl_store *store,
                       const uint8_t key_hash[SL_KEY_HASH_BYTES], sl_user *user);
void sl_user_free(sl_user *user);

/* `user` points into the entry. False if that is malformed. */
bool sl_user_parse(const sl_entry *entry, sl_user *user);

/* The role and the grants as text for people, with a NUL. */
void sl_put_rights(sl_writer *out, const sl_user *user);

/* Whether the catalog still has the user as they were found. */
SL_RESULT sl_user_check(const sl_charter *charter, sl_store *store, const sl_user *user);

/* `column` is NULL for all of them, and "" for any one. */
bool sl_user_may(const sl_user *user, sl_privilege privilege, const char *object,
                 const char *column);

bool sl_user_has_sql(const sl_user *user);
bool sl_user_reads_all(const sl_user *user);
bool sl_user_writes_all(const sl_user *user);
bool sl_user_writes_any(const sl_user *user);
