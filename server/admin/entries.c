/* The commands for the catalog's users, procedures and settings, and for the audit record. */
#include "server/access/procedure.h"
#include "server/admin/commands.h"
#include "server/admin/reply.h"
#include "server/catalog/audit.h"
#include "server/catalog/settings.h"
#include "server/engine/expression_depth.h"
#include "server/limits/mark.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static sl_status send_act(void *context, const sl_act *act) {
    sl_session *session = context;
    sl_writer *row = sl_reply_begin_row(session->wire, 4);
    sl_put_number_value(row, act->time_s);
    sl_put_text_value(row, act->actor);
    sl_put_text_value(row, act->act);
    sl_put_text_value(row, act->detail);
    return sl_reply_send_row(session);
}

sl_status sl_admin_audit(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_check(session->store));
    SL_TRY(sl_store_snapshot(session->store, &snapshot));
    SL_REPLY_COLUMNS(session->wire, "time", "actor", "act", "detail");
    const sl_status status = sl_audit_read(snapshot, send_act, session);
    sl_snapshot_release(snapshot);
    return status;
}

/* A change of one entry. */
typedef struct {
    sl_session *session;
    sl_entry entry;
    bool may_exist;
    const char *act;
    const char *detail;

    bool exists;
    uint8_t old_key_hash[SL_KEY_HASH_BYTES]; /* of a user who exists */
} change;

static sl_status compare(void *context, const sl_entry *entry) {
    change *next = context;
    const sl_reader body = next->entry.body;
    const bool is_user = entry->kind == SL_ENTRY_USER && entry->body.left >= SL_KEY_HASH_BYTES;
    if (strcasecmp(entry->name, next->entry.name) == 0) {
        next->exists = true;
        if (is_user)
            memcpy(next->old_key_hash, entry->body.at, SL_KEY_HASH_BYTES);
    } else if (is_user && body.left > 0 &&
               memcmp(body.at, entry->body.at, SL_KEY_HASH_BYTES) == 0) {
        return sl_fail(SL_INVALID, "that key is already the key of %s", entry->name);
    }
    return SL_OK;
}

static sl_status check_charter(const sl_session *session, const char *name,
                               const uint8_t *key_hash) {
    const sl_charter *charter = sl_instance_charter(session->instance);
    for (unsigned i = 0; i < charter->owner_count; i++) {
        const sl_owner *owner = &charter->owners[i];
        if (strcasecmp(owner->name, name) == 0 ||
            (key_hash && owner == sl_charter_find(charter, key_hash)))
            return sl_fail(SL_INVALID,
                           "%s is an owner in the charter, which only `sealite "
                           "upgrade` changes",
                           owner->name);
    }
    return SL_OK;
}

/* A key that the charter has come to list takes no rights from the catalog. A session reads the
 * settings once, so one that is turned on ends all those that it binds. */
static void evict(const change *next) {
    if (next->entry.kind == SL_ENTRY_SETTING && !next->exists && next->entry.body.left > 0)
        next->session->evict(NULL);
    if (next->entry.kind == SL_ENTRY_USER && next->exists &&
        !sl_charter_find(sl_instance_charter(next->session->instance), next->old_key_hash))
        next->session->evict(next->old_key_hash);
}

/* Also ends the sessions of a user who is about to change. */
static sl_status check_change(change *next) {
    const sl_session *session = next->session;
    const bool is_user = next->entry.kind == SL_ENTRY_USER;
    const char *kind = is_user ? "user" : "procedure";
    next->exists = false;
    SL_TRY(sl_catalog_visit(session->store, next->entry.kind, compare, next));
    if (next->exists && !next->may_exist)
        return sl_fail(SL_INVALID, "there is a %s %s already", kind, next->entry.name);
    if (is_user && !next->exists) /* one who does may be older than a charter with their name */
        SL_TRY(check_charter(session, next->entry.name, NULL));
    if (is_user && !session->user.owner && strcasecmp(session->user.name, next->entry.name) == 0)
        return sl_fail(SL_INVALID, "ask another owner to change or revoke you");
    if (!next->exists && next->entry.body.left == 0 && next->entry.kind != SL_ENTRY_SETTING)
        return sl_fail(SL_INVALID, "there is no %s %s", kind, next->entry.name);
    evict(next);
    return SL_OK;
}

