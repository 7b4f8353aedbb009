/* The session's error: the one place where SQLite's codes, our statuses and marks become one. */
#include "server/session/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The first match wins, so extended codes and message prefixes come before their primary code. */
static const struct {
    int code;
    const char *message_part;
    const char *sqlstate;
} sqlstates[] = {
    {SQLITE_ERROR, "no such table", "42P01"},
    {SQLITE_ERROR, "no such column", "42703"},
    {SQLITE_ERROR, "no such function", "42883"},
    {SQLITE_ERROR, "already exists", "42P07"},
    {SQLITE_ERROR, "syntax error", "42601"},
    {SQLITE_ERROR, "incomplete input", "42601"},
    {SQLITE_ERROR, "not authorized", "42501"},
    {SQLITE_ERROR, NULL, "42000"},
    {SQLITE_CONSTRAINT_UNIQUE, NULL, "23505"},
    {SQLITE_CONSTRAINT_PRIMARYKEY, NULL, "23505"},
    {SQLITE_CONSTRAINT_ROWID, NULL, "23505"},
    {SQLITE_CONSTRAINT_NOTNULL, NULL, "23502"},
    {SQLITE_CONSTRAINT_FOREIGNKEY, NULL, "23503"},
    {SQLITE_CONSTRAINT_CHECK, NULL, "23514"},
    {SQLITE_CONSTRAINT, NULL, "23000"},
    {SQLITE_BUSY, NULL, "40001"},
    {SQLITE_SCHEMA, NULL, "40001"}, /* it changed while a virtual table was being opened */
    {SQLITE_LOCKED, NULL, "55006"},
    {SQLITE_AUTH, NULL, "42501"},
    {SQLITE_PERM, NULL, "42501"},
    {SQLITE_READONLY, NULL, "25006"},
    {SQLITE_INTERRUPT, NULL, "57014"},
    {SQLITE_NOMEM, NULL, "53200"},
    {SQLITE_IOERR_NOMEM, NULL, "53200"},
    {SQLITE_FULL, NULL, "53100"},
    {SL_SQLITE_OVER_BUDGET, NULL, "54000"},
    {SQLITE_IOERR, NULL, "58030"},
    {SQLITE_CORRUPT, NULL, "XX001"},
    {SQLITE_TOOBIG, NULL, "54000"},
    {SQLITE_MISMATCH, NULL, "42804"},
};

static const char *sqlstate_of(int code, const char *message) {
    for (size_t i = 0; i < SL_COUNT(sqlstates); i++)
        if ((sqlstates[i].code == code || sqlstates[i].code == (code & 0xff)) &&
            (!sqlstates[i].message_part || strstr(message, sqlstates[i].message_part)))
            return sqlstates[i].sqlstate;
    return "XX000";
}

static int code_of_mark(const sl_mark *mark) {
    if (mark->limit == SL_LIMIT_VALUE_SIZE || mark->limit == SL_LIMIT_MESSAGE_SIZE)
        return SQLITE_TOOBIG;
    if (mark->limit == SL_LIMIT_STATEMENT_TIME)
        return SQLITE_INTERRUPT;
    return mark->status == SL_NOMEM ? SQLITE_NOMEM : sl_sqlite_code(mark->status);
}

static void keep(sl_session *session, sl_wire_error error, sl_limit limit) {
    sl_error *kept = &session->error;
    const int primary = error.sqlite_code & 0xff;
    sl_forget_error(session);
    kept->code = error.sqlite_code;
    kept->offset = error.offset;
    kept->by_host = limit != SL_LIMIT_NONE || primary == SQLITE_IOERR || primary == SQLITE_FULL ||
                    primary == SQLITE_NOMEM || primary == SQLITE_INTERRUPT ||
                    primary == SQLITE_BUSY || primary == SQLITE_SCHEMA;
    sl_refusal refusal;
    if (limit != SL_LIMIT_NONE) {
        refusal = sl_limit_refuse(limit, session->wire->owner);
        error.sqlstate = refusal.sqlstate;
        error.message = refusal.message;
    }
    if (sl_named_error(kept->code) != SL_OK)
        (void)snprintf(kept->sqlstate, sizeof kept->sqlstate, "SL0%u",
                       (unsigned)sl_named_error(kept->code) % 100);
    else
        (void)snprintf(kept->sqlstate, sizeof kept->sqlstate, "%s",
                       error.sqlstate ? error.sqlstate : sqlstate_of(kept->code, error.message));
    char line[32] = "";
    if (session->copy_line)
        (void)snprintf(line, sizeof line, "line %llu: ", (unsigned long long)session->copy_line);
    sl_put_text(&kept->message, line);
    sl_put_string(&kept->message, error.message);
}

