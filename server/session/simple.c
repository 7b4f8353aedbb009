/* The simple query protocol: any number of statements in one message. */
#include "server/dialect/dialect.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

#define TRIGGER_VERBS "select values with insert replace update delete end"

static bool run_first(sl_session *session, const char *sql, const char **tail) {
    sl_portal portal = {.sql = (char *)sql};
    sl_kept_shape *kept = NULL;
    const bool done =
        sl_compile_simple(session, &portal, tail, &kept) &&
        (kept || session->native || sqlite3_bind_parameter_count(portal.compiled) == 0 ||
         sl_refuse(session, "42P02", "a simple query cannot have parameters")) &&
        (!sl_wants_implicit(session, &portal) || sl_token_first(*tail).size == 0 ||
         sl_begin_implicit(session)) &&
        sl_execute(session, &portal, 0, SL_DESCRIBE_ROWS);
    sl_finish_simple(&portal, kept, done);
    return done;
}

static bool run_all(sl_session *session, const char *sql) {
    do {
        if (!run_first(session, sql, &sql) || !sl_pass(session, SL_SEND_LATER))
            return false;
    } while (sl_token_first(sql).size > 0);
    return true;
}

static bool skip_piece(sl_session *session, const char *piece) {
    if (sl_token_is(sl_token_first(piece), "end"))
        sl_writer_free(&session->trigger);
    return sl_refuse(session, "42601",
                     "a piece of CREATE TRIGGER has failed; nothing is run up to its END");
}

/* psql sends a trigger in pieces, which would each run as a statement, and END as a commit. */
static bool gather_trigger(sl_session *session, const char *piece) {
    sl_writer *trigger = &session->trigger;
    const bool first = trigger->size == 0;
    session->transaction.kind = sl_command_of(piece).kind; /* a BEGIN that is skipped counts */
    trigger->size -= !first && !trigger->failed;           /* its NUL */
    sl_put_bytes(trigger, "\n", !first);
    sl_put_string(trigger, piece);
    if (trigger->failed)
        return skip_piece(session, piece);
    if (!first && !sl_token_is(sl_token_first(piece), TRIGGER_VERBS)) {
        trigger->failed = true;
        return sl_refuse(session, "42601", "CREATE TRIGGER has no END; nothing is run until one");
    }
    if (!sl_dialect_is_open_trigger((const char *)trigger->data)) {
        const bool done = run_all(session, (const char *)trigger->data);
        sl_writer_free(trigger);
        return done;
    }
    if (first)
        sl_wire_put_error(session->wire, 'N',
                          &(sl_wire_error){.severity = "NOTICE",
                                           .sqlstate = "00000",
                                           .message = "the trigger will be created at its END",
                                           .offset = -1});
    sl_wire_put_empty(session->wire, 'I');
    return true;
}

bool sl_on_query(sl_session *session, sl_reader *body) {
    const char *sql = sl_get_string(body);
    if (!sl_reader_done(body))
        return sl_refuse_malformed(session, "Query");
    sl_statement_close(session, sl_names_find(&session->statements, ""));
    sl_portal_close(session, sl_names_find(&session->portals, ""));
    if (sl_token_is(sl_token_first(sql), "sealite")) {
        const sl_status status = session->administer(session, sql);
        if (status == SL_OK)
            sl_mark_clear(); /* the act has been carried out, and no SQL made its reply */
        return sl_check_status(session, status);
    }
    const sl_writer message = session->wire->in; /* a COPY's data must not overwrite it */
    session->wire->in = sl_meter_writer();
    const bool in_pieces =
        session->psql && !session->native &&
        (session->trigger.size > 0 || session->trigger.failed || sl_dialect_is_open_trigger(sql));
    const bool done = in_pieces ? gather_trigger(session, sql) : run_all(session, sql);
    sl_writer_free(&session->wire->in);
    session->wire->in = message;
    return done;
}
