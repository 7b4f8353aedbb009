/* Changes to the schema by the role `migrate`.
 *
 * Only an owner may write to sqlite_schema, or to the shadow tables in which a virtual table keeps
 * its structures: SQLite's defensive mode refuses everybody else. But a trigger would get past that
 * when an owner's statement fired it, or a virtual table's own. So would a unique index, by which
 * the virtual table's own REPLACE deletes rows, and a table X_stat, which FTS3 adopts as it is.
 * SQLite notices none that is older than the virtual table, so the whole schema is checked. */
#include "server/session/internal.h"

#define REASON_BYTES 300
#define VIRTUAL_TABLES "main.sqlite_schema WHERE type = 'table' AND rootpage = 0"

/* Each row of these queries is a reason, which counts if the text in its second column has the name
 * in its third. A table is adopted if the first gives one before a change, and the second after. */
static const char adoptable[] =
    "SELECT name, ?, substr(name, 1, length(name) - 5) "
    "FROM main.sqlite_schema WHERE name LIKE '%!_stat' ESCAPE '!' "
    "AND name COLLATE NOCASE NOT IN (SELECT name || '_stat' FROM " VIRTUAL_TABLES ")";
static const char adopting[] =
    "SELECT name || '_stat would become a shadow table', ?, name FROM " VIRTUAL_TABLES;

/* No other session's check would see a temporary object. */
static const char reaching[] =
    "SELECT name || ' is a temporary trigger or virtual table', sql, 'create' "
    "FROM temp.sqlite_schema WHERE type <> 'view' AND rootpage = 0 "
    "UNION ALL SELECT 'the ' || type || ' ' || name || ' names ' || guarded || "
    "', which is SQLite''s own', sql, guarded FROM main.sqlite_schema, "
    "(SELECT name || '_' || column1 AS guarded FROM (VALUES ('config'), ('content'), ('data'), "
    "('docsize'), ('idx'), ('node'), ('parent'), ('rowid'), ('segdir'), ('segments'), ('stat')), "
    "" VIRTUAL_TABLES " UNION VALUES ('sqlite_master'), ('sqlite_schema')) "
    "WHERE type = 'trigger' OR (type = 'index' AND tbl_name = guarded COLLATE NOCASE)";

static bool counts(sqlite3_stmt *query) {
    const char *text = (const char *)sqlite3_column_text(query, 1);
    const char *name = (const char *)sqlite3_column_text(query, 2);
    sl_token token = sl_token_at(text ? text : "");
    while (token.size > 0 && !sl_token_names(token, name))
        token = sl_token_after(token);
    return token.size > 0;
}

/* A text that is NULL for want of memory has left a mark. */
static bool find(sl_session *session, const char *sql, sl_token parameter,
                 char reason[static REASON_BYTES]) {
    sl_handle *own = &session->own;
    sqlite3_stmt *query = NULL;
    int code = sqlite3_prepare_v2(own->db, sql, -1, &query, NULL);
    if (query && parameter.size > 0)
        (void)sqlite3_bind_text(query, 1, parameter.text, (int)parameter.size, SQLITE_STATIC);
    own->hint.will_write = true; /* the change must be made on this snapshot */
    while (query && (code = sqlite3_step(query)) == SQLITE_ROW && !counts(query)) {
    }
    own->hint.will_write = false;
    const char *found = code == SQLITE_ROW ? (const char *)sqlite3_column_text(query, 0) : NULL;
    sqlite3_snprintf(REASON_BYTES, reason, "%s", found);
    const bool done = sl_check(session, own, code);
    sqlite3_finalize(query);
    return done;
}

/* The name that a statement may give to a virtual table, or an empty token. */
static sl_token new_name(sl_token verb) {
    const bool creates = sl_token_is(sl_token_after(verb), "virtual");
    for (sl_token at = verb; !sl_token_ends_statement(at); at = sl_token_after(at)) {
        const sl_token next = sl_token_after(at);
        if (creates && sl_token_is(next, "using"))
            return at;
        if (sl_token_is(at, "rename") && sl_token_is(next, "to"))
            return sl_token_after(next);
    }
    return sl_token_of("");
}

bool sl_is_migration(const sl_session *session, sqlite3_stmt *compiled) {
    return session->user.role == SL_ROLE_MIGRATE && compiled &&
           sl_token_is(sl_token_first(sqlite3_sql(compiled)), "create alter drop reindex");
}

bool sl_step_migration(sl_session *session, sqlite3_stmt *compiled) {
    const sl_token verb = sl_token_first(sqlite3_sql(compiled));
    const sl_token name = new_name(verb);
    const bool may_reach =
        sl_token_is(verb, "create alter") &&
        !sl_token_ends_statement(sl_token_find(verb, "trigger index virtual rename"));
    char reason[REASON_BYTES] = "";
    return sl_guard_migration(session) && (!name.size || find(session, adoptable, name, reason)) &&
           sl_step_all(session, &session->own, compiled) &&
           (!*reason || find(session, adopting, name, reason)) &&
           (*reason || !may_reach || find(session, reaching, (sl_token){0}, reason)) &&
           (!*reason ||
            sl_refuse_status(session,
                             sl_fail(SL_DENIED,
                                     "not authorized: %s, so only an owner may make this change",
                                     reason)));
}

bool sl_run_migration(sl_session *session, sl_portal *portal, sl_describe describe) {
    if (!sl_may_write(session))
        return false;
    if (describe == SL_DESCRIBE_ALWAYS)
        sl_wire_put_empty(session->wire, 'n');
    sl_unit unit;
    const bool done = sl_begin_unit(session, &unit, &session->own, true) &&
                      sl_step_migration(session, portal->compiled);
    sqlite3_reset(portal->compiled);
    portal->finished = true;
    return sl_end_unit(session, &unit, done) && sl_complete(session, portal, SQLITE_DONE);
}