/* A mark is the true cause of whatever error follows it. An error that comes after a commit must
 * not pass for one that changed nothing, unless OR FAIL has asked for just that. And an error of
 * the storage is not replaced by those that it brings about. */
static bool refuse(sl_session *session, sl_wire_error error, sl_limit limit) {
    const sl_mark *mark = sl_marked();
    if (mark) {
        error = (sl_wire_error){
            .sqlite_code = code_of_mark(mark), .message = mark->message, .offset = -1};
        limit = mark->limit;
    }
    if (error.sqlite_code == SQLITE_INTERRUPT) {
        error.message = mark ? sqlite3_errstr(SQLITE_INTERRUPT) : error.message;
        if (session->timeout_ms)
            error.message = "interrupted: cancelled, or past the session's statement_timeout";
        limit = session->dismissal ? session->dismissal : session->cancelled_by;
    } else if (error.sqlite_code == SQLITE_TOOBIG && limit == SL_LIMIT_NONE &&
               sl_session_limit(session, SL_LIMIT_VALUE_SIZE) < SL_VALUE_MAX_BYTES) {
        limit = SL_LIMIT_VALUE_SIZE; /* what is past SQLite's own limit is past this one too */
    }
    if (sl_commits_of(session) != session->outbox.commits &&
        (error.sqlite_code & 0xff) != SQLITE_CONSTRAINT) {
        const sl_status status =
            sl_fail(SL_COMMIT_UNKNOWN, "the statement failed after a commit (%s)",
                    sqlite3_errstr(error.sqlite_code));
        error = (sl_wire_error){
            .sqlite_code = sl_sqlite_code(status), .message = sl_message(), .offset = -1};
        limit = SL_LIMIT_NONE;
    }
    if ((session->error.code & 0xff) != SQLITE_IOERR)
        keep(session, error, limit);
    session->error.marked |= mark != NULL;
    sl_mark_clear();
    return false;
}

void sl_forget_error(sl_session *session) {
    sl_writer_free(&session->error.message);
    session->error = (sl_error){.message = sl_meter_writer()};
}

void sl_put_error(sl_session *session, const char *severity) {
    const sl_error *error = &session->error;
    const bool whole = !error->message.failed;
    /* By PostgreSQL's name for its own routine, drivers know to prepare the statement again. */
    const bool outdated = whole && strcmp((const char *)error->message.data, SL_OUTDATED) == 0;
    sl_wire_put_error(session->wire, 'E',
                      &(sl_wire_error){.severity = severity,
                                       .sqlstate = error->sqlstate,
                                       .message = whole ? (const char *)error->message.data
                                                        : sqlite3_errstr(error->code),
                                       .routine = outdated ? "RevalidateCachedQuery" : NULL,
                                       .sqlite_code = error->code,
                                       .offset = error->offset});
}

