/* A session's loop over messages, and its end. */
#include "server/session/internal.h"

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

static void fail_request(sl_session *session) {
    session->skipping = true;
    (void)sl_end_implicit(session, false);
}

static void put_ready(sl_session *session) {
    (void)sl_end_implicit(session, !session->wire->broken); /* else statements were left out */
    const bool open =
        session->in_transaction || (session->db && !sqlite3_get_autocommit(session->db));
    /* As in PostgreSQL, a portal ends with its transaction. A native client's is more like an
     * unfinished SQLite statement. */
    while (!session->native && !open && session->portals)
        sl_portal_close(session, session->portals);
    if (session->native)
        sl_portal_close(session, sl_portal_find(session, ""));
    /* The position counts everybody's commits. */
    if (session->native && session->store && sl_user_has_sql(&session->user))
        report_position(session);

    sl_put_u8(sl_wire_begin(session->wire, 'Z'), session->failed ? 'E' : open ? 'T' : 'I');
    sl_wire_end(session->wire);
    sl_wire_flush(session->wire);
    session->skipping = false;
    session->idle = true;
}

/* False if the connection should end. */
static bool dispatch(sl_session *session, uint8_t type, sl_reader *body) {
    static bool (*const extended[UINT8_MAX + 1])(sl_session *, sl_reader *) = {
        ['P'] = sl_on_parse,   ['B'] = sl_on_bind,  ['D'] = sl_on_describe,
        ['E'] = sl_on_execute, ['C'] = sl_on_close,
    };
    if (!sl_finish_execute(session, type == 'S'))
        fail_request(session);
    if (type != 'E')
        sl_finish_describe(session);
    if (extended[type]) {
        if (!session->skipping && !extended[type](session, body))
            fail_request(session);
    } else if (type == 'S') {
        put_ready(session);
    } else if (type == 'Q' && !session->skipping) {
        if (!sl_on_query(session, body))
            fail_request(session);
        put_ready(session);
    } else if (!type || !strchr("QHdcf", type)) { /* the last three are what a failed COPY left */
        return type != 'X' && sl_wire_fatal(session->wire, "08P01", "unsupported type of message");
    }
    if (type == 'H' || session->wire->out.size >= SL_WIRE_FLUSH_BYTES)
        sl_wire_flush(session->wire);
    return true;
}

void sl_session_run(sl_session *session) {
    /* Until now a revocation could not have found this session. */
    const sl_status current =
        sl_user_check(sl_instance_charter(session->instance), session->store, &session->user);
    if (current != SL_OK) {
        (void)sl_refuse_connection(session, current);
        return;
    }
    put_ready(session);
    for (bool open = true; open && !session->wire->broken;) {
        uint8_t type = 0;
        sl_reader body;
        const sl_status status = sl_wire_receive(session->wire, &type, &body);
        if (status == SL_INVALID || status == SL_NOMEM)
            (void)sl_wire_fatal(session->wire, status == SL_NOMEM ? "53200" : "08P01",
                                sl_message());
        if (session->idle)
            session->cancelled = false; /* it was meant for an earlier request */
        session->idle = false;
        open = status == SL_OK && !session->evicted && dispatch(session, type, &body);
    }
}

void sl_session_cancel(sl_session *session) {
    session->cancelled = true;
    if (session->db)
        sqlite3_interrupt(session->db);
}

void sl_session_evict(sl_session *session) {
    session->evicted = true;
    sl_session_cancel(session);
}

void sl_session_end(sl_session *session) {
    while (session->portals)
        sl_portal_close(session, session->portals);
    while (session->statements)
        sl_statement_close(session, session->statements);
    sl_writer_free(&session->trigger);
    sqlite3_close(session->db);
    sqlite3_close(session->definer_db);
    session->db = session->definer_db = NULL;
    sl_user_free(&session->user);
}
