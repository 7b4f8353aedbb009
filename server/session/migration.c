/* Changes to the schema by the role `migrate`.
 *
 * Only an owner may write to sqlite_schema, or to the shadow tables in which a virtual table keeps
 * its structures: SQLite's defensive mode refuses everybody else. But a trigger would get past that
 * when an owner's statement fired it, or a virtual table's own. SQLite does not notice a trigger
 * that is older than the shadow table, so the whole schema is checked after the change. */
#include "server/session/internal.h"

static bool check_triggers(sl_session *session, sqlite3_stmt **query) {
    static const char sql[] =
        "WITH s AS (SELECT * FROM main.sqlite_schema UNION ALL SELECT * FROM temp.sqlite_schema) "
        "SELECT name, sql, guarded FROM s, (SELECT name || '_' || column1 AS guarded FROM s, "
        "(VALUES ('config'), ('content'), ('data'), ('docsize'), ('idx'), ('node'), ('parent'), "
        "('rowid'), ('segdir'), ('segments'), ('stat')) WHERE type = 'table' AND rootpage = 0 "
        "UNION VALUES ('sqlite_master'), ('sqlite_schema')) WHERE type = 'trigger'";
    int code = sqlite3_prepare_v2(session->own.db, sql, -1, query, NULL);
    while (*query && (code = sqlite3_step(*query)) == SQLITE_ROW) {
        const char *trigger = (const char *)sqlite3_column_text(*query, 0);
        const char *text = (const char *)sqlite3_column_text(*query, 1);
        const char *table = (const char *)sqlite3_column_text(*query, 2);
        if (!trigger || !text || !table)
            return sl_refuse_status(session, sl_fail_nomem());
        for (sl_token token = sl_token_at(text); token.size > 0; token = sl_token_after(token))
            if (sl_token_names(token, table))
                return sl_refuse_status(
                    session, sl_fail(SL_DENIED,
                                     "not authorized: the trigger %.99s names %.99s, which is for "
                                     "SQLite's own use, so only an owner may make this change",
                                     trigger, table));
    }
    return sl_check(session, &session->own, code);
}

static bool run_checked(sl_session *session, sl_portal *portal, sl_describe describe) {
    sl_unit unit;
    sqlite3_stmt *query = NULL;
    int code = SQLITE_OK;
    const bool done = sl_begin_unit(session, &unit, &session->own, true) &&
                      sl_send_rows(session, portal, 0, describe, &code) &&
                      check_triggers(session, &query);
    sqlite3_finalize(query);
    return sl_end_unit(session, &unit, done) && sl_complete(session, portal, code);
}

bool sl_run_migration(sl_session *session, sl_portal *portal, uint32_t max_rows,
                      sl_describe describe) {
    const sl_token verb = sl_token_first(sqlite3_sql(portal->compiled));
    if (sl_token_is(verb, "create alter drop reindex") && !sl_guard_migration(session))
        return false;
    if (sl_token_is(verb, "create alter") &&
        !sl_token_ends_statement(sl_token_find(verb, "trigger virtual rename")))
        return sl_may_write(session) && run_checked(session, portal, describe);
    return sl_run_statement(session, portal, max_rows, describe);
}
