/* The statements by which PostgreSQL's drivers set a session up, and their pools clean it. */
#include "server/session/internal.h"

#include <string.h>

void sl_lapse_variables(sl_session *session, bool committed) {
    sl_variables_end_transaction(&session->variables, committed);
    session->timeout_ms = session->variables.now.statement_timeout_ms;
}

void sl_report_name(sl_session *session) {
    const char *name = session->variables.now.application_name;
    if (session->native || strcmp(name, session->reported_name) == 0)
        return;
    memcpy(session->reported_name, name, sizeof session->reported_name);
    sl_wire_put_parameter(session->wire, "application_name", name);
}

static bool change_variables(sl_session *session, sl_scan *scan) {
    sl_variables *variables = &session->variables;
    if (sl_variables_run(variables, scan) != SL_OK)
        return sl_refuse(session, "0A000", "%s", sl_message());
    const sl_values wanted = variables->now;
    session->timeout_ms = wanted.statement_timeout_ms;
    if (session->transaction.state != SL_TX_NONE)
        return true;
    const bool asks_read_only = wanted.read_only && !variables->committed.read_only;
    sl_lapse_variables(session, true);
    /* In PostgreSQL it would hold for the rest of a query string, which is not one transaction
     * here. */
    return (!asks_read_only && wanted.statement_timeout_ms == session->timeout_ms) ||
           sl_refuse(session, "25P01", "this would last for one transaction, so BEGIN one first");
}

static void close_other_portals(sl_session *session, const sl_portal *running) {
    sl_portal *next = sl_names_first(&session->portals);
    for (sl_portal *portal = next; portal; portal = next) {
        next = sl_names_next(&portal->named);
        if (portal != running)
            sl_portal_close(session, portal);
    }
}

static bool discard_all(sl_session *session, const sl_portal *running) {
    if (session->transaction.state != SL_TX_NONE)
        return sl_refuse(session, "25001", "DISCARD ALL cannot run inside a transaction");
    close_other_portals(session, running);
    while (sl_names_first(&session->statements))
        sl_statement_close(session, sl_names_first(&session->statements));
    sl_drop_procedures(session);
    sl_drop_replays(session);
    session->transaction = (sl_transaction){0};
    session->variables.pending = session->variables.initial;
    sl_lapse_variables(session, true);
    const sl_status status = sl_session_reopen(session);
    if (status != SL_OK) /* it has no database left */
        session->wire->broken = !sl_fatal_status(session, status);
    return status == SL_OK;
}

bool sl_run_pooling(sl_session *session, const sl_portal *portal) {
    sl_scan scan = sl_scan_of(portal->sql);
    if (sl_token_is(scan.at, "set reset"))
        return change_variables(session, &scan);
    const sl_token verb = sl_scan_take(&scan);
    sl_scan_expect(&scan, sl_token_is(verb, "unlisten") ? "*" : "all");
    if (!sl_scan_done(&scan))
        return sl_refuse(session, "0A000",
                         "Sealite has only DISCARD ALL, CLOSE ALL and UNLISTEN *");
    if (sl_token_is(verb, "close"))
        close_other_portals(session, portal);
    return !sl_token_is(verb, "discard") || discard_all(session, portal);
}
