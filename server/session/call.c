/* CALL. The statement compiles to a SELECT of its arguments, so that parameters work as in any
 * other. The procedure then runs as one unit.
 *
 * It runs on the definer's handle, which the caller's transactions, pragmas and temporary tables
 * cannot reach. Only for a user who may write everything anyway does it join their transaction. */
#include "server/session/inference/inference.h"
#include "server/session/internal.h"
#include "server/session/values.h"
#include "server/wire/padding.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Text stays text for such an argument: there is no CAST in a CALL to say otherwise. */
#define ANY_TYPE (SL_PG_UNKNOWN | SL_TYPE_LOOSE)

typedef struct {
    sl_token name;
    sl_token first;   /* argument */
    sl_token closing; /* parenthesis */
    unsigned count;
} call_text;

/* An expression could look at the schema, or run for long. */
static bool is_part_of_value(sl_token token) {
    return token.size > 0 &&
           (strchr("0123456789'?$:@+-.", *token.text) || sl_token_is(token, "null true false x"));
}

static bool parse(const char *sql, call_text *call) {
    sl_scan scan = sl_scan_of(sql);
    sl_scan_expect(&scan, "call");
    *call = (call_text){.name = sl_token_unquoted(sl_scan_name(&scan))};
    sl_scan_expect(&scan, "(");
    call->first = scan.at;
    call->count = !sl_token_is(scan.at, ")");
    while (sl_token_is(scan.at, ",") || is_part_of_value(scan.at))
        call->count += sl_token_is(sl_scan_take(&scan), ",");
    call->closing = scan.at;
    sl_scan_expect(&scan, ")");
    return sl_scan_done(&scan);
}

bool sl_compile_call(sl_session *session, const char *sql, sqlite3_stmt **compiled) {
    call_text text;
    if (!parse(sql, &text))
        return sl_refuse(session, "42601",
                         "write CALL name(argument, ...), each a literal or a parameter");
    char *select = sqlite3_mprintf("SELECT %.*s%s", (int)(text.closing.text - text.first.text),
                                   text.first.text, text.count ? "" : "NULL");
    const bool done = select ? sl_prepare(session, select, compiled, NULL)
                             : sl_refuse_status(session, sl_fail_nomem());
    sqlite3_free(select);
    return done;
}

typedef struct {
    sl_session *session;
    sl_handle *handle;
    call_text text;
    sl_kept_procedure *kept;
    sl_procedure *procedure; /* in that */

    sl_writer saved; /* for the record: each statement's parameters, after their size; or empty */
    uint64_t result_bytes; /* the least that the rows so far take in any format */

    /* Why the rows cannot be sent in the form that the caller chose, or SL_OK. */
    sl_status unsendable;
    char why[SL_MESSAGE_BYTES];
} call;

static bool check(const call *run, sl_status status) {
    if (status == SL_INVALID || status == SL_UNSUPPORTED)
        return sl_refuse(run->session, "22023", "%s", sl_message());
    return sl_check_status(run->session, status);
}

static bool look_up(call *run, const char *sql) {
    sl_session *session = run->session;
    (void)parse(sql, &run->text); /* it has compiled */
    const bool joins =
        sl_user_writes_all(&session->user) && !sqlite3_get_autocommit(session->own.db);
    sl_handle *handle = run->handle = joins ? &session->own : &session->definer;
    if (!check(run, joins ? SL_OK : sl_session_definer(session)) ||
        !check(run, sl_take_procedure(session, run->text.name, handle->db, &run->kept)))
        return false;
    run->procedure = &run->kept->procedure;
    if (joins && !sl_guard_procedure(session, run->procedure->body))
        return false;
    handle->procedure = run->procedure->name;
    handle->access.refused = false;
    int code = SQLITE_OK;
    if (!run->kept->db && check(run, sl_procedure_compile(run->procedure, handle->db, &code)) &&
        sl_check(session, handle, code))
        run->kept->db = handle->db;
    return run->kept->db != NULL;
}

