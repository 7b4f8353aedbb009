/* The commands that come before a database exists, and the owners' approvals. */
#include "server/admin/commands.h"
#include "server/admin/reply.h"

sl_status sl_admin_status(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_wire *wire = request->session->wire;
    const sl_standing standing = sl_instance_standing(request->session->instance);
    SL_REPLY_COLUMNS(wire, "state", "database_id");
    sl_writer *row = sl_reply_begin_row(wire, 2);
    sl_put_text_value(row, sl_state_name(standing.state));
    if (standing.store)
        sl_put_hex_value(row, sl_store_id(standing.store), SL_ID_BYTES);
    else
        sl_put_text_value(row, NULL);
    sl_wire_end(wire);
    return SL_OK;
}

sl_status sl_admin_charter(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_wire *wire = request->session->wire;
    const sl_charter *charter = sl_instance_charter(request->session->instance);
    SL_REPLY_COLUMNS(wire, "name", "key_sha256", "recovery_key", "threshold", "multi_party",
                     "counter");
    for (unsigned i = 0; i < charter->owner_count; i++) {
        sl_writer *row = sl_reply_begin_row(wire, 6);
        sl_put_text_value(row, charter->owners[i].name);
        sl_put_hex_value(row, charter->owners[i].key_hash, SL_KEY_HASH_BYTES);
        sl_put_hex_value(row, charter->owners[i].recovery_key, SL_RECOVERY_KEY_BYTES);
        sl_put_number_value(row, charter->threshold);
        sl_put_number_value(row, charter->multi_party);
        sl_put_text_value(row, charter->counter_kind);
        sl_wire_end(wire);
    }
    return SL_OK;
}

sl_status sl_admin_challenge(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_wire *wire = request->session->wire;
    const sl_challenge challenge = sl_instance_challenge(request->session->instance);
    SL_REPLY_COLUMNS(wire, "nonce", "database_id");
    sl_writer *row = sl_reply_begin_row(wire, 2);
    sl_put_hex_value(row, challenge.nonce, sizeof challenge.nonce);
    sl_put_hex_value(row, challenge.database_id, SL_ID_BYTES);
    sl_wire_end(wire);
    return SL_OK;
}

sl_status sl_admin_approve(sl_request *request) {
    sl_session *session = request->session;
    sl_approval approval = {.command = sl_take_hex(request)};
    approval.public_key = sl_take_hex(request);
    approval.signature = sl_take_hex(request);
    sl_share share;
    if (sl_request_has_more(request)) {
        sl_take_bytes(request, &share, sizeof share);
        approval.share = &share;
    }
    unsigned count = 0;
    sl_status status = sl_request_done(request);
    if (status == SL_OK)
        status = sl_instance_approve(session->instance, session->user.owner, &approval, &count);
    sl_wipe(&share, sizeof share);
    SL_TRY(status);
    SL_REPLY_COLUMNS(session->wire, "approvals");
    sl_put_number_value(sl_reply_begin_row(session->wire, 1), count);
    sl_wire_end(session->wire);
    return SL_OK;
}

/* Whoever has the credentials can put an old value back in the counter. */
sl_status sl_admin_credentials(sl_request *request) {
    const sl_session *session = request->session;
    const sl_reader credentials =
        sl_request_has_more(request) ? sl_take_hex(request) : (sl_reader){0};
    SL_TRY(sl_request_done(request));
    if (session->user.role == SL_ROLE_PARTY)
        return sl_fail(SL_DENIED, "only the charter's keeper, who is no party, may give the "
                                  "counter's credentials");
    return sl_instance_stage_credentials(session->instance, session->user.key_hash, credentials);
}

sl_status sl_admin_archive(sl_request *request) {
    const sl_session *session = request->session;
    sl_instance *instance = session->instance;
    const sl_reader credentials =
        sl_request_has_more(request) ? sl_take_hex(request) : (sl_reader){0};
    SL_TRY(sl_request_done(request));
    if (credentials.left > 0)
        SL_TRY(sl_instance_stage_archive(instance, session->user.key_hash, credentials));
    sl_store *store = sl_instance_standing(instance).store;
    const bool has_archive = sl_instance_has_archive(instance);
    const sl_archive_stats stats =
        has_archive && store ? sl_store_archive_stats(store) : (sl_archive_stats){0};
    const sl_reader pin = sl_instance_charter(instance)->archive_pin;
    uint8_t pin_digest[SL_DIGEST_BYTES];
    sl_digest(pin_digest, pin.at, pin.left);
    const bool is_staged = sl_instance_standing(instance).state == SL_STATE_LOCKED &&
                           sl_instance_has_staged_archive(instance);
    SL_REPLY_COLUMNS(session->wire, "state", "fault", "pin", "staged");
    sl_writer *row = sl_reply_begin_row(session->wire, 4);
    sl_put_text_value(row, !has_archive                         ? "none"
                           : !store                             ? "closed"
                           : sl_instance_is_protected(instance) ? "protecting"
                                                                : "starting");
    sl_put_text_value(row, stats.failing ? stats.cause : NULL);
    sl_put_hex_value(row, pin_digest, has_archive ? sizeof pin_digest : 0);
    sl_put_number_value(row, is_staged);
    sl_wire_end(session->wire);
    return SL_OK;
}

sl_status sl_admin_create(sl_request *request) {
    const sl_session *session = request->session;
    /* Only an empty server makes an attempt that would use the credentials up. */
    if (sl_request_has_more(request) &&
        sl_instance_standing(session->instance).state == SL_STATE_EMPTY)
        SL_TRY(sl_admin_credentials(request));
    SL_TRY(sl_instance_create(session->instance, session->user.owner, request->text));
    return sl_admin_status(request);
}
