/* A session's loop over messages, and its end. */
#include "server/catalog/settings.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

static void report_position(sl_session *session) {
    const sl_position now = sl_store_position(session->store);
    if (now.sequence == session->reported_sequence)
        return;
    session->reported_sequence = now.sequence;
    char instance[2 * SL_ID_BYTES + 1];
    char text[sizeof instance + 48];
    sodium_bin2hex(instance, sizeof instance, now.instance_id, SL_ID_BYTES);
    (void)snprintf(text, sizeof text, "%" PRIu64 ":%s:%" PRIu64, now.epoch, instance, now.sequence);
    sl_wire_put_parameter(session->wire, "sealite.position", text);
}

/* Ends each message. Its replies go to the gate, and any error to the client, but only once the
 * transaction has been dealt with and the gate has had its say. */
static void conclude(sl_session *session, sl_urgency urgency) {
    if (!session->error.code && sl_pass(session, urgency))
        return;
    sl_fail_transaction(session);
    if (sl_pass(session, SL_SEND_LATER))
        sl_report_changes(session);
    if (session->request != SL_REQUEST_FAILED)
        sl_put_error(session, "ERROR");
    session->request = SL_REQUEST_FAILED;
    session->executing = session->describing = NULL;
    sl_forget_error(session);
    sl_mark_clear(); /* it can only be of an error's text that found no memory */
    session->wire->broken |= sl_gate(session, urgency) != SL_OK;
}

static void close_portals(sl_session *session) {
    while (sl_names_first(&session->portals))
        sl_portal_close(session, sl_names_first(&session->portals));
}

static void put_ready(sl_session *session) {
    if (!session->wire->broken) /* else statements were left out */
        (void)sl_end_implicit(session);
    conclude(session, SL_SEND_LATER);
    const sl_tx_state state = session->transaction.state;
    /* As in PostgreSQL, a portal ends with its transaction. A native client's is more like an
     * unfinished SQLite statement. */
    if (!session->native && state == SL_TX_NONE)
        close_portals(session);
    if (session->native)
        sl_portal_close(session, sl_names_find(&session->portals, ""));
    if (session->has_misled_statements)
        sl_forget_compiled(session);
    session->has_cursors = session->native && sl_has_unfinished_portal(session);
    sl_mark_clear(); /* every answer has been given before they were closed */
    /* The position counts everybody's commits. */
    if ((session->native || session->reports_position) && session->store &&
        sl_user_has_sql(&session->user))
        report_position(session);
    sl_report_name(session);

    if (sl_meter_is_tight()) {
        sl_drop_procedures(session);
        sl_drop_replays(session);
        if (session->own.db)
            (void)sqlite3_db_release_memory(session->own.db);
        if (session->definer.db)
            (void)sqlite3_db_release_memory(session->definer.db);
    }

    const int status = sl_has_failed(session) ? 'E' : state == SL_TX_NONE ? 'I' : 'T';
    sl_put_u8(sl_wire_begin(session->wire, 'Z'), (uint8_t)status);
    sl_wire_end(session->wire);
    session->wire->broken |= sl_gate(session, SL_SEND_NOW) != SL_OK;
    session->request = SL_REQUEST_NONE;
}

/* What follows a message that was not read must not run with another meaning. So it is taken for
 * the worst that its `start` allows: a savepoint, which also begins a transaction, or a trigger. */
static void refuse_unread(sl_session *session, uint8_t type, sl_reader *start, sl_status why) {
    if (type == 'P')
        (void)sl_get_string(start);
    sl_scan scan = sl_scan_of(type == 'P' || type == 'Q' ? sl_get_string(start) : "");
    while (sl_scan_accept(&scan, "create temp temporary")) {
    }
    const bool is_unknown = !scan.at.text[scan.at.size] && !(type == 'B' && why == SL_FULL);
    if (is_unknown || sl_token_is(scan.at, "begin savepoint release"))
        session->transaction.kind = SL_COMMAND_SAVEPOINT;
    /* Outside a transaction, the failed one that such a savepoint leaves lasts until END too. */
    if (type == 'Q' && session->psql && !session->native)
        session->trigger.failed |= (is_unknown && session->transaction.state != SL_TX_NONE) ||
                                   session->trigger.size > 0 || sl_token_is(scan.at, "trigger");
    (void)(why == SL_FULL ? sl_refuse_limit(session, SQLITE_TOOBIG, SL_LIMIT_MESSAGE_SIZE)
                          : sl_refuse_status(session, why));
}

/* False if the connection should end. `received` says why `body` is not whole, if it is not. */
static bool dispatch(sl_session *session, uint8_t type, sl_reader *body, sl_status received) {
    static bool (*const handlers[UINT8_MAX + 1])(sl_session *, sl_reader *) = {
        ['Q'] = sl_on_query,   ['P'] = sl_on_parse, ['B'] = sl_on_bind,     ['D'] = sl_on_describe,
        ['E'] = sl_on_execute, ['C'] = sl_on_close, ['U'] = sl_on_function,
    };
    if (session->executing || (session->describing && type != 'E')) {
        if (sl_finish_execute(session, type == 'S'))
            (void)sl_finish_describe(session);
        conclude(session, SL_SEND_LATER);
    }
    const bool handled = handlers[type] && session->request != SL_REQUEST_FAILED;
    session->transaction.kind = SL_COMMAND_OTHER; /* until the message has named a statement */
    session->own.access.may_tear = false;
    if (handled && received == SL_OK) {
        (void)handlers[type](session, body);
    } else if (handled) {
        refuse_unread(session, type, body, received);
    } else if (!handlers[type] && !(type && strchr("SHdcf", type))) { /* a failed COPY leaves dcf */
        return type != 'X' && sl_fatal(session, "08P01", "unsupported type of message");
    }
    const bool ends = type == 'S' || (type == 'Q' && handled);
    const bool flushes = type == 'H' || received != SL_OK || session->wire->ended;
    conclude(session, !ends && flushes ? SL_SEND_NOW : SL_SEND_LATER);
    if (ends)
        put_ready(session);
    return true;
}