bool sl_refuse(sl_session *session, const char *sqlstate, const char *format, ...) {
    char message[SL_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return sl_refuse_as(session, SQLITE_ERROR, sqlstate, message);
}

bool sl_refuse_as(sl_session *session, int code, const char *sqlstate, const char *message) {
    const sl_wire_error error = {
        .sqlstate = sqlstate, .message = message, .sqlite_code = code, .offset = -1};
    return refuse(session, error, SL_LIMIT_NONE);
}

bool sl_refuse_limit(sl_session *session, int code, sl_limit limit) {
    return refuse(session, (sl_wire_error){.sqlite_code = code, .offset = -1}, limit);
}

bool sl_refuse_malformed(sl_session *session, const char *message_name) {
    return sl_refuse(session, "08P01", "malformed %s message", message_name);
}

bool sl_refuse_status(sl_session *session, sl_status status) {
    const bool gave_up =
        status == SL_INVALID || status == SL_BUSY || (status == SL_IO && session->wire->ended);
    if (gave_up && session->cancelled)
        return sl_refuse_as(session, SQLITE_INTERRUPT, NULL, sl_message());
    if (status == SL_INVALID || status == SL_UNSUPPORTED)
        return sl_refuse(session, "55000", "%s", sl_message());
    return sl_refuse_as(session, sl_sqlite_code(status), NULL, sl_message());
}

bool sl_check_status(sl_session *session, sl_status status) {
    return (status == SL_OK && !sl_marked()) || sl_refuse_status(session, status);
}

bool sl_check(sl_session *session, sl_handle *handle, int code) {
    if (code == SL_STEP_REFUSED)
        return false;
    const char *denial = handle->access.denial;
    const bool shut_out = handle->hint.shut_out;
    handle->access.denial = NULL;
    handle->hint.shut_out = false;
    sl_database_notice_failure(&handle->access);
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return sl_check_status(session, SL_OK);
    const char *text = sqlite3_errmsg(handle->db);
    char message[SL_MESSAGE_BYTES];

    /* SQLite reports a name as unknown if it could not look whether the schema has changed. */
    if (shut_out && code == SQLITE_ERROR) {
        code = session->cancelled ? SQLITE_INTERRUPT : SQLITE_BUSY;
        text = sqlite3_errstr(code);
    }
    /* SQLite has no words for the VFS's errors, such as a wait for this session's own turn. */
    const bool behind_itself = code == SQLITE_BUSY && handle != &session->own &&
                               sqlite3_txn_state(session->own.db, "main") != SQLITE_TXN_NONE;
    if ((code & 0xff) == SQLITE_IOERR || behind_itself)
        return sl_refuse_as(session, code, NULL, sl_message());
    if (code == SQLITE_INTERRUPT)
        return sl_refuse_as(session, code, NULL, sqlite3_errstr(code));
    if (handle->procedure && handle->access.refused)
        return sl_refuse_as(session, SQLITE_CONSTRAINT_FUNCTION, "P0001", text);

    /* SQLite's messages name a procedure's tables and columns, and some quote values. */
    if (handle->procedure && !sl_user_reads_all(&session->user)) {
        (void)snprintf(message, sizeof message, "%s failed: %s", handle->procedure,
                       sqlite3_errstr(code & 0xff));
        return sl_refuse_as(session, code & 0xff, NULL, message);
    }
    /* SQLite does not say why the authorizer refused, and sometimes gives another code. */
    if (denial && (code == SQLITE_AUTH || code == SQLITE_SCHEMA)) {
        (void)snprintf(message, sizeof message, "%.300s: %s", text, denial);
        return sl_refuse_as(session, SQLITE_AUTH, NULL, message);
    }
    const int offset = handle->procedure ? -1 : sqlite3_error_offset(handle->db);
    return refuse(session, (sl_wire_error){.message = text, .sqlite_code = code, .offset = offset},
                  SL_LIMIT_NONE);
}

static bool send_last(sl_session *session) {
    sl_mark_clear(); /* the error is the only answer that is left to give */
    sl_ignore(sl_gate(session, SL_SEND_NOW));
    return false;
}

bool sl_fatal(sl_session *session, const char *sqlstate, const char *message) {
    const sl_wire_error error = {
        .severity = "FATAL", .sqlstate = sqlstate, .message = message, .offset = -1};
    if (session->transaction.state == SL_TX_IMPLICIT) /* it will never commit */
        sl_withdraw(session);
    sl_wire_put_error(session->wire, 'E', &error);
    return send_last(session);
}

bool sl_fatal_limit(sl_session *session, sl_limit limit) {
    const sl_refusal refusal = sl_limit_refuse(limit, session->wire->owner);
    return sl_fatal(session, refusal.sqlstate, refusal.message);
}

bool sl_fatal_status(sl_session *session, sl_status status) {
    (void)sl_refuse_as(session, sl_sqlite_code(status), NULL, sl_message());
    sl_put_error(session, "FATAL");
    return send_last(session);
}
