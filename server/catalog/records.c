#include "server/catalog/records.h"

#define VERSION 1
#define HEADER_BYTES 6

sl_status sl_record_append(sl_txn *txn, unsigned volume, sl_reader body) {
    if (body.left > SL_RECORD_MAX_BYTES)
        return sl_fail(SL_INVALID, "an entry of the catalog may have %zu bytes, and this has %zu",
                       SL_RECORD_MAX_BYTES, body.left);
    uint8_t header[HEADER_BYTES];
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

static sl_status read_record(const sl_snapshot *snapshot, unsigned volume, uint64_t offset,
                             sl_writer *body) {
    uint8_t header[HEADER_BYTES];
    SL_TRY(sl_snapshot_read(snapshot, volume, offset, header, sizeof header));
    sl_reader reader = sl_reader_of(header, sizeof header);
    const unsigned version = sl_get_u16(&reader);
    const size_t size = sl_get_u32(&reader);
    if (version != VERSION)
        return sl_fail(SL_UNSUPPORTED, "the catalog has format %u", version);
    if (size == 0 || size > SL_RECORD_MAX_BYTES)
        return sl_fail_malformed_record();
    body->size = 0;
    if (!sl_put_space(body, size))
        return sl_fail_nomem();
    return sl_snapshot_read(snapshot, volume, offset + HEADER_BYTES, body->data, size);
}

sl_status sl_records_read(const sl_snapshot *snapshot, unsigned volume, sl_record_visitor visit,
                          void *context) {
    sl_writer body = {0};
    sl_status status = SL_OK;
    for (uint64_t at = 0; at < sl_snapshot_size(snapshot, volume) && status == SL_OK;
         at += HEADER_BYTES + body.size) {
        status = read_record(snapshot, volume, at, &body);
        if (status == SL_OK)
            status = visit(context, sl_reader_of(body.data, body.size));
    }
    sl_writer_free(&body);
    return status;
}
