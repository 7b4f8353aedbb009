#include "server/admin/export.h"

#include "server/admin/reply.h"
#include "server/wire/copy.h"

#define PIECE_BYTES 65536

static sl_status send_volume(sl_session *session, const sl_snapshot *snapshot) {
    const uint64_t size = sl_snapshot_size(snapshot, SL_VOLUME_DATABASE);
    sl_reply_begin_transfer(session->wire, size);
    uint8_t piece[PIECE_BYTES];
    for (uint64_t at = 0; at < size; at += sizeof piece) {
        const size_t part = SL_MIN(size - at, sizeof piece);
        SL_TRY(sl_snapshot_read(snapshot, SL_VOLUME_DATABASE, at, piece, part));
        SL_TRY(sl_copy_send(session->wire, piece, part));
    }
    sl_copy_send_end(session->wire);
    return SL_OK;
}

sl_status sl_admin_export(sl_session *session) {
    if (!session->store)
        return sl_fail(SL_LOCKED, "the database is not open on this connection");
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_check(session->store));
    SL_TRY(sl_store_snapshot(session->store, &snapshot));
    const sl_status status = send_volume(session, snapshot);
    sl_snapshot_release(snapshot);
    return status;
}
