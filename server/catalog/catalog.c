#include "server/catalog/catalog.h"

#include "server/catalog/records.h"

#include <strings.h>

#define CATALOG_MAX_BYTES ((uint64_t)4 << 20) /* each lookup reads all of it */

static sl_status parse(sl_reader record, sl_entry *entry) {
    entry->kind = sl_get_u8(&record);
    entry->name = sl_get_string(&record);
    entry->body = record;
    return record.failed ? sl_fail_malformed_record() : SL_OK;
}

typedef struct {
    sl_entry_kind kind;
    sl_entry_visitor visit;
    void *context;
} filter;

static sl_status visit_record(void *context, sl_reader record) {
    const filter *wanted = context;
    sl_entry entry;
    SL_TRY(parse(record, &entry));
    return entry.kind == wanted->kind ? wanted->visit(wanted->context, &entry) : SL_OK;
}

sl_status sl_catalog_visit(sl_store *store, sl_entry_kind kind, sl_entry_visitor visit,
                           void *context) {
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_snapshot(store, &snapshot));
    const sl_status status =
        sl_records_read(snapshot, SL_VOLUME_CATALOG, visit_record, &(filter){kind, visit, context});
    sl_snapshot_release(snapshot);
    return status;
}

sl_status sl_catalog_version(sl_store *store, uint64_t *version) {
    sl_snapshot *snapshot = NULL;
    SL_TRY(sl_store_snapshot(store, &snapshot));
    *version = sl_snapshot_version(snapshot, SL_VOLUME_CATALOG);
    sl_snapshot_release(snapshot);
    return SL_OK;
}

typedef struct {
    sl_txn *txn;
    const sl_entry *replacement;
    uint64_t kept_bytes; /* of the entries before the replaced one, which stay where they are */
    bool found;
} rewrite;

static sl_status keep_others(void *context, sl_reader record) {
    rewrite *change = context;
    if (change->found)
        return sl_record_append(change->txn, SL_VOLUME_CATALOG, record);
    sl_entry entry;
    SL_TRY(parse(record, &entry));
    change->found = entry.kind == change->replacement->kind &&
                    strcasecmp(entry.name, change->replacement->name) == 0;
    if (change->found)
        return sl_txn_truncate(change->txn, SL_VOLUME_CATALOG, change->kept_bytes);
    change->kept_bytes += SL_RECORD_HEADER_BYTES + record.left;
    return SL_OK;
}

sl_status sl_catalog_add(sl_txn *txn, const sl_entry *entry) {
    sl_writer record = {0};
    sl_put_u8(&record, (uint8_t)entry->kind);
    sl_put_string(&record, entry->name);
    sl_put_bytes(&record, entry->body.at, entry->body.left);
    const sl_status status =
        record.failed
            ? sl_fail_nomem()
            : sl_record_append(txn, SL_VOLUME_CATALOG, sl_reader_of(record.data, record.size));
    sl_writer_free(&record);
    SL_TRY(status);
    if (sl_txn_size(txn, SL_VOLUME_CATALOG) > CATALOG_MAX_BYTES)
        return sl_fail(SL_INVALID, "the users and procedures may take 4 MiB in all; remove some");
    return SL_OK;
}

sl_status sl_catalog_put(sl_txn *txn, const sl_entry *entry) {
    sl_snapshot *before = sl_txn_base(txn);
    rewrite change = {.txn = txn, .replacement = entry};
    const sl_status status = sl_records_read(before, SL_VOLUME_CATALOG, keep_others, &change);
    sl_snapshot_release(before);
    SL_TRY(status);
    return entry->body.left > 0 ? sl_catalog_add(txn, entry) : SL_OK;
}
