/* The gate: the one way by which bytes leave for a client.
 *
 * A session that writes builds on commits that may not be anchored yet, and a crash can still undo
 * those. So outside a transaction nothing may leave, errors included, until all that the session
 * has seen is anchored. Other code only queues its replies, and cannot get this wrong. */
#include "server/session/internal.h"
#include "server/wire/padding.h"

#include <assert.h>

#define PIECE_BYTES 16384

static void transmit(sl_wire *wire, const uint8_t *data, size_t size) {
    for (size_t sent = 0, step = 0; !wire->broken && sent < size; sent += step) {
        step = SL_MIN(size - sent, SL_WIRE_STEP_BYTES);
        sl_span_begin(&wire->sending);
        wire->broken = wire->send(wire->stream, data + sent, step) != SL_OK;
        sl_span_end(&wire->sending);
    }
}

static void drop_held(sl_outbox *outbox) {
    sl_database_close_temporary(outbox->held);
    outbox->held = NULL;
    outbox->held_bytes = 0;
}

void sl_withdraw(sl_session *session) {
    drop_held(&session->outbox);
    sl_wire_rewind(session->wire, session->outbox.cleared_bytes);
    session->reported_counts.changes = -1; /* the latest report may be among them */
}

/* Empties the wire's buffer of replies that may not leave yet. A file that fails leaves a mark. */
static void hold(sl_session *session) {
    sl_outbox *outbox = &session->outbox;
    const sl_writer *out = &session->wire->out;
    transmit(session->wire, out->data, outbox->cleared_bytes);
    if (!outbox->held)
        outbox->held = sl_database_open_temporary();
    for (size_t at = outbox->cleared_bytes; at < out->size && !sl_marked(); at += PIECE_BYTES) {
        const int size = (int)SL_MIN(out->size - at, PIECE_BYTES);
        outbox->held->pMethods->xWrite(outbox->held, out->data + at, size, outbox->held_bytes);
        outbox->held_bytes += size;
    }
    outbox->cleared_bytes = 0;
    sl_wire_empty(&session->wire->out);
}

/* If the host has spoilt the file, the connection ends, as it may at any commit. */
static void send_all(sl_session *session) {
    sl_outbox *outbox = &session->outbox;
    sl_wire *wire = session->wire;
    for (int64_t at = 0; outbox->held && at < outbox->held_bytes && !wire->broken;
         at += PIECE_BYTES) {
        uint8_t piece[PIECE_BYTES];
        const int size = (int)SL_MIN(outbox->held_bytes - at, PIECE_BYTES);
        wire->broken = outbox->held->pMethods->xRead(outbox->held, piece, size, at) != SQLITE_OK;
        transmit(wire, piece, (size_t)size);
    }
    drop_held(outbox);
    if (wire->reply_budget)
        sl_padding_add(&wire->out, *wire->reply_budget);
    wire->broken |= wire->out.failed;
    transmit(wire, wire->out.data, wire->out.size);
    sl_wire_empty(&wire->out);
}

/* A failure leaves a mark. What the handle saw may then never be anchored, so its
 * statements, its counts and its copy of the schema must not be used again. */
static void settle(sl_session *session, sl_handle *handle, bool is_between_transactions) {
    sl_access *access = &handle->access;
    if (!handle->db)
        return;
    if (is_between_transactions)
        sl_database_settle(access);
    if (access->misled) {
        sl_abort_portals(session);
        session->has_misled_statements = true;
        sl_ambient_set_counts(&handle->ambient, handle->anchored_counts);
    } else if (is_between_transactions) {
        handle->anchored_counts = sl_ambient_counts(&handle->ambient);
    }
    if (access->misled || access->half_read)
        session->wire->broken |= !sl_database_forget_schema(access);
}

/* A function's arguments are as telling as rows, so outside a transaction they too wait for the
 * anchor. The replies stay where they are. SQLite is in the middle of a step, so what a failure
 * calls for is left to the gate's next turn, after the statement has failed. */
static sl_status send_call(sl_session *session) {
    const sl_tx_state state = session->transaction.state;
    if (state != SL_TX_SAVEPOINT && state != SL_TX_OPEN && !sl_marked())
        sl_database_settle(&session->own.access);
    if (sl_marked())
        return sl_marked()->status;
    transmit(session->wire, session->outbox.call.data, session->outbox.call.size);
    return session->wire->broken ? sl_fail(SL_IO, "the connection was lost") : SL_OK;
}

uint64_t sl_commits_of(const sl_session *session) {
    return session->own.hint.commits + session->definer.hint.commits;
}

sl_status sl_gate(sl_session *session, sl_urgency urgency) {
    const sl_tx_state state = session->transaction.state;
    sl_outbox *outbox = &session->outbox;
    sl_wire *wire = session->wire;
    assert(outbox->cleared_bytes <= wire->out.size && !(outbox->cleared_bytes && outbox->held));
    if (urgency == SL_SEND_CALL)
        return send_call(session);
    assert(state != SL_TX_ALONE || urgency == SL_SEND_LATER);
    sl_assert_transaction(session);
    wire->broken |= wire->out.failed;

    const bool holds = state == SL_TX_ALONE || (state == SL_TX_IMPLICIT && urgency != SL_SEND_NOW);
    if (holds && sl_wire_is_due(wire) && !wire->broken)
        hold(session);
    /* A procedure's own transaction is never the client's. */
    settle(session, &session->definer, state != SL_TX_ALONE);
    settle(session, &session->own, state == SL_TX_NONE);
    if (sl_marked()) {
        sl_withdraw(session);
        sl_restore_message(sl_marked()->message);
        return sl_marked()->status;
    }
    if (state == SL_TX_NONE)
        sl_record_late_traces(session);

    if (!holds) {
        if (urgency == SL_SEND_NOW || outbox->held || sl_wire_is_due(wire))
            send_all(session);
        outbox->cleared_bytes = wire->out.size;
        outbox->commits = sl_commits_of(session);
    }
    return wire->broken ? sl_fail(SL_IO, "the connection was lost") : SL_OK;
}

bool sl_pass(sl_session *session, sl_urgency urgency) {
    return sl_check_status(session, sl_gate(session, urgency));
}
