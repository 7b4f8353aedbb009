/* Stepping statements, and queueing their rows. */
#include "server/session/internal.h"
#include "server/wire/copy.h"

#include <stdio.h>
#include <string.h>

/* After a step: whether it began one that sets the count as it ends. One that SQLite has compiled
 * again in vain has not run. */
static bool sets_changes(sqlite3_stmt *compiled) {
    return sl_token_is(sl_command_verb(sqlite3_sql(compiled)), "insert replace update delete") &&
           sqlite3_stmt_status(compiled, SQLITE_STMTSTATUS_RUN, 0) > 0;
}

int sl_step_once(sl_handle *handle, sqlite3_stmt *compiled) {
    sl_access *access = &handle->access;
    const bool writes = !sqlite3_stmt_readonly(compiled);
    const bool has_columns = sqlite3_column_count(compiled) > 0;
    const bool is_inside = !sqlite3_get_autocommit(handle->db);
    handle->hint.will_write = writes; /* it takes the turn first, lest its snapshot be outdated */
    access->may_tear |= writes || !has_columns;
    access->stepping = compiled;
    access->steps++;
    sl_meter_watch_values(true);
    sl_ambient_watch(&handle->ambient, compiled);

    const int code = sqlite3_step(compiled);

    sl_ambient_watch(&handle->ambient, NULL);
    sl_meter_watch_values(false);
    access->stepping = NULL;
    access->screened = (sl_screened){0};
    access->failed_to_flush = !writes && (code == SQLITE_READONLY || code == SQLITE_AUTH);
    handle->hint.will_write = false;
    if (handle->ambient.overrides_changes && writes && !access->outdated && sets_changes(compiled))
        sl_ambient_release(&handle->ambient);
    /* A virtual table can swallow the interruption of its own SQL, and so answer wrongly. For a
     * write outside a transaction the commit hook has seen to that. */
    if (*access->cancelled && (code == SQLITE_ROW || (writes ? is_inside : has_columns)))
        sl_mark_cancellation();
    return code;
}

int sl_step(sl_session *session, sl_handle *handle, sqlite3_stmt *compiled) {
    const sl_reader *parameters = session->parameters;
    session->parameters = NULL;
    if (session->transaction.is_lost) /* SQLite has no transaction, and would commit this alone */
        return SL_STEP_REFUSED;
    if (handle == &session->own && session->record.on &&
        session->transaction.kind != SL_COMMAND_ROLLBACK)
        return sl_step_recorded(session, compiled, parameters);
    return sl_step_once(handle, compiled);
}

bool sl_step_all(sl_session *session, sl_handle *handle, sqlite3_stmt *compiled) {
    int code = SQLITE_ROW;
    while (code == SQLITE_ROW)
        code = sl_step(session, handle, compiled);
    return sl_check(session, handle, code);
}

bool sl_run_own(sl_session *session, sl_handle *handle, const char *sql) {
    sqlite3_stmt *compiled = NULL;
    const bool done =
        sl_check(session, handle, sqlite3_prepare_v2(handle->db, sql, -1, &compiled, NULL)) &&
        sl_step_all(session, handle, compiled);
    sqlite3_finalize(compiled);
    return done;
}

bool sl_end_statement(sl_session *session) {
    sqlite3 *db = session->own.db;
    /* SQLite puts off an automatic commit while any statement that writes is unfinished, and a
     * cursor can hold one. The mark makes the commit hook refuse it when that cursor ends. */
    if (sqlite3_get_autocommit(db) && sqlite3_txn_state(db, NULL) == SQLITE_TXN_WRITE) {
        sl_mark_fault(sl_fail(SL_BUSY, "an open cursor kept the statement from committing"));
        sl_abort_portals(session);
    }
    (void)sqlite3_file_control(db, NULL, SL_FCNTL_END_STATEMENT, NULL); /* a failure marks */
    if (!sl_marked())
        return true;
    /* A dummy that fails must do all that a real access does, or the host could tell them apart. */
    sl_withdraw(session);
    if (!sqlite3_get_autocommit(db))
        (void)sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return sl_check_status(session, SL_OK);
}

void sl_report_changes(sl_session *session) {
    if (!session->native || !session->own.db)
        return;
    const sl_counts now = sl_ambient_counts(&session->own.ambient);
    if (memcmp(&now, &session->reported_counts, sizeof now) == 0)
        return;
    session->reported_counts = now;
    char text[64];
    (void)snprintf(text, sizeof text, "%lld %lld %lld", now.changes, now.total_changes,
                   now.last_rowid);
    sl_wire_put_parameter(session->wire, "sealite.changes", text);
}

bool sl_complete(sl_session *session, const sl_portal *portal, int code) {
    const sl_command *command = &portal->command;
    sl_report_changes(session);
    if (code == SQLITE_ROW || command->kind == SL_COMMAND_EMPTY) {
        sl_wire_put_empty(session->wire, code == SQLITE_ROW ? 's' : 'I');
        return true;
    }
    if (portal->copy)
        sl_copy_end(session->wire);
    sl_writer *out = sl_wire_begin(session->wire, 'C');
    const bool changes = command->kind == SL_COMMAND_INSERT || command->kind == SL_COMMAND_CHANGE;
    sl_put_text(out, command->kind == SL_COMMAND_INSERT ? "INSERT 0" : command->tag);
    if (changes || command->kind == SL_COMMAND_SELECT || command->kind == SL_COMMAND_COPY) {
        sl_put_u8(out, ' ');
        sl_put_decimal(out, changes ? (uint64_t)sqlite3_changes64(session->own.db) : portal->rows);
    }
    sl_put_u8(out, '\0');
    sl_wire_end(session->wire);
    return true;
}