static void put_back(const call *run) {
    run->handle->procedure = NULL;
    sl_return_procedure(run->session, run->kept);
}

static sqlite3_stmt *last_statement(const call *run) {
    return run->procedure->statements[run->procedure->statement_count - 1];
}

/* Unless the host is the cause, it is left to the call itself to say what is wrong. */
static bool look_ahead(call *run, const char *sql, bool *found) {
    *found = look_up(run, sql);
    if (!*found && run->session->error.by_host)
        return false;
    sl_forget_error(run->session);
    return true;
}

bool sl_describe_call(sl_session *session, const sl_portal *portal) {
    call run = {.session = session};
    (void)parse(portal->sql, &run.text);
    sl_drop_procedure(session, run.text.name); /* its columns may be those of an older schema */
    bool found = false;
    bool done = look_ahead(&run, portal->sql, &found);
    sl_portal result = *portal;
    result.compiled = found ? last_statement(&run) : NULL;
    done = done && sl_put_columns(session, &result);
    put_back(&run);
    return done;
}

static uint32_t type_of_argument(const sl_procedure *procedure, unsigned index) {
    const int kind = index < procedure->parameter_count ? procedure->parameters[index].type : 0;
    return kind ? sl_type_of_kind(kind) : ANY_TYPE;
}

/* `types` are the statement's, with room for those of the last statement's own parameters. */
static bool infer_found(const call *run, sl_statement *statement, uint32_t *types) {
    const sl_procedure *procedure = run->procedure;
    unsigned argument = 0;
    for (sl_token token = run->text.first; token.text < run->text.closing.text;
         token = sl_token_after(token)) {
        const unsigned long number = *token.text == '$' ? strtoul(token.text + 1, NULL, 10) : 0;
        if (number > 0 && number <= statement->parameter_count) {
            const uint32_t type = type_of_argument(procedure, argument);
            types[number - 1] = types[number - 1] && types[number - 1] != type ? ANY_TYPE : type;
        }
        argument += sl_token_is(token, ",");
    }
    sqlite3_stmt *last = last_statement(run);
    uint32_t *own = types + statement->parameter_count;
    const int count = sqlite3_bind_parameter_count(last);
    for (int i = 0; i < count; i++)
        own[i] = SL_TYPE_GIVEN |
                 type_of_argument(procedure, sl_procedure_parameter_at(procedure, last, i + 1));
    const int code = sl_infer(&run->handle->access, last, NULL, (unsigned)count, own);
    statement->typed_columns = sqlite3_column_count(last);
    memmove(own, own + count, (size_t)statement->typed_columns * sizeof *own);
    return sl_check(run->session, run->handle, code);
}

bool sl_infer_call(sl_session *session, sl_statement *statement) {
    call run = {.session = session};
    bool found = false;
    bool done = look_ahead(&run, statement->sql, &found);
    sqlite3_stmt *last = found ? last_statement(&run) : NULL;
    const int more = sqlite3_bind_parameter_count(last) + sqlite3_column_count(last) + 1;
    uint32_t *types = sl_meter_zeroed((statement->parameter_count + (size_t)more) * sizeof *types);
    done = done && check(&run, types ? SL_OK : sl_fail_nomem()) && types &&
           (!found || infer_found(&run, statement, types));
    if (done)
        statement->types = types;
    else
        sl_meter_free(types);
    put_back(&run);
    return done;
}

static void save_arguments(call *run, sqlite3_stmt *arguments) {
    const sl_procedure *procedure = run->procedure;
    bool whole = true;
    for (unsigned s = 0; whole && s < procedure->statement_count; s++) {
        const size_t start = run->saved.size;
        sl_put_u32(&run->saved, 0);
        for (int i = 1; whole && i <= sqlite3_bind_parameter_count(procedure->statements[s]); i++) {
            const unsigned at = sl_procedure_parameter_at(procedure, procedure->statements[s], i);
            sqlite3_value *value = sqlite3_column_value(arguments, (int)at);
            const int held = sqlite3_value_type(value);
            const int declared = procedure->parameters[at].type;
            whole = held == SQLITE_NULL ||
                    sl_save_parameter(&run->saved, i, declared ? declared : held, value);
        }
        sl_patch_u32(&run->saved, start, (uint32_t)(run->saved.size - start - 4));
    }
    if (!whole || run->saved.failed)
        sl_writer_free(&run->saved);
}

