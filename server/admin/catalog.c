/* The commands for the private catalog. */
#include "server/admin/commands.h"
#include "server/admin/reply.h"
#include "server/catalog/audit.h"

static sl_status send_act(void *wire, const sl_act *act) {
    sl_writer *row = sl_reply_begin_row(wire, 4);
    sl_put_number_value(row, act->time_s);
    sl_put_text_value(row, act->actor);
    sl_put_text_value(row, act->act);
    sl_put_text_value(row, act->detail);
    return sl_reply_send_row(wire);
}

sl_status sl_admin_audit(sl_request *request) {
    SL_TRY(sl_request_done(request));
    const sl_session *session = request->session;
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_check(session->store));
    SL_TRY(sl_store_snapshot(session->store, &snapshot));
    SL_REPLY_COLUMNS(session->wire, "time", "actor", "act", "detail");
    const sl_status status = sl_audit_read(snapshot, send_act, session->wire);
    sl_snapshot_release(snapshot);
    return status;
}
