/* The simple query protocol: any number of statements in one message. */
#include "server/admin/admin.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

static bool run_first(sl_session *session, const char *sql, const char **tail) {
    sl_portal portal = {.command = sl_command_of(sql), .sql = (char *)sql};
    if (!sl_compile(session, sql, &portal.compiled, tail))
        return false;
    bool done = false;
    if (!session->native && sqlite3_bind_parameter_count(portal.compiled) > 0)
        done = sl_refuse(session, "42P02", "a simple query cannot have parameters");
    else
        done = sl_execute(session, &portal, 0, SL_DESCRIBE_ROWS);
    sqlite3_finalize(portal.compiled);
    return done;
}

static bool run_all(sl_session *session, const char *sql) {
    do {
        if (!run_first(session, sql, &sql))
            return false;
        if (session->wire->out.size >= SL_WIRE_FLUSH_BYTES)
            sl_wire_flush(session->wire);
    } while (sl_token_first(sql).size > 0 && !session->wire->broken);
    return true;
}

bool sl_on_query(sl_session *session, sl_reader *body) {
    const char *sql = sl_get_string(body);
    if (!sl_reader_done(body))
        return sl_refuse_malformed(session, "Query");
    sl_statement_close(session, sl_statement_find(session, ""));
    sl_portal_close(session, sl_portal_find(session, ""));
    if (sl_admin_is_command(sql)) {
        const sl_status status = sl_admin_run(session, sql);
        return status == SL_OK || sl_refuse_status(session, status);
    }
    const sl_writer message = session->wire->in; /* a COPY's data must not overwrite it */
    session->wire->in = (sl_writer){0};
    const bool done = run_all(session, sql);
    sl_writer_free(&session->wire->in);
    session->wire->in = message;
    return done;
}
