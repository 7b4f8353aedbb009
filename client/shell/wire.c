#include "client/shell/wire.h"

#include "client/shell/real.h"
#include "client/shell/report.h"
#include "client/shell/tokens.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A cancellation that overtakes its statement does nothing, so it is repeated this often. */
#define CANCEL_INTERVAL_MS 200
#define BINARY_FORMAT 1
#define FIELD_EXTENDED_CODE 'e'
#define FIELD_OFFSET 'o'

struct sh_kept_row {
    PGresult *row;
    struct sh_kept_row *next;
};

/* ---- Errors ---- */

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

static sl_status named_status(const char *sqlstate) {
    const int status = strncmp(sqlstate, "SL0", 3) == 0 ? number(sqlstate + 3) : 0;
    return status >= SL_TAMPER && status <= SL_ARCHIVE ? (sl_status)status : SL_OK;
}

static int line_size(const char *text) {
    return (int)strcspn(text, "\n");
}

static void fail_named(sh_error *error, int code, sl_status status, const char *message) {
    sh_fail(error, code, "%s: %.*s", sl_status_name(status), line_size(message), message);
    sh_report_failure(status, sh_error_message(error));
}

/* Gives up the connection. The request under way fails with `error`, and all later ones too. */
static void lose(sh_wire *wire, const char *cause, sh_error *error) {
    if (wire->broken.code)
        return;
    sh_fail(&wire->broken, SQLITE_IOERR,
            "the connection to the server was lost (%.*s); run `sealite shell` again",
            line_size(cause), cause);
    if (error->code) /* the server said why */
        return;
    if (wire->may_commit) {
        fail_named(error, SQLITE_IOERR, SL_COMMIT_UNKNOWN,
                   "the connection to the server was lost during a commit; "
                   "check whether it happened before repeating it");
    } else {
        sh_error_copy(error, &wire->broken);
        sh_report_failure(SL_IO, sh_error_message(error));
    }
}

static void take_error(sh_wire *wire, const PGresult *result, sh_error *error) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY);
    const char *code = PQresultErrorField(result, FIELD_EXTENDED_CODE);
    const char *offset = PQresultErrorField(result, FIELD_OFFSET);
    const int extended = code && number(code) ? number(code) : SQLITE_ERROR;

    if (!sqlstate || !message) { /* libpq's own */
        lose(wire, PQresultErrorMessage(result), error);
    } else if (named_status(sqlstate)) {
        fail_named(error, extended, named_status(sqlstate), message);
    } else if (severity && strcmp(severity, "FATAL") == 0) {
        lose(wire, message, error);
    } else {
        sh_fail(error, extended, "%s", message);
        error->position = offset ? number(offset) + 1 : 0;
        /* To .tables or .dump, what could not be read would pass for empty. */
        if ((sh_error_code(error) == SQLITE_AUTH && !wire->expects_refusal) ||
            (sh_error_is_hosts(error) && !wire->interrupted))
            sh_report_failure(SL_INVALID, sh_error_message(error));
    }
}

/* ---- Waiting ---- */

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The timeout covers a Ctrl-C that comes just before the call. */
static bool await_socket(const sh_wire *wire, short events) {
    struct pollfd socket = {.fd = PQsocket(wire->connection), .events = events};
    return poll(&socket, 1, CANCEL_INTERVAL_MS) > 0;
}

/* PQcancel waits until the server has acted, so it cannot hit a later statement. */
static void cancel_if_due(sh_wire *wire) {
    if (wire->cancel_at_ms ? now_ms() < wire->cancel_at_ms : !wire->interrupted)
        return;
    char ignored[256]; /* the reply, or the next attempt, tells what became of it */
    PGcancel *cancel = PQgetCancel(wire->connection);
    if (cancel)
        PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
    wire->cancel_at_ms = now_ms() + CANCEL_INTERVAL_MS;
}

