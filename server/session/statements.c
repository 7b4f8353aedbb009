/* Compiling SQL, and the session's named statements and portals. */
#include "server/dialect/dialect.h"
#include "server/engine/expression_depth.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

#include <string.h>
#include <strings.h>

/* All that a user with no SQL may send, most of it because drivers do. */
#define VERBS_WITHOUT_SQL \
    "call begin start commit end rollback savepoint release deallocate show " SL_POOLING_VERBS

static bool may_compile(sl_session *session, const char *sql, sl_command_kind kind) {
    if (!session->own.db) {
        const sl_state state = sl_instance_standing(session->instance).state;
        if (state == SL_STATE_SERVING)
            return sl_refuse(session, "55000", "the database has opened since; connect again");
        return sl_refuse_status(session,
                                sl_fail(SL_LOCKED, "the server is %s", sl_state_name(state)));
    }
    const sl_token verb = sl_token_first(sql);
    if (session->user.role == SL_ROLE_BACKUP)
        return sl_refuse_status(
            session, sl_fail(SL_DENIED, "not authorized: this user may only make backups"));
    if (!sl_user_has_sql(&session->user) && verb.size > 0 &&
        !sl_token_is(verb, VERBS_WITHOUT_SQL) && !sl_variables_select(verb, NULL))
        return sl_refuse_status(
            session, sl_fail(SL_DENIED, "not authorized: this user may only CALL procedures"));
    return sl_may_run(session, kind); /* already now, since a pragma acts as it is compiled */
}

/* SQLite copies between tables that look alike without checking the rows, and a user's temporary
 * table can look like any. It does not if the statement has a WITH clause. */
static bool prepare_checked_copy(sl_session *session, const char *sql, sqlite3_stmt **compiled,
                                 const char **tail) {
    static const char with[] = "WITH sealite_unused AS (SELECT 1) ";
    const sl_token first = sl_token_first(sql);
    const char *end = sl_token_tail(first);
    char *longer = sqlite3_mprintf("%.*s%s%.*s", (int)(first.text - sql), sql, with,
                                   (int)(end - first.text), first.text);
    sl_handle *own = &session->own;
    const bool done =
        longer ? sl_check(session, own, sqlite3_prepare_v2(own->db, longer, -1, compiled, NULL))
               : sl_refuse_status(session, sl_fail_nomem());
    sqlite3_free(longer);
    if (!done && session->error.offset >= 0)
        session->error.offset -= (int)strlen(with);
    if (tail)
        *tail = end;
    return done;
}

bool sl_prepare(sl_session *session, const char *sql, sqlite3_stmt **compiled, const char **tail) {
    sl_handle *own = &session->own;
    sl_check_expression_depth(sql, false);
    bool done = sl_check_status(session, sl_access_screen(&own->access, sql));
    if (done && own->access.screened.copies && sl_token_is(sl_token_first(sql), "insert replace"))
        done = prepare_checked_copy(session, sql, compiled, tail);
    else if (done)
        done = sl_check(session, own, sqlite3_prepare_v2(own->db, sql, -1, compiled, tail));
    own->access.screened = (sl_screened){0};
    if (!done) {
        sqlite3_finalize(*compiled);
        *compiled = NULL;
    }
    return done;
}

static bool adapt(sl_session *session, const char *sql, sl_adapted *adapted) {
    const sl_status status = sl_dialect_adapt(sql, &session->variables.now, adapted);
    if (status == SL_OK)
        return true;
    sl_writer_free(&adapted->sql);
    return status == SL_INVALID ? sl_refuse(session, "0A000", "%s", sl_message())
                                : sl_refuse_status(session, status);
}

bool sl_compile(sl_session *session, const char *sql, sl_command *command, sqlite3_stmt **compiled,
                const char **tail) {
    *command = sl_command_of(sql);
    *compiled = NULL;
    if (!may_compile(session, sql, command->kind) ||
        (command->is_pragma &&
         !(sl_release_spare(session, command->kind) && sl_record_end(session))))
        return false;
    /* A pragma sets its flag as it is compiled, but expires what was compiled under the old one
     * only if it is run. A draft and its replay would then differ. */
    if (command->is_pragma && !sl_token_ends_statement(sl_token_find(sl_token_first(sql), "= (")))
        sl_database_expire(&session->own.access);
    if (sl_token_is(sl_token_first(sql), "copy call")) {
        *tail = sl_token_tail(sl_token_first(sql));
        return command->kind == SL_COMMAND_COPY || sl_compile_call(session, sql, compiled);
    }
    sl_adapted adapted = {0};
    const bool adapts = !session->native || (command->concurrent && !command->read_only);
    if (adapts && !adapt(session, sql, &adapted))
        return false;
    command->is_script = adapted.script;
    const bool done =
        adapted.script ||
        sl_prepare_clients(session, adapted.tail ? (const char *)adapted.sql.data : sql, compiled,
                           tail);
    if (adapted.tail)
        *tail = adapted.tail;
    sl_writer_free(&adapted.sql);
    return done;
}

static bool run_each(sl_session *session, const char *sql) {
    bool done = true;
    while (done && *sql) {
        sqlite3_stmt *compiled = NULL;
        sqlite3_stmt *guard = NULL;
        done = sl_prepare_clients(session, sql, &compiled, &sql) &&
               (sqlite3_stmt_readonly(compiled) ||
                (sl_may_write(session) && sl_guard_write(session, &guard)));
        sqlite3_finalize(guard);
        done = done &&
               (sl_is_migration(session, compiled) ? sl_step_migration(session, compiled)
                                                   : sl_step_all(session, &session->own, compiled));
        sqlite3_finalize(compiled);
    }
    return done;
}