static sl_status commit_change(change *next, sl_txn *txn) {
    const sl_session *session = next->session;
    uint64_t sequence = 0;
    SL_TRY(check_change(next));
    SL_TRY((next->may_exist ? sl_catalog_put : sl_catalog_add)(txn, &next->entry));
    SL_TRY(sl_audit_append(txn, (sl_act){session->user.name, next->act, next->detail, 0}));
    SL_TRY(sl_txn_commit(txn, &sequence));
    sl_instance_note_change(session->instance, sequence);
    evict(next);
    return sl_store_await(session->store, sequence);
}

/* The turn is kept until the change is anchored and the user's sessions have ended. So the anchored
 * catalog is always the latest one for whoever has the turn, and nothing that a revoked user does
 * commits later. The first check ends a session that would otherwise keep the turn. */
static sl_status apply(change *next) {
    sl_session *session = next->session;
    sl_txn *txn = NULL;
    SL_TRY(check_change(next));
    /* New rights must not revive credentials that the key staged before it lost its old ones. */
    if (next->entry.kind == SL_ENTRY_USER && next->entry.body.left >= SL_KEY_HASH_BYTES)
        sl_instance_drop_credentials(session->instance, next->entry.body.at);
    SL_TRY(sl_txn_begin(session->store, session->own.hint.patience, &txn));
    const sl_status status = session->evicted ? sl_fail(SL_DENIED, "this user has been revoked")
                                              : commit_change(next, txn);
    sl_txn_end(txn);
    return status;
}

/* It would pass for a new line of the audit record. */
static bool has_control_character(const char *name) {
    while (*name && !iscntrl((unsigned char)*name))
        name++;
    return *name != '\0';
}

static sl_status put_user(change *next) {
    sl_user user;
    if (!sl_user_parse(&next->entry, &user) || has_control_character(user.name))
        return sl_fail(SL_INVALID, "the user's name, role or grants are malformed");
    SL_TRY(check_charter(next->session, user.name, user.key_hash));
    sl_writer detail = {0};
    sl_put_text(&detail, user.name);
    sl_put_bytes(&detail, " ", 1);
    sl_put_hex(&detail, user.key_hash, SL_KEY_HASH_BYTES);
    sl_put_bytes(&detail, " ", 1);
    sl_put_rights(&detail, &user);
    next->detail = (const char *)detail.data;
    const sl_status status = detail.failed ? sl_fail_nomem() : apply(next);
    sl_writer_free(&detail);
    return status;
}

sl_status sl_admin_user(sl_request *request) {
    change next = {.session = request->session, .entry.kind = SL_ENTRY_USER, .act = "user add"};
    const bool revokes = sl_scan_accept(&request->arguments, "revoke");
    const bool sets = !revokes && sl_scan_accept(&request->arguments, "set");
    request->arguments.failed |= !revokes && !sets && !sl_scan_accept(&request->arguments, "add");
    next.may_exist = revokes || sets;
    next.detail = next.entry.name = sl_take_text(request);
    if (!revokes)
        next.entry.body = sl_take_hex(request);
    SL_TRY(sl_request_done(request));
    if (!revokes) {
        next.act = sets ? "user set" : "user add";
        return put_user(&next);
    }
    next.act = "user revoke";
    return apply(&next);
}

static sl_status send_user(sl_session *session, const sl_user *user) {
    sl_writer rights = {0};
    sl_put_rights(&rights, user);
    if (rights.failed)
        return sl_fail_nomem();
    sl_writer *row = sl_reply_begin_row(session->wire, 3);
    sl_put_text_value(row, user->name);
    sl_put_hex_value(row, user->key_hash, SL_KEY_HASH_BYTES);
    sl_put_text_value(row, (const char *)rights.data);
    sl_writer_free(&rights);
    return sl_reply_send_row(session);
}

