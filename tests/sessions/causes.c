#include "tests/sessions/causes.h"

#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/users.h"
#include "tests/simulator/tally.h"

#include <sqlite3.h>
#include <string.h>

#define ANY_FAULT (~0U)

static const struct {
    const char *sqlstate;
    unsigned excuses; /* any one of which explains it */
    const char *tally;
} host_errors[] = {
    {"53200", SIM_STATUS(SL_NOMEM), "errors: out of memory"},
    {"53100", SIM_STATUS(SL_FULL), "errors: disk full"},
    {"58030", SIM_STATUS(SL_IO), "errors: I/O"},
    {"54000", SIM_TOO_BIG, "errors: value too large"},
    /* A failed sync loses blocks that a transaction on an unanchored commit may go on to read. */
    {"SL010", SIM_STATUS(SL_TAMPER), "errors: block lost with a sync"},
    {"SL012", SIM_STATUS(SL_SUPERSEDED), "errors: superseded"},
    {"SL013", SIM_COUNTER_ERRORS, "errors: counter"},
    {"SL016", ANY_FAULT, "errors: CommitUnknown"},
};

static sim_client *watched;
static size_t watched_count;

void sim_causes_watch(sim_client *clients, size_t count) {
    watched = clients;
    watched_count = count;
}

/* Sessions share syncs, swaps and reads of the counter, so one's fault can be another's error. */
static void spread_excuses(void) {
    const unsigned excuses = sim_host_take_excuses();
    for (size_t i = 0; i < watched_count; i++) {
        watched[i].excuses |= excuses;
        watched[i].witnessed |= excuses;
    }
}

void sim_causes_begin(sim_client *client) {
    spread_excuses();
    client->witnessed = 0;
    if (client->status != 'T' && client->status != 'E' && !client->cursor) {
        client->excuses = 0;
        client->was_refused_turn = false;
    }
    /* It may come to wait for a swap that another session has begun, and that is failing. */
    for (size_t i = 0; i < watched_count; i++)
        client->excuses |= watched[i].witnessed & SIM_COUNTER_ERRORS;
}

static bool is_state(const sim_reply *reply, const char *prefix) {
    return strncmp(reply->sqlstate, prefix, strlen(prefix)) == 0;
}

static bool is_out_of_patience(const sim_client *client, const sim_exchange *exchange) {
    /* In the oblivious mode a cursor holds the turn, even against its own session's CALL. */
    return exchange->reply.code == SQLITE_BUSY &&
           (client->options.impatient || (sim_host_is_oblivious() && client->cursor));
}

/* A rollback ends the cursors that have read its changes to the schema. A fault may end any, and so
 * may a transaction that is refused the turn. */
static bool is_ended_cursor(const sim_client *client, const sim_exchange *exchange) {
    const sim_reply *reply = &exchange->reply;
    return exchange == client->cursor &&
           (reply->code == SQLITE_ABORT_ROLLBACK ||
            (is_state(reply, "55000") && (client->excuses != 0 || client->was_refused_turn)));
}

/* What to count the error as, or NULL if nothing explains it. */
static const char *cause_of(const sim_client *client, const sim_exchange *exchange) {
    const sim_reply *reply = &exchange->reply;
    for (size_t i = 0; i < SL_COUNT(host_errors); i++)
        if (is_state(reply, host_errors[i].sqlstate))
            return client->excuses & host_errors[i].excuses ? host_errors[i].tally : NULL;
    if (reply->conflict) /* conflicts.c looks for its cause once the transaction has ended */
        return "errors: conflict";
    if (reply->code == SQLITE_SCHEMA && is_state(reply, "40001"))
        return "errors: the schema changed under a virtual table";
    if (is_out_of_patience(client, exchange))
        return "errors: no turn in time";
    if (client->status == SIM_LOST && sim_user_is_dismissed(client->options.user))
        return "errors: revoked while connecting";
    if (is_ended_cursor(client, exchange))
        return "errors: cursor ended";
    /* SQLite may have rolled all of a failed transaction back, its savepoints included. */
    if (client->status == 'E' &&
        (is_state(reply, "25P02") || exchange->statement->kind == SIM_ROLLBACK_TO))
        return "errors: transaction has failed";
    return NULL;
}

void sim_explain_error(sim_client *client, sim_exchange *exchange) {
    spread_excuses();
    sim_reply *reply = &exchange->reply;
    /* A transaction that has failed repeats that error at ROLLBACK TO. */
    reply->conflict = is_state(reply, "40001") && reply->code == SQLITE_BUSY_SNAPSHOT &&
                      !(client->status == 'E' && exchange->statement->kind == SIM_ROLLBACK_TO);
    client->was_refused_turn |= reply->conflict || reply->code == SQLITE_BUSY;
    reply->short_of_memory = client->excuses & SIM_STATUS(SL_NOMEM);
    const char *cause = cause_of(client, exchange);
    reply->outcome = is_state(reply, "SL016") ? SIM_IN_DOUBT : SIM_FAILED;
    if (!cause && (is_state(reply, "23") || is_state(reply, "42") || is_state(reply, "P0001"))) {
        reply->outcome = SIM_REFUSED; /* which the oracle compares with plain SQLite's answer */
        reply->terse =
            reply->short_of_memory && strcmp(reply->message, sqlite3_errstr(reply->code)) == 0;
        cause = "errors: SQL's own";
    }
    if (!cause)
        sim_condemn(exchange->transaction, "an error has no cause");
    sim_tally(cause);
}

/* The server hangs up if it has no memory for a reply, or cannot read held rows back. */
void sim_explain_loss(const sim_client *client, const sim_exchange *exchange) {
    spread_excuses();
    if (sim_host_has_crashed() || exchange->reply.outcome == SIM_FAILED)
        return;
    if (sim_user_is_dismissed(client->options.user)) {
        if (client->status == 'T')
            sim_tally("transactions ended by a revocation");
        return;
    }
    if (!(client->excuses & (SIM_STATUS(SL_NOMEM) | SIM_STATUS(SL_IO) | SIM_STATUS(SL_FULL))))
        sim_condemn(exchange->transaction, "the server hung up without cause");
    sim_tally("connections lost to a fault");
}

static bool is_storage_error(const sim_reply *reply) {
    return (reply->code & 0xff) == SQLITE_FULL ||
           ((reply->code & 0xff) == SQLITE_IOERR && reply->code != SQLITE_IOERR_NOMEM);
}

void sim_check_status(const sim_client *client, const sim_exchange *exchange, uint8_t before) {
    const sim_statement *statement = exchange->statement;
    if (statement->kind == SIM_BEGIN && client->status == 'T')
        sim_condemn(exchange->transaction, "a BEGIN that was reported as failed took effect");
    const bool ends = statement->kind == SIM_COMMIT && !client->options.native;
    if (exchange->reply.conflict && sim_has_changed_rows(exchange->transaction) && !ends &&
        client->status != 'E')
        sim_condemn(exchange->transaction, "a transaction lost its writes and did not fail");
    if (before != 'T' || statement->kind == SIM_COMMIT || statement->kind == SIM_ROLLBACK)
        return;
    /* OR ROLLBACK ends its transaction by SQL's own rule, even if a fault then replaces its error.
     */
    const bool guarded = !strstr(statement->sql, "OR ROLLBACK") && client->options.guarded &&
                         sim_may_write(statement) && is_storage_error(&exchange->reply);
    if ((!client->options.native || guarded) && client->status != 'E')
        sim_condemn(exchange->transaction, "an error did not fail its transaction");
    if (guarded)
        sim_tally("transactions failed by their guard");
}
