/* The commands that move the whole database, as a COPY stream. */
#include "server/admin/commands.h"
#include "server/admin/reply.h"
#include "server/wire/copy.h"

#include <string.h>

static void begin_sending(void *context, uint64_t total_bytes) {
    sl_reply_begin_transfer(((sl_session *)context)->wire, total_bytes);
}

static sl_status send_piece(void *context, const void *data, size_t size) {
    const sl_session *session = context;
    if (session->cancelled)
        return sl_fail(SL_INVALID, "the transfer was cancelled");
    return sl_copy_send(session->wire, data, size);
}

static sl_status send_backup(sl_session *session, const sl_snapshot *snapshot) {
    return sl_instance_backup(session->instance, snapshot,
                              (sl_backup_sink){begin_sending, send_piece, session});
}

typedef sl_status (*file_reader)(void *file, uint64_t offset, void *out, size_t size);

static sl_status read_snapshot(void *snapshot, uint64_t offset, void *out, size_t size) {
    return sl_snapshot_read(snapshot, SL_VOLUME_DATABASE, offset, out, size);
}

static sl_status read_oram(void *oram, uint64_t offset, void *out, size_t size) {
    return sl_oram_read(oram, offset, out, size);
}

static sl_status send_file(sl_session *session, file_reader read_at, void *file, uint64_t size) {
    begin_sending(session, size);
    uint8_t piece[SL_BACKUP_PIECE_BYTES];
    for (uint64_t at = 0; at < size; at += sizeof piece) {
        const size_t part = SL_MIN(size - at, sizeof piece);
        SL_TRY(read_at(file, at, piece, part));
        SL_TRY(send_piece(session, piece, part));
    }
    return SL_OK;
}

static sl_status send_plain(sl_session *session, const sl_snapshot *snapshot) {
    sl_oram *oram = sl_instance_standing(session->instance).oram;
    if (!oram)
        return send_file(session, read_snapshot, (void *)snapshot,
                         sl_snapshot_size(snapshot, SL_VOLUME_DATABASE));
    sl_oram_terms no_budget = {0};
    SL_TRY(sl_oram_begin(oram, session->hint.patience, NULL, &no_budget));
    const sl_status status = send_file(session, read_oram, oram, sl_oram_size(oram));
    const sl_status ended = sl_oram_end(oram);
    return status == SL_OK ? ended : status;
}

static const sl_wire_error unrecorded = {
    .severity = "WARNING",
    .sqlstate = "SL002",
    .message = "this copy is not in the audit record yet, because the server cannot write to its "
               "disk; the entry is lost if the server ends before it can",
    .offset = -1,
};

static sl_status download(sl_session *session, sl_act act,
                          sl_status (*send)(sl_session *, const sl_snapshot *)) {
    bool postponed = false;
    SL_TRY(sl_instance_record_copy(session->instance, session->hint.patience, act, &postponed));
    if (postponed)
        sl_wire_put_error(session->wire, 'N', &unrecorded);

    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_check(session->store));
    SL_TRY(sl_store_snapshot(session->store, &snapshot));
    const uint32_t *reply_budget = session->wire->reply_budget;
    session->wire->reply_budget = NULL; /* it streams, and depends on no row */
    const sl_status status = send(session, snapshot);
    session->wire->reply_budget = reply_budget;
    sl_snapshot_release(snapshot);
    SL_TRY(status);
    sl_copy_send_end(session->wire);
    return SL_OK;
}

sl_status sl_admin_backup(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    return download(session, (sl_act){session->user.name, "backup", "", 0}, send_backup);
}

sl_status sl_admin_export(sl_request *request) {
    sl_session *session = request->session;
    uint8_t recipient[SL_KEY_HASH_BYTES] = {0};
    if (sl_take_word(request, "to"))
        sl_take_bytes(request, recipient, sizeof recipient);
    SL_TRY(sl_request_done(request));
    char approvers[SL_NAMES_BYTES] = "";
    if (sl_instance_charter(session->instance)->multi_party) {
        if (memcmp(recipient, session->user.key_hash, sizeof recipient) != 0)
            return sl_fail(SL_DENIED, "the parties must approve an export to this party");
        SL_TRY(sl_instance_redeem(session->instance, request->text, approvers));
    }
    return download(session, (sl_act){session->user.name, "export", approvers, 0}, send_plain);
}

typedef struct {
    sl_session *session;
    bool begun;
} upload;

static sl_status receive_piece(void *context, sl_reader *bytes) {
    upload *from = context;
    if (!from->begun)
        sl_copy_begin(from->session->wire, SL_COPY_IN, true, 0);
    from->begun = true;
    if (from->session->cancelled)
        return sl_fail(SL_INVALID, "the transfer was cancelled");
    return sl_copy_receive(from->session->wire, bytes);
}

sl_status sl_admin_restore(sl_request *request) {
    sl_restoration restoration = {.command = request->text};
    sl_take_bytes(request, restoration.digest, sizeof restoration.digest);
    sl_take_bytes(request, restoration.replaced_id, sizeof restoration.replaced_id);
    restoration.old_counter_lost = sl_take_word(request, "lost");
    if (!restoration.old_counter_lost && sl_take_word(request, "at"))
        restoration.old_location = sl_take_text(request);
    SL_TRY(sl_request_done(request));
    upload from = {.session = request->session};
    SL_TRY(sl_instance_restore(request->session->instance, &restoration,
                               (sl_backup_source){receive_piece, &from}));
    return sl_admin_status(request);
}