static bool bind_arguments(call *run, sqlite3_stmt *arguments) {
    sl_session *session = run->session;
    if (run->text.count != run->procedure->parameter_count)
        return check(run, sl_fail(SL_INVALID, "%s takes %u arguments, not %u", run->procedure->name,
                                  run->procedure->parameter_count, run->text.count));
    const bool bound = sl_check(session, &session->own, sqlite3_step(arguments)) &&
                       check(run, sl_procedure_bind(run->procedure, arguments));
    if (bound && run->handle == &session->own && session->record.on)
        save_arguments(run, arguments);
    sqlite3_reset(arguments);
    return bound;
}

/* Whether a result is too large must not depend on anything that the caller chooses. */
static bool measure_row(call *run, sqlite3_stmt *row) {
    sl_session *session = run->session;
    run->result_bytes += 7; /* a row's header */
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const size_t size = sl_size_of_value(sqlite3_column_value(row, i));
        run->result_bytes += 4 + size;
        if (size > sl_session_limit(session, SL_LIMIT_VALUE_SIZE))
            sl_mark_limit(SL_LIMIT_VALUE_SIZE);
    }
    if (run->result_bytes > sl_session_limit(session, SL_LIMIT_CALL_RESULT_SIZE))
        return sl_refuse_limit(session, SQLITE_TOOBIG, SL_LIMIT_CALL_RESULT_SIZE);
    return check(run, sl_padding_fits(run->result_bytes, run->handle->hint.reply_budget));
}

/* The caller chooses the form of the rows, and how much of the reply's budget is left for them. If
 * that could undo the call, the caller could decide by the result whether the call is to count. */
static bool queue_row(call *run, const sl_portal *result, sl_columns *columns) {
    sl_session *session = run->session;
    if (!measure_row(run, result->compiled) || run->unsendable)
        return !session->error.code;
    sl_status status = sl_put_row(session, result, columns);
    if (status == SL_OK)
        status = sl_wire_check_budget(session->wire);
    const bool stands = status == SL_INVALID
                            ? run->handle == &session->definer
                            : status == SL_OVER_BUDGET && !sl_user_writes_all(&session->user);
    if (!stands)
        return status == SL_INVALID ? sl_refuse(session, "42804", "%s", sl_message())
                                    : check(run, status);
    run->unsendable = status;
    (void)snprintf(run->why, sizeof run->why, "%s has committed, but %.400s", run->procedure->name,
                   status == SL_INVALID ? sl_message() : sl_cause());
    return true;
}

static bool run_statements(call *run, sl_portal *result, sl_describe describe) {
    sl_session *session = run->session;
    sl_handle *handle = run->handle;
    sl_reader saved = sl_reader_of(run->saved.data, run->saved.size);
    int code = SQLITE_OK;
    for (unsigned i = 0; i < run->procedure->statement_count; i++) {
        const uint32_t size = sl_get_u32(&saved);
        const sl_reader parameters = sl_get_slice(&saved, size);
        session->parameters = saved.failed ? NULL : &parameters;
        if (i + 1 == run->procedure->statement_count)
            code = sl_step(session, handle, result->compiled);
        else if (!sl_step_all(session, handle, run->procedure->statements[i]))
            return false;
    }
    sl_columns columns;
    if (!sl_check(session, handle, code) ||
        !sl_begin_rows(session, result, describe, true, true, &columns))
        return false;
    for (; code == SQLITE_ROW; code = sl_step(session, handle, result->compiled))
        if (!queue_row(run, result, &columns))
            return false;
    sl_close_description(session, result, &columns);
    return sl_check(session, handle, code);
}