bool sl_run_script(sl_session *session, const char *sql) {
    sl_adapted adapted;
    if (!adapt(session, sql, &adapted))
        return false;
    sl_unit unit;
    session->own.hint.terms.due = true;
    const bool done = sl_begin_unit(session, &unit, &session->own, false) &&
                      run_each(session, (const char *)adapted.sql.data);
    sl_writer_free(&adapted.sql);
    return sl_end_unit(session, &unit, done);
}

static void free_if_unused(sl_statement *statement) {
    if (!statement->closed || statement->portal_count > 0)
        return;
    sl_writer_free(&statement->parameter_types);
    sl_writer_free(&statement->promised);
    sl_meter_free(statement->types);
    sl_meter_free(statement->named.name);
    sl_meter_free(statement->sql);
    sl_meter_free(statement);
}

void sl_statement_close(sl_session *session, sl_statement *statement) {
    if (!statement)
        return;
    sl_names_remove(&session->statements, &statement->named);
    if (statement->borrower)
        statement->borrower->lender = NULL; /* the portal keeps it */
    else
        sqlite3_finalize(statement->compiled);
    statement->closed = true;
    free_if_unused(statement);
}

/* Ending a statement commits nothing, since sl_end_statement leaves no commit put off. */
void sl_portal_close(sl_session *session, sl_portal *portal) {
    if (!portal)
        return;
    sl_names_remove(&session->portals, &portal->named);
    if (portal->lender) {
        sqlite3_reset(portal->compiled);
        sqlite3_clear_bindings(portal->compiled);
        portal->lender->borrower = NULL;
    } else {
        sqlite3_finalize(portal->compiled);
    }
    portal->statement->portal_count--;
    free_if_unused(portal->statement);
    sl_writer_free(&portal->formats);
    sl_writer_free(&portal->bound);
    sl_writer_free(&portal->saved);
    sl_meter_free(portal->sql);
    sl_meter_free(portal->named.name);
    sl_meter_free(portal);
}

bool sl_has_unfinished_portal(const sl_session *session) {
    const sl_portal *portal = sl_names_first(&session->portals);
    while (portal && !sqlite3_stmt_busy(portal->compiled))
        portal = sl_names_next(&portal->named);
    return portal != NULL;
}

void sl_abort_portals(sl_session *session) {
    for (sl_portal *portal = sl_names_first(&session->portals); portal;
         portal = sl_names_next(&portal->named)) {
        if (sqlite3_stmt_busy(portal->compiled)) {
            sqlite3_reset(portal->compiled);
            portal->aborted = true;
        }
    }
}

void sl_forget_compiled(sl_session *session) {
    for (sl_portal *portal = sl_names_first(&session->portals); portal;
         portal = sl_names_next(&portal->named)) {
        portal->aborted |= portal->compiled != NULL;
        if (!portal->lender)
            sqlite3_finalize(portal->compiled);
        portal->compiled = NULL;
        portal->lender = NULL;
    }
    for (sl_statement *statement = sl_names_first(&session->statements); statement;
         statement = sl_names_next(&statement->named)) {
        statement->is_forgotten |= statement->compiled != NULL;
        sqlite3_finalize(statement->compiled);
        statement->compiled = NULL;
        statement->borrower = NULL;
        statement->declared_at = 0;
    }
    sl_drop_procedures(session);
    sl_drop_replays(session);
    if (session->keyring)
        sl_shapes_drop(&session->keyring->shapes);
    session->has_misled_statements = false;
}

bool sl_recall_compiled(sl_session *session, sl_statement *statement) {
    if (!statement->is_forgotten)
        return true;
    sl_portal fresh = {.statement = statement};
    const char *tail = NULL;
    if (!sl_compile(session, statement->sql, &fresh.command, &fresh.compiled, &tail) ||
        !sl_renew_types(session, &fresh)) {
        sqlite3_finalize(fresh.compiled);
        return false;
    }
    statement->compiled = fresh.compiled;
    statement->is_forgotten = false;
    return true;
}

static bool is_named(const sl_statement *statement, sl_token token) {
    const sl_token name = sl_token_unquoted(token);
    if (strlen(statement->named.name) != name.size)
        return false;
    return (name.size == token.size ? strncasecmp : strncmp)(statement->named.name, name.text,
                                                             name.size) == 0;
}

bool sl_deallocate(sl_session *session, const char *sql) {
    sl_scan scan = sl_scan_of(sql);
    (void)(SL_SCAN_ALL(&scan, "deallocate", "prepare") || sl_scan_accept(&scan, "deallocate"));
    const sl_token name = sl_scan_take(&scan);
    if (!sl_scan_done(&scan))
        return sl_refuse(session, "42601", "DEALLOCATE takes one name, or ALL");
    const bool all = sl_token_is(name, "all");
    bool found = all;
    sl_statement *next = sl_names_first(&session->statements);
    for (sl_statement *statement = next; statement; statement = next) {
        next = sl_names_next(&statement->named);
        if (*statement->named.name && (all || is_named(statement, name))) {
            sl_statement_close(session, statement);
            found = true;
        }
    }
    return found || sl_refuse(session, "26000", "no such prepared statement");
}
