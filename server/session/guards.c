/* A session's settings must bind that session alone. But SQLite applies PRAGMA case_sensitive_like
 * to constraints, indexes and triggers too, and lets a temporary table stand in for a real one in
 * whatever the connection runs. So a statement that either would reach is refused. */
#include "server/session/internal.h"

/* A string that spells it is not the operator, but a quoted name may be the function. */
static bool has_like(const char *sql) {
    for (sl_token token = sl_token_at(sql); token.size > 0; token = sl_token_after(token))
        if (sl_token_is(token, "like") ||
            (sl_token_names(token, "like") && sl_token_is(sl_token_after(token), "(")))
            return true;
    return false;
}

/* An entry of the schema may end in a comment that is still open. */
#define LIKE_QUERY                                                                 \
    "SELECT 'a' NOT LIKE 'A', coalesce(group_concat(sql, char(10) || '*/ '), '') " \
    "FROM main.sqlite_schema s"
#define WITH_VIRTUAL_COLUMNS                  \
    " WHERE type = 'table' AND rootpage AND " \
    "EXISTS (SELECT 1 FROM main.pragma_table_xinfo(s.name, 'main') WHERE hidden = 2)"

static bool guard_like(sl_session *session, const char *sql, bool writes, const char *procedure,
                       sqlite3_stmt **query) {
    sl_handle *own = &session->own;
    if (!own->access.like_was_set)
        return true;
    if (!sl_check(session, own, sqlite3_prepare_v2(own->db, sql, -1, query, NULL)))
        return false;
    own->hint.will_write = writes; /* the write that follows will be on this snapshot */
    const int code = sqlite3_step(*query);
    own->hint.will_write = false;
    const char *schema = code == SQLITE_ROW ? (const char *)sqlite3_column_text(*query, 1) : "";
    if (!sl_check(session, own, code))
        return false;
    own->access.like_was_set = sqlite3_column_int(*query, 0);
    return !own->access.like_was_set || !(has_like(schema) || has_like(procedure)) ||
           sl_refuse_as(session, SQLITE_AUTH, NULL,
                        "not authorized: case_sensitive_like would change what LIKE means in the "
                        "schema or a procedure; turn it off for this statement");
}

bool sl_guard_write(sl_session *session, sqlite3_stmt **guard) {
    const sl_user *user = &session->user;
    return user->role == SL_ROLE_OWNER || !sl_user_writes_any(user) ||
           guard_like(session, LIKE_QUERY, true, "", guard);
}

/* A column that is computed as it is read could tell of one that the user may not read. */
bool sl_guard_read(sl_session *session, sqlite3_stmt **guard) {
    return sl_user_reads_all(&session->user) ||
           guard_like(session, LIKE_QUERY WITH_VIRTUAL_COLUMNS, false, "", guard);
}

static bool guard_names(sl_session *session, const char *procedure, sqlite3_stmt **query) {
    static const char sql[] =
        "SELECT name FROM temp.sqlite_schema WHERE type IN ('table', 'view') "
        "AND name COLLATE NOCASE IN (SELECT name FROM main.sqlite_schema "
        "UNION SELECT name FROM main.pragma_module_list "
        "UNION SELECT 'pragma_' || name FROM main.pragma_pragma_list "
        "UNION VALUES ('json_each'), ('json_tree'), ('jsonb_each'), ('jsonb_tree'))";
    sl_handle *own = &session->own;
    if (!sqlite3_db_filename(own->db, "temp")) /* the session has never had a temporary table */
        return true;
    int code = sqlite3_prepare_v2(own->db, sql, -1, query, NULL);
    while (*query && (code = sqlite3_step(*query)) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(*query, 0);
        for (sl_token token = sl_token_at(procedure); token.size; token = sl_token_after(token))
            if (sl_token_names(token, name))
                return sl_refuse_as(
                    session, SQLITE_AUTH, NULL,
                    "not authorized: a temporary table or view would stand in for "
                    "one of the procedure's; drop it, or CALL outside a transaction");
    }
    return sl_check(session, own, code);
}

bool sl_guard_procedure(sl_session *session, const char *body) {
    sqlite3_stmt *queries[2] = {0};
    const bool safe = guard_like(session, LIKE_QUERY, false, body, &queries[0]) &&
                      guard_names(session, body, &queries[1]);
    sqlite3_finalize(queries[0]);
    sqlite3_finalize(queries[1]);
    return safe;
}