/* Whether an error says that the transaction could not start or be anchored, whatever was in it. */
static bool is_of_transaction(int code) {
    const sl_status named = sl_named_error(code);
    return (code & 0xff) == SQLITE_BUSY || named == SL_COUNTER || named == SL_SUPERSEDED ||
           named == SL_COMMIT_UNKNOWN || named == SL_ARCHIVE;
}

static bool transact(call *run, sl_portal *result, sl_describe describe, bool writes) {
    sl_session *session = run->session;
    sl_handle *handle = run->handle;
    const bool audited =
        run->procedure->audits_failures || sl_instance_charter(session->instance)->multi_party;
    if (audited && handle == &session->definer && !check(run, sl_expect_traceable(session)))
        return false;
    sl_unit unit;
    /* Under a budget it must be padded even if it ends before it has read a table. */
    bool done = sl_begin_unit(session, &unit, handle, writes || handle->hint.terms.budget);
    handle->hint.terms.due = done;
    if (done && writes && !sl_user_writes_all(&session->user))
        done = sl_meter_promise() || check(run, SL_OK);
    done = done && run_statements(run, result, describe);
    sqlite3_reset(result->compiled);
    done = sl_end_unit(session, &unit, done);
    session->own.hint.terms.accesses = handle->hint.terms.accesses;
    if (!audited || !unit.begun || is_of_transaction(session->error.code))
        return done;
    if (handle == &session->definer)
        return sl_leave_trace(session, run->procedure->name, done, handle->hint.terms.budget);
    if (!done) /* it is recorded when the client's transaction ends */
        sl_put_string(&session->traces, run->procedure->name);
    session->owes_trace |= handle->hint.terms.budget > 0;
    return done;
}

static bool carry_out(call *run, const sl_portal *portal, sl_describe describe) {
    sl_session *session = run->session;
    if (!look_up(run, portal->sql) || !bind_arguments(run, portal->compiled))
        return false;
    sl_meter_set_aside(!sl_user_writes_all(&session->user)); /* the arguments' copies too */
    bool writes = false;
    for (unsigned i = 0; i < run->procedure->statement_count; i++)
        writes |= !sqlite3_stmt_readonly(run->procedure->statements[i]);
    sl_portal result = *portal;
    result.compiled = last_statement(run);
    /* Columns that have changed since Describe must not undo a call that has looked at the data. */
    return sl_check_shape(session, &result, describe) && (!writes || sl_may_write(session)) &&
           transact(run, &result, describe, writes);
}

/* A call that commits by itself must not seem to be part of a transaction that has used the data.
 */
static bool stand_apart(sl_session *session) {
    sqlite3 *own = session->own.db;
    if (sl_user_has_sql(&session->user) && !sqlite3_get_autocommit(own) &&
        sqlite3_txn_state(own, "main") != SQLITE_TXN_NONE)
        return sl_refuse(session, "25001",
                         "this user's CALL commits by itself; end the transaction first");
    return sl_end_implicit(session);
}

bool sl_run_call(sl_session *session, sl_portal *portal, sl_describe describe) {
    const bool restricted = !sl_user_writes_all(&session->user);
    if (restricted && !stand_apart(session))
        return false;
    call run = {.session = session, .handle = &session->own, .saved = sl_meter_writer()};
    const size_t start = session->wire->out.size;
    sl_meter_set_aside(restricted);
    const bool done = carry_out(&run, portal, describe);
    sl_meter_set_aside(false);
    sl_writer_free(&run.saved);
    put_back(&run);
    portal->finished = true;
    if (done && !run.unsendable)
        return sl_complete(session, portal, SQLITE_DONE);
    sl_wire_rewind(session->wire, start);
    if (!done || !sl_pass(session, SL_SEND_LATER)) /* its commit is then in no doubt */
        return false;
    return run.unsendable == SL_INVALID
               ? sl_refuse_as(session, SQLITE_ERROR, "42804", run.why)
               : sl_refuse_as(session, SL_SQLITE_OVER_BUDGET, NULL, run.why);
}