static sl_status send_entry(void *session, const sl_entry *entry) {
    sl_user user;
    if (!sl_user_parse(entry, &user))
        return sl_fail(SL_UNSUPPORTED, "a user has a role or grant that is unknown");
    return send_user(session, &user);
}

sl_status sl_admin_users(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    const sl_charter *charter = sl_instance_charter(session->instance);
    SL_REPLY_COLUMNS(session->wire, "name", "key_sha256", "rights");
    for (unsigned i = 0; i < charter->owner_count; i++) {
        sl_user owner;
        SL_TRY(sl_user_find(charter, NULL, charter->owners[i].key_hash, &owner));
        SL_TRY(send_user(session, &owner));
    }
    return charter->multi_party
               ? SL_OK
               : sl_catalog_visit(session->store, SL_ENTRY_USER, send_entry, session);
}

static sl_status define(change *next, const char *definition, sl_procedure *procedure) {
    int code = SQLITE_OK;
    SL_TRY(sl_procedure_parse(definition, procedure));
    sl_check_expression_depth(procedure->body, true);
    SL_TRY(sl_marked() ? sl_marked()->status : sl_session_definer(next->session));
    sqlite3 *db = next->session->definer.db;
    /* SQLite compiles against the schema that it last read, unless it misses something. */
    (void)sqlite3_exec(db, "SELECT 1 FROM sqlite_schema WHERE 0", NULL, NULL, NULL);
    SL_TRY(sl_procedure_compile(procedure, db, &code));
    if (sl_named_error(code) != SL_OK)
        return sl_named_error(code);
    if (code != SQLITE_OK)
        return sl_fail(SL_INVALID, "statement %u: %s", procedure->statement_count,
                       sqlite3_errmsg(db));
    next->entry.name = procedure->name;
    next->entry.body = sl_reader_of(definition, strlen(definition) + 1);
    return apply(next);
}

sl_status sl_admin_procedure(sl_request *request) {
    change next = {.session = request->session, .entry.kind = SL_ENTRY_PROCEDURE};
    const bool drops = sl_scan_accept(&request->arguments, "drop");
    request->arguments.failed |= !drops && !sl_scan_accept(&request->arguments, "define");
    next.may_exist = true;
    next.act = drops ? "procedure drop" : "procedure define";
    next.detail = next.entry.name = sl_take_text(request);
    SL_TRY(sl_request_done(request));
    if (drops)
        return apply(&next);
    sl_procedure procedure = {0};
    const sl_status status = define(&next, next.detail, &procedure);
    sl_procedure_free(&procedure);
    return status;
}

static sl_status send_definition(void *context, const char *definition) {
    sl_session *session = context;
    sl_put_text_value(sl_reply_begin_row(session->wire, 1), definition);
    return sl_reply_send_row(session);
}

sl_status sl_admin_procedures(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    SL_REPLY_COLUMNS(session->wire, "definition");
    return sl_procedures_visit(sl_instance_charter(session->instance), session->store,
                               send_definition, session);
}

sl_status sl_admin_set(sl_request *request) {
    sl_scan_expect(&request->arguments, SL_SETTING_FOREIGN_KEYS);
    const bool on = sl_token_is(request->arguments.at, "on");
    sl_scan_expect(&request->arguments, "on off");
    SL_TRY(sl_request_done(request));
    return apply(&(change){
        .session = request->session,
        .entry = {SL_ENTRY_SETTING, SL_SETTING_FOREIGN_KEYS, sl_reader_of("\1", on)},
        .may_exist = true,
        .act = "setting",
        .detail = on ? SL_SETTING_FOREIGN_KEYS " on" : SL_SETTING_FOREIGN_KEYS " off",
    });
}

sl_status sl_admin_settings(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    bool on = false;
    SL_TRY(sl_setting_read(session->store, SL_SETTING_FOREIGN_KEYS, &on));
    SL_REPLY_COLUMNS(session->wire, "name", "value");
    sl_writer *row = sl_reply_begin_row(session->wire, 2);
    sl_put_text_value(row, SL_SETTING_FOREIGN_KEYS);
    sl_put_text_value(row, on ? "on" : "off");
    return sl_reply_send_row(session);
}