static bool is_copy(ExecStatusType status) {
    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

/* As PQgetResult, but it heeds Ctrl-C and turns failures into `error`. */
static PGresult *next_result(sh_wire *wire, sh_error *error) {
    bool alive = true;
    while (alive && !wire->broken.code && PQisBusy(wire->connection)) {
        cancel_if_due(wire);
        alive = !await_socket(wire, POLLIN) || PQconsumeInput(wire->connection);
    }
    if (!alive)
        lose(wire, PQerrorMessage(wire->connection), error);
    PGresult *result = wire->broken.code ? NULL : PQgetResult(wire->connection);
    if (result && PQresultStatus(result) == PGRES_FATAL_ERROR)
        take_error(wire, result, error);
    if (result && is_copy(PQresultStatus(result))) /* libpq would give the same for ever */
        lose(wire, "the server began a COPY", error);
    if (!result && PQstatus(wire->connection) != CONNECTION_OK)
        lose(wire, PQerrorMessage(wire->connection), error);
    return result;
}

static void end_request(sh_wire *wire) {
    wire->arriving = NULL;
    wire->cancel_at_ms = 0;
    wire->may_commit = false;
    sh_report_commit_in_flight(false);
    wire->in_transaction =
        !wire->broken.code && (PQtransactionStatus(wire->connection) == PQTRANS_INTRANS ||
                               PQtransactionStatus(wire->connection) == PQTRANS_INERROR);
    wire->wrote &= wire->in_transaction;
}

/* The next row of the reply that is arriving, or NULL at its end. */
static PGresult *receive_row(sh_wire *wire) {
    for (PGresult *result; (result = next_result(wire, &wire->arriving->error)); PQclear(result))
        if (PQresultStatus(result) == PGRES_SINGLE_TUPLE)
            return result;
    end_request(wire);
    return NULL;
}

static void keep_rest(sh_wire *wire) {
    sh_reply *reply = wire->arriving;
    for (PGresult *row; (row = receive_row(wire));) {
        struct sh_kept_row *kept = malloc(sizeof *kept);
        if (!kept) {
            PQclear(row);
            lose(wire, "out of memory", &reply->error);
            continue;
        }
        *kept = (struct sh_kept_row){.row = row};
        *(reply->first ? &reply->last->next : &reply->first) = kept;
        reply->last = kept;
    }
}

/* ---- Connecting ---- */

static void take_notice(void *context, const PGresult *notice) {
    sh_wire *wire = context;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    if (sqlstate && message && strcmp(sqlstate, "SL001") == 0) {
        free(wire->notice);
        wire->notice = strdup(message);
    }
}

static void fail_to_connect(sh_wire *wire, const char *cause) {
    /* Only the verbose text has a start-up error's SQLSTATE: "FATAL:  SL012: message". */
    const char *sqlstate = strstr(cause, " SL0");
    const sl_status status = sqlstate ? named_status(sqlstate + 1) : SL_OK;
    const char *message = status ? strstr(sqlstate, ": ") : NULL;
    if (message) {
        fail_named(&wire->broken, SQLITE_CANTOPEN, status, message + 2);
        return;
    }
    sh_fail(&wire->broken, SQLITE_CANTOPEN,
            "cannot connect to the attested server (%.*s); run `sealite shell` again",
            line_size(cause), cause);
    sh_report_failure(SL_IO, sh_error_message(&wire->broken));
}

/* `sealite shell` puts the keys last among the options. */
static const char *keys_in(const char *options) {
    return options ? strstr(options, "-c sealite.keys=") : NULL;
}

bool sh_wire_has_keys(const sh_wire *wire) {
    return !wire->without_keys && keys_in(getenv("PGOPTIONS"));
}

/* The address, the pinned certificate and the identity come from the PG* variables. */
static void open_connection(sh_wire *wire) {
    const char *given = getenv("PGOPTIONS");
    const char *left_out = wire->without_keys ? keys_in(given) : NULL;
    char *options = sqlite3_mprintf("%.*s -c sealite.native=1 -c sealite.guard_transactions=1",
                                    left_out ? (int)(left_out - given) : INT_MAX, given);
    const char *const keys[] = {"options", "sslmode", NULL};
    const char *const values[] = {options, "verify-ca", NULL};
    wire->connection = options ? PQconnectStartParams(keys, values, 0) : NULL;
    sqlite3_free(options);
    PQsetErrorVerbosity(wire->connection, PQERRORS_VERBOSE);
    PQsetNoticeReceiver(wire->connection, take_notice, wire);

    PostgresPollingStatusType state =
        PQstatus(wire->connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (state != PGRES_POLLING_OK && state != PGRES_POLLING_FAILED && !wire->interrupted)
        if (await_socket(wire, state == PGRES_POLLING_READING ? POLLIN : POLLOUT))
            state = PQconnectPoll(wire->connection);

    if (state == PGRES_POLLING_FAILED) {
        fail_to_connect(wire, PQerrorMessage(wire->connection));
    } else if (state != PGRES_POLLING_OK) {
        fail_to_connect(wire, "interrupted");
    } else if (wire->query_only) {
        PGresult *result = PQexec(wire->connection, "PRAGMA query_only = 1");
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            fail_to_connect(wire, PQresultErrorMessage(result));
        PQclear(result);
    }
}

/* Makes the connection ready for a request. */
static int claim(sh_wire *wire, sh_error *error) {
    if (wire->arriving)
        keep_rest(wire);
    if (!wire->connection && !wire->broken.code)
        open_connection(wire);
    if (wire->broken.code)
        return sh_error_copy(error, &wire->broken);
    sh_error_clear(error);
    return SQLITE_OK;
}

void sh_wire_close(sh_wire *wire) {
    PQfinish(wire->connection);
    free(wire->notice);
    sh_error_clear(&wire->broken);
}

/* ---- Statements ---- */

/* Parse and Describe travel together, to save a round trip. */
static PGresult *parse(sh_wire *wire, const char *sql, sh_error *error) {
    PGconn *connection = wire->connection;
    if (!PQenterPipelineMode(connection) || !PQsendPrepare(connection, "", sql, 0, NULL) ||
        !PQsendDescribePrepared(connection, "") || !PQpipelineSync(connection))
        lose(wire, PQerrorMessage(connection), error);

    PGresult *last = NULL;
    for (bool synced = false; !synced && !wire->broken.code;) {
        PGresult *result = next_result(wire, error);
        synced = result && PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result && !synced) {
            PQclear(last);
            last = result;
        } else {
            PQclear(result);
        }
    }
    PQexitPipelineMode(connection);
    end_request(wire);
    return last;
}

int sh_wire_describe(sh_wire *wire, const char *sql, sh_description *out, sh_error *error) {
    SH_TRY(claim(wire, error));
    *out = (sh_description){.sql = sql, .serial = ++wire->serial};
    out->columns = parse(wire, sql, error);
    if (!error->code && !wire->notice)
        sh_fail(error, SQLITE_PROTOCOL, "the server did not describe the statement");
    if (!error->code && wire->notice) {
        char *rest;
        out->readonly = strtol(wire->notice, &rest, 10) != 0;
        out->explain = (int)strtol(rest, &rest, 10);
        out->parameters = strdup(rest);
        if (!out->parameters)
            sh_error_set(error, SQLITE_NOMEM);
    }
    free(wire->notice);
    wire->notice = NULL;
    if (error->code)
        sh_description_free(out);
    return sh_error_code(error);
}

void sh_description_free(sh_description *description) {
    PQclear(description->columns);
    free(description->parameters);
    *description = (sh_description){0};
}

static void note_effect(sh_wire *wire, const sh_description *statement) {
    const sh_token verb = sh_first_token(statement->sql);
    const bool writes = !statement->readonly && !statement->explain && !sh_token_is(verb, "begin");
    const bool ends =
        sh_token_is(verb, "commit") || sh_token_is(verb, "end") || sh_token_is(verb, "release");
    wire->wrote |= writes;
    wire->may_commit = wire->in_transaction ? ends && wire->wrote : writes;
    sh_report_commit_in_flight(wire->may_commit);
}

void sh_wire_run(sh_wire *wire, sh_description *statement, const sh_arguments *arguments,
                 sh_reply *reply) {
    if (claim(wire, &reply->error) != SQLITE_OK)
        return;
    reply->readonly = statement->readonly || statement->explain;
    note_effect(wire, statement);

    /* libpq cannot close a named statement, so all share the unnamed one. */
    int sent;
    if (statement->serial == wire->serial) {
        sent = PQsendQueryPrepared(wire->connection, "", arguments->count, arguments->values,
                                   arguments->sizes, arguments->formats, BINARY_FORMAT);
    } else {
        statement->serial = ++wire->serial;
        sent = PQsendQueryParams(wire->connection, statement->sql, arguments->count, NULL,
                                 arguments->values, arguments->sizes, arguments->formats,
                                 BINARY_FORMAT);
    }
    if (!sent || !PQsetSingleRowMode(wire->connection))
        lose(wire, PQerrorMessage(wire->connection), &reply->error);
    wire->arriving = reply;
}

PGresult *sh_wire_next_row(sh_wire *wire, sh_reply *reply) {
    struct sh_kept_row *kept = reply->first;
    if (!kept)
        return wire->arriving == reply ? receive_row(wire) : NULL;
    PGresult *row = kept->row;
    reply->first = kept->next;
    free(kept);
    return row;
}

void sh_wire_abandon(sh_wire *wire, sh_reply *reply) {
    /* Most replies end sooner than a cancellation could be made. */
    if (wire->arriving == reply && reply->readonly && !wire->interrupted)
        wire->cancel_at_ms = now_ms() + CANCEL_INTERVAL_MS;
    for (PGresult *row; (row = sh_wire_next_row(wire, reply));)
        PQclear(row);
    if (reply->readonly)
        sh_error_clear(&reply->error);
}

sh_changes sh_wire_changes(const sh_wire *wire) {
    const char *text = PQparameterStatus(wire->connection, "sealite.changes");
    sh_changes counts = {0};
    if (text) {
        char *rest;
        counts.changes = strtoll(text, &rest, 10);
        counts.total_changes = strtoll(rest, NULL, 10);
    }
    return counts;
}
