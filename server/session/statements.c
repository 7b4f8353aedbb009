/* Compiling SQL, and the session's named statements and portals. */
#include "server/dialect/dialect.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

#include <string.h>
#include <strings.h>

/* All that a user with no SQL may send, most of it because drivers do. */
#define VERBS_WITHOUT_SQL "call begin start commit end rollback savepoint release set deallocate"

static bool may_compile(sl_session *session, const char *sql) {
    if (!session->db) {
        const sl_state state = sl_instance_standing(session->instance).state;
        if (state == SL_STATE_SERVING)
            return sl_refuse(session, "55000", "the database has opened since; connect again");
        return sl_refuse_status(session,
                                sl_fail(SL_LOCKED, "the server is %s", sl_state_name(state)));
    }
    const sl_token verb = sl_token_first(sql);
    if (!sl_user_has_sql(&session->user) && verb.size > 0 && !sl_token_is(verb, VERBS_WITHOUT_SQL))
        return sl_refuse_status(
            session, sl_fail(SL_DENIED, "not authorized: this user may only CALL procedures"));
    /* Prefer this to whatever SQLite would make of SQL that follows a failure. */
    const sl_command_kind kind = sl_command_of(sql).kind;
    sl_note_statement(session, kind);
    if (kind == SL_COMMAND_ALONE && !sl_end_implicit(session, true)) /* a pragma acts at once */
        return false;
    return !session->failed || sl_may_follow_failure(session, kind);
}

bool sl_prepare(sl_session *session, const char *sql, sqlite3_stmt **compiled, const char **tail) {
    session->access.denial = NULL;
    const sl_status status = sl_access_screen(&session->access, sql);
    const int code =
        status == SL_OK ? sqlite3_prepare_v2(session->db, sql, -1, compiled, tail) : SQLITE_OK;
    session->access.replaces = session->access.returns = false;
    if (status != SL_OK)
        return sl_refuse_status(session, status);
    return code == SQLITE_OK || sl_refuse_sqlite(session, code);
}

static bool adapt(sl_session *session, const char *sql, sl_adapted *adapted) {
    const sl_status status = sl_dialect_adapt(sql, adapted);
    if (status == SL_OK)
        return true;
    sl_writer_free(&adapted->sql);
    return status == SL_INVALID ? sl_refuse(session, "0A000", "%s", sl_message())
                                : sl_refuse_status(session, status);
}

bool sl_compile(sl_session *session, const char *sql, sqlite3_stmt **compiled, const char **tail) {
    *compiled = NULL;
    if (!may_compile(session, sql))
        return false;
    if (sl_token_is(sl_token_first(sql), "copy")) {
        const sl_token end = sl_token_find(sl_token_first(sql), "");
        *tail = end.text + end.size;
        return true;
    }
    if (sl_token_is(sl_token_first(sql), "call"))
        return sl_compile_call(session, sql, compiled, tail);
    sl_adapted adapted = {0};
    if (!session->native && !adapt(session, sql, &adapted))
        return false;
    const bool done =
        adapted.script ||
        sl_prepare(session, adapted.tail ? (const char *)adapted.sql.data : sql, compiled, tail);
    if (adapted.tail)
        *tail = adapted.tail;
    sl_writer_free(&adapted.sql);
    return done;
}

bool sl_run_script(sl_session *session, const char *sql) {
    sl_adapted adapted;
    if (!adapt(session, sql, &adapted))
        return false;
    const bool done =
        !adapted.script ||
        (sl_begin_implicit(session) && sl_run_own(session, (const char *)adapted.sql.data) &&
         (session->atomic_requests || sl_end_implicit(session, true)));
    sl_writer_free(&adapted.sql);
    return done;
}

sl_statement *sl_statement_find(sl_session *session, const char *name) {
    sl_statement *statement = session->statements;
    while (statement && strcmp(statement->name, name) != 0)
        statement = statement->next;
    return statement;
}

sl_portal *sl_portal_find(sl_session *session, const char *name) {
    sl_portal *portal = session->portals;
    while (portal && strcmp(portal->name, name) != 0)
        portal = portal->next;
    return portal;
}

void sl_statement_close(sl_session *session, sl_statement *statement) {
    if (!statement)
        return;
    sl_statement **link = &session->statements;
    while (*link && *link != statement)
        link = &(*link)->next;
    if (*link) {
        *link = statement->next;
        session->named_statements -= *statement->name != '\0';
    }
    if (statement->borrower)
        statement->borrower->lender = NULL; /* the portal keeps it */
    else
        sqlite3_finalize(statement->compiled);
    sl_writer_free(&statement->parameter_types);
    sl_meter_free(statement->name);
    sl_meter_free(statement->sql);
    sl_meter_free(statement);
}

/* Only a statement that reads is ever left unfinished, so ending one commits nothing. */
void sl_portal_close(sl_session *session, sl_portal *portal) {
    if (!portal)
        return;
    sl_portal **link = &session->portals;
    while (*link && *link != portal)
        link = &(*link)->next;
    if (*link) {
        *link = portal->next;
        session->named_portals -= *portal->name != '\0';
    }
    if (portal->lender) {
        sqlite3_reset(portal->compiled);
        sqlite3_clear_bindings(portal->compiled);
        portal->lender->borrower = NULL;
    } else {
        sqlite3_finalize(portal->compiled);
    }
    sl_writer_free(&portal->formats);
    sl_meter_free(portal->sql);
    sl_meter_free(portal->name);
    sl_meter_free(portal);
}

static bool is_named(const sl_statement *statement, sl_token token) {
    const sl_token name = sl_token_unquoted(token);
    if (strlen(statement->name) != name.size)
        return false;
    return (name.size == token.size ? strncasecmp : strncmp)(statement->name, name.text,
                                                             name.size) == 0;
}

bool sl_deallocate(sl_session *session, const char *sql) {
    sl_token name = sl_token_after(sl_token_first(sql));
    if (sl_token_is(name, "prepare"))
        name = sl_token_after(name);
    if (sl_token_ends_statement(name) || !sl_token_ends_statement(sl_token_after(name)))
        return sl_refuse(session, "42601", "DEALLOCATE takes one name, or ALL");
    const bool all = sl_token_is(name, "all");
    bool found = all;
    for (sl_statement *statement = session->statements, *next = NULL; statement; statement = next) {
        next = statement->next;
        if (*statement->name && (all || is_named(statement, name))) {
            sl_statement_close(session, statement);
            found = true;
        }
    }
    return found || sl_refuse(session, "26000", "no such prepared statement");
}
