#include "server/access/user.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct {
    sl_privilege privilege;
    const char *object;
    const char *column;
} grant;

static grant get_grant(sl_reader *grants) {
    grant next = {.privilege = sl_get_u8(grants)};
    next.object = sl_get_string(grants);
    next.column = sl_get_string(grants);
    return next;
}

static bool is_valid(sl_role role, grant one) {
    if (one.privilege == SL_CALL)
        return !*one.column;
    const bool takes_columns = one.privilege == SL_SELECT || one.privilege == SL_UPDATE;
    return one.privilege >= SL_SELECT && one.privilege <= SL_DELETE && *one.object &&
           (takes_columns || !*one.column) && role != SL_ROLE_PROCEDURES;
}

bool sl_user_parse(const sl_entry *entry, sl_user *user) {
    sl_reader body = entry->body;
    *user = (sl_user){0};
    const int name_size = snprintf(user->name, sizeof user->name, "%s", entry->name);
    sl_get_bytes(&body, user->key_hash, SL_KEY_HASH_BYTES);
    user->role = sl_get_u8(&body);
    user->grants = body;
    while (body.left > 0 && !body.failed) {
        const grant next = get_grant(&body);
        body.failed |= !is_valid(user->role, next);
    }
    const bool takes_no_grants = user->role == SL_ROLE_MIGRATE || user->role == SL_ROLE_BACKUP;
    return !body.failed && name_size > 0 && name_size < SL_NAME_BYTES &&
           (takes_no_grants ? user->grants.left == 0
                            : user->role >= SL_ROLE_OWNER && user->role <= SL_ROLE_PROCEDURES);
}

void sl_put_rights(sl_writer *out, const sl_user *user) {
    static const char *const roles[] = {"",           "owner", "read-write", "read-only", "grants",
                                        "procedures", "party", "keeper",     "migrate",   "backup"};
    static const char *const privileges[] = {
        "", " select:", " insert:", " update:", " delete:", " call:"};
    sl_put_text(out, roles[user->role]);
    for (sl_reader grants = user->grants; grants.left > 0;) {
        const grant next = get_grant(&grants);
        sl_put_text(out, privileges[next.privilege]);
        sl_put_text(out, *next.object ? next.object : "*");
        sl_put_text(out, *next.column ? "." : "");
        sl_put_text(out, next.column);
    }
    sl_put_u8(out, 0);
}

static sl_status take_if_ours(void *context, const sl_entry *entry) {
    sl_user *user = context;
    if (entry->body.left < SL_KEY_HASH_BYTES ||
        memcmp(entry->body.at, user->key_hash, SL_KEY_HASH_BYTES) != 0)
        return SL_OK;
    sl_writer stored = user->stored;
    stored.size = 0;
    sl_put_bytes(&stored, entry->body.at, entry->body.left);
    const sl_entry copy = {.name = entry->name, .body = sl_reader_of(stored.data, stored.size)};
    const bool parsed = sl_user_parse(&copy, user);
    user->stored = stored;
    if (stored.failed)
        return sl_fail_nomem();
    return parsed ? SL_OK
                  : sl_fail(SL_UNSUPPORTED, "this user has a role or grant that is unknown");
}

sl_status sl_user_find(const sl_charter *charter, sl_store *store,
                       const uint8_t key_hash[SL_KEY_HASH_BYTES], sl_user *user) {
    *user = (sl_user){.owner = sl_charter_find(charter, key_hash)};
    memcpy(user->key_hash, key_hash, SL_KEY_HASH_BYTES);
    if (user->owner) {
        memcpy(user->name, user->owner->name, SL_NAME_BYTES);
        user->role = charter->multi_party ? SL_ROLE_PARTY : SL_ROLE_OWNER;
    } else if (charter->has_keeper &&
               memcmp(charter->keeper_key_hash, key_hash, SL_KEY_HASH_BYTES) == 0) {
        user->role = SL_ROLE_KEEPER;
    } else if (store && !charter->multi_party) {
        return sl_catalog_visit(store, SL_ENTRY_USER, take_if_ours, user);
    }
    return SL_OK;
}

void sl_user_free(sl_user *user) {
    sl_writer_free(&user->stored);
}

sl_status sl_user_check(const sl_charter *charter, sl_store *store, const sl_user *user) {
    sl_user now;
    sl_status status = sl_user_find(charter, store, user->key_hash, &now);
    const size_t size = now.stored.size;
    if (status == SL_OK && (size != user->stored.size || strcmp(now.name, user->name) != 0 ||
                            (size > 0 && memcmp(now.stored.data, user->stored.data, size) != 0)))
        status = sl_fail(SL_DENIED, "this user has just been changed or revoked");
    sl_user_free(&now);
    return status;
}

bool sl_user_has_sql(const sl_user *user) {
    return sl_user_reads_all(user) || user->role == SL_ROLE_GRANTS;
}

bool sl_user_reads_all(const sl_user *user) {
    return sl_user_writes_all(user) || user->role == SL_ROLE_READ_ONLY;
}

bool sl_user_writes_all(const sl_user *user) {
    return user->role == SL_ROLE_OWNER || user->role == SL_ROLE_READ_WRITE ||
           user->role == SL_ROLE_MIGRATE;
}

bool sl_user_writes_any(const sl_user *user) {
    for (sl_reader grants = user->grants; grants.left > 0;) {
        const sl_privilege privilege = get_grant(&grants).privilege;
        if (privilege != SL_SELECT && privilege != SL_CALL)
            return true;
    }
    return sl_user_writes_all(user);
}

bool sl_user_may(const sl_user *user, sl_privilege privilege, const char *object,
                 const char *column) {
    if (sl_user_writes_all(user) || (privilege == SL_SELECT && sl_user_reads_all(user)) ||
        (privilege == SL_CALL && user->role == SL_ROLE_PARTY))
        return true;
    for (sl_reader grants = user->grants; grants.left > 0;) {
        const grant next = get_grant(&grants);
        if (next.privilege == privilege &&
            (!*next.object || strcasecmp(next.object, object) == 0) &&
            (!*next.column || (column && (!*column || strcasecmp(next.column, column) == 0))))
            return true;
    }
    return false;
}
