#include "server/catalog/records.h"

#include <stdlib.h>

#define VERSION 1

sl_status sl_record_append(sl_txn *txn, unsigned volume, sl_reader body) {
    if (body.left > SL_RECORD_MAX_BYTES)
        return sl_fail(SL_INVALID, "an entry of the catalog may have %zu bytes, and this has %zu",
                       SL_RECORD_MAX_BYTES, body.left);
    uint8_t header[SL_RECORD_HEADER_BYTES];
    sl_writer writer = sl_writer_of(header, sizeof header);
    sl_put_u16(&writer, VERSION);
    sl_put_u32(&writer, (uint32_t)body.left);
    SL_TRY(sl_txn_write(txn, volume, sl_txn_size(txn, volume), header, sizeof header));
    return sl_txn_write(txn, volume, sl_txn_size(txn, volume), body.at, body.left);
}

sl_status sl_records_finish(sl_store *store, sl_txn *txn, sl_status status) {
    uint64_t sequence = 0;
    if (status == SL_OK)
        status = sl_txn_commit(txn, &sequence);
    sl_txn_end(txn);
    SL_TRY(status);
    return sl_earlier_commit_result(sl_store_await(store, sequence));
}

/* Visits the records that are whole in `piece`, and moves `offset` past them. */
static sl_status visit_piece(sl_reader piece, uint64_t *offset, sl_record_visitor visit,
                             void *context) {
    for (bool first = true;; first = false) {
        const unsigned version = sl_get_u16(&piece);
        if (!piece.failed && version != VERSION)
            return sl_fail(SL_UNSUPPORTED, "the catalog has format %u", version);
        const sl_reader body = sl_get_slice(&piece, sl_get_u32(&piece));
        if (piece.failed || body.left == 0)
            return first ? sl_fail_malformed_record() : SL_OK;
        SL_TRY(visit(context, body));
        *offset += SL_RECORD_HEADER_BYTES + body.left;
    }
}

sl_status sl_records_read(const sl_snapshot *snapshot, unsigned volume, sl_record_visitor visit,
                          void *context) {
    const uint64_t end = sl_snapshot_size(snapshot, volume);
    const size_t room = SL_MIN(end, SL_RECORD_HEADER_BYTES + SL_RECORD_MAX_BYTES);
    uint8_t *piece = malloc(room + 1);
    sl_status status = piece ? SL_OK : sl_fail_nomem();
    for (uint64_t offset = 0; offset < end && status == SL_OK;) {
        const size_t size = SL_MIN(end - offset, room);
        status = sl_snapshot_read(snapshot, volume, offset, piece, size);
        if (status == SL_OK)
            status = visit_piece(sl_reader_of(piece, size), &offset, visit, context);
    }
    sl_free(piece);
    return status;
}