static bool holds_anything(const sl_session *session) {
    sqlite3 *db = session->own.db;
    return db && (!sqlite3_get_autocommit(db) || sqlite3_txn_state(db, "main") != SQLITE_TXN_NONE);
}

static bool serve_message(sl_session *session) {
    uint8_t type = 0;
    sl_reader body = {0};
    sl_fairness_stay_awake(session);
    const sl_status status = sl_wire_receive(session->wire, &type, &body);
    if (status == SL_INVALID)
        return sl_fatal(session, "08P01", sl_message());
    if (type == 'a' && session->calls > 0 && status != SL_IO) {
        sl_mark_clear(); /* it answers a call that was cancelled, so nothing depends on it */
        return true;
    }
    const bool idle = session->request == SL_REQUEST_NONE;
    if (idle) { /* any cancellation was meant for an earlier request */
        pthread_mutex_lock(&session->own_lock);
        session->cancelled_by = SL_LIMIT_NONE;
        session->cancelled = false;
        pthread_mutex_unlock(&session->own_lock);
        session->request = SL_REQUEST_RUNNING;
    }
    /* A dismissed session starts nothing, but finishes its reply: it may have committed. */
    if (status == SL_IO || session->evicted || (session->dismissal && (idle || type != 'S')))
        return false;

    if (!session->holding.current)
        sl_span_begin(&session->holding);
    sl_span_begin(&session->statement);
    const bool open = dispatch(session, type, &body, status);
    sl_span_end(&session->statement);
    if (!holds_anything(session))
        sl_span_end(&session->holding);
    return open;
}

/* Until the session runs, neither a revocation nor a new setting could have found it. */
static sl_status catch_up(sl_session *session) {
    const sl_charter *charter = sl_instance_charter(session->instance);
    if (session->store && !session->user.owner)
        SL_TRY(sl_instance_await_change(session->instance));
    SL_TRY(sl_user_check(charter, session->store, &session->user));
    bool enforced = false;
    if (session->store)
        SL_TRY(sl_setting_read(session->store, SL_SETTING_FOREIGN_KEYS, &enforced));
    if (enforced)
        sl_database_enforce_keys(&session->own.access);
    return SL_OK;
}

void sl_session_run(sl_session *session) {
    const sl_status current = catch_up(session);
    if (current != SL_OK) {
        (void)sl_fatal_status(session, current);
        return;
    }
    put_ready(session);
    if (session->store && sl_instance_charter(session->instance)->oblivious)
        session->wire->reply_budget = &session->own.hint.reply_budget;
    while (!session->wire->broken && serve_message(session)) {
    }
}

/* An interrupt lasts while any statement is unfinished, so it would fail a client's other cursors
 * and its next statements too. Unless a limit is the cause, the progress handler acts instead. */
void sl_session_cancel(sl_session *session) {
    pthread_mutex_lock(&session->own_lock); /* so that no interrupt outlasts its `cancelled` */
    session->cancelled = true;
    const bool forced = session->cancelled_by || session->dismissal || session->evicted;
    if (session->own.db && (forced || (session->statement.current && !session->has_cursors)))
        sqlite3_interrupt(session->own.db);
    pthread_mutex_unlock(&session->own_lock);
}

void sl_session_dismiss(sl_session *session, sl_limit why) {
    session->dismissal = why;
    sl_session_cancel(session);
}

bool sl_session_has_turn(const sl_session *session) {
    return session->store && sl_store_turn_stats(session->store).holder == &session->cancelled;
}

uint64_t sl_session_limit(const sl_session *session, sl_limit limit) {
    return sl_limit_for(limit, session->wire->owner);
}

void sl_session_evict(sl_session *session) {
    session->evicted = true;
    sl_session_cancel(session);
}

void sl_session_end(sl_session *session) {
    close_portals(session);
    while (sl_names_first(&session->statements))
        sl_statement_close(session, sl_names_first(&session->statements));
    sl_drop_procedures(session);
    sl_drop_replays(session);
    sl_record_drop(session);
    sl_fairness_end(session, false);
    sl_wipe(&session->recorder, sizeof session->recorder);
    sl_wipe(session->own.ambient.key, sizeof session->own.ambient.key);
    sl_wipe(session->definer.ambient.key, sizeof session->definer.ambient.key);
    sl_keyring_detach(session->keyring);
    sl_database_close(session->own.db, &session->own.access);
    sl_database_close(session->definer.db, &session->definer.access);
    sl_keyring_free(session->keyring);
    session->keyring = NULL;
    session->own.db = session->definer.db = NULL;
    sqlite3_free(session->own.access.functions);
    session->own.access.functions = NULL;
    session->transaction = (sl_transaction){0};
    sl_record_late_traces(session);
    sl_withdraw(session);
    sl_forget_error(session);
    sl_mark_clear();
    sl_writer_free(&session->traces);
    sl_writer_free(&session->trigger);
    sl_user_free(&session->user);
}