static bool send_row(sl_session *session, sl_portal *portal, sl_columns *columns) {
    const sl_status status = sl_put_row(session, portal, columns);
    if (status == SL_INVALID)
        return sl_refuse(session, "42804", "%s", sl_message());
    portal->rows++;
    if (!sl_check_status(session, status) ||
        !sl_check_status(session, sl_wire_check_budget(session->wire)))
        return false;
    if (!sl_wire_is_due(session->wire))
        return true;
    sl_close_description(session, portal, columns);
    return sl_pass(session, SL_SEND_LATER);
}

static bool step_through(sl_session *session, sl_portal *portal, uint32_t max_rows,
                         sl_describe describe, int *code) {
    sl_handle *own = &session->own;
    sl_wire *wire = session->wire;
    sl_columns columns;
    if (!sl_step_portal(session, portal, code) ||
        !sl_begin_rows(session, portal, describe, *code == SQLITE_ROW, max_rows == 0, &columns))
        return false;
    const size_t start = wire->out.size;
    bool done = true;
    while (done && *code == SQLITE_ROW) {
        done = send_row(session, portal, &columns);
        /* A writer runs to its end: paused, it would hold up its own commit and all others. */
        if (!done || (portal->rows == max_rows && sqlite3_stmt_readonly(portal->compiled)))
            break;
        *code = sl_step(session, own, portal->compiled);
        done = sl_check(session, own, *code);
    }
    sl_close_description(session, portal, &columns);
    /* None of a padded reply has left. An error may not fit in beside its rows, and their number
     * would tell a real access that failed from a dummy. */
    if (!done && wire->reply_budget &&
        (*wire->reply_budget || *code == SQLITE_ROW || session->error.marked))
        sl_wire_rewind(wire, start);
    return done;
}

bool sl_send_rows(sl_session *session, sl_portal *portal, uint32_t max_rows, sl_describe describe,
                  int *code) {
    const sl_command_kind kind = portal->command.kind;
    const bool writes = !sqlite3_stmt_readonly(portal->compiled);
    const bool of_rows = kind == SL_COMMAND_SELECT || kind == SL_COMMAND_INSERT ||
                         kind == SL_COMMAND_CHANGE || portal->copy;
    session->own.hint.terms.due = of_rows;
    portal->rows = 0;
    sqlite3_stmt *guard = NULL;
    const bool done = (!of_rows || (writes ? sl_guard_write : sl_guard_read)(session, &guard)) &&
                      sl_guard_shadows(session, portal) &&
                      step_through(session, portal, max_rows, describe, code);
    /* A reset keeps a statement's changes, which is safe only in a transaction that now fails. */
    const bool fails =
        session->transaction.state != SL_TX_ALONE && (!session->native || session->error.marked);
    if (!done && *code == SQLITE_ROW && writes && !fails) {
        session->record.spoilt = true;
        sqlite3_interrupt(session->own.db);
        (void)sqlite3_step(portal->compiled);
        sl_abort_portals(session); /* SQLite stays interrupted while any statement is unfinished */
    }
    portal->finished = !done || *code != SQLITE_ROW;
    if (portal->finished)
        sqlite3_reset(portal->compiled);
    sqlite3_finalize(guard);
    sl_keyring_let_go(session->keyring);
    return done;
}

bool sl_execute(sl_session *session, sl_portal *portal, uint32_t max_rows, sl_describe describe) {
    const sl_command_kind kind = portal->command.kind;
    if (!sl_may_run(session, kind))
        return false;
    sl_span_begin(&session->statement);
    if (session->cancelled) /* SQLite forgets an interrupt that comes between two statements */
        return sl_check(session, &session->own, SQLITE_INTERRUPT);
    if (portal->aborted)
        return sl_refuse(session, "55000",
                         "the end of its transaction, a storage error or another statement's "
                         "failure has ended this one");
    if (portal->finished)
        return sl_refuse(session, "55000", "the portal has run to its end");
    if (kind == SL_COMMAND_CALL)
        return sl_run_call(session, portal, describe);
    if (portal->compiled)
        return sl_guard_definition(session, portal->compiled) &&
               (kind == SL_COMMAND_OTHER && sl_is_migration(session, portal->compiled)
                    ? sl_run_migration(session, portal, describe)
                    : sl_run_statement(session, portal, max_rows, describe));

    if (describe == SL_DESCRIBE_ALWAYS)
        sl_wire_put_empty(session->wire, 'n');
    portal->finished = kind == SL_COMMAND_COPY || portal->command.is_script;
    if (kind == SL_COMMAND_COPY)
        return sl_run_copy(session, portal);
    return (kind != SL_COMMAND_DEALLOCATE || sl_deallocate(session, portal->sql)) &&
           (kind != SL_COMMAND_POOLING || sl_run_pooling(session, portal)) &&
           (!portal->command.is_script || sl_run_script(session, portal->sql)) &&
           sl_complete(session, portal, SQLITE_DONE);
}
