#include "server/catalog/audit.h"

#include "server/catalog/records.h"

#include <time.h>

sl_status sl_audit_append(sl_txn *txn, sl_act act) {
    sl_writer body = {0};
    sl_put_u64(&body, act.time_s ? act.time_s : (uint64_t)time(NULL));
    sl_put_string(&body, act.actor);
    sl_put_string(&body, act.act);
    sl_put_string(&body, act.detail);
    const sl_status status =
        body.failed ? sl_fail_nomem()
                    : sl_record_append(txn, SL_VOLUME_AUDIT, sl_reader_of(body.data, body.size));
    sl_writer_free(&body);
    return status;
}

sl_status sl_audit_record(sl_store *store, sl_patience patience, sl_act act) {
    sl_txn *txn = NULL;
    SL_TRY(sl_txn_begin(store, patience, &txn));
    return sl_records_finish(store, txn, sl_audit_append(txn, act));
}

typedef struct {
    sl_status (*visit)(void *, const sl_act *);
    void *context;
} visitor;

static sl_status visit_record(void *context, sl_reader body) {
    const visitor *outer = context;
    sl_act act = {.time_s = sl_get_u64(&body)};
    act.actor = sl_get_string(&body);
    act.act = sl_get_string(&body);
    act.detail = sl_get_string(&body);
    return sl_reader_done(&body) ? outer->visit(outer->context, &act) : sl_fail_malformed_record();
}

sl_status sl_audit_read(const sl_snapshot *snapshot, sl_status (*visit)(void *, const sl_act *),
                        void *context) {
    return sl_records_read(snapshot, SL_VOLUME_AUDIT, visit_record, &(visitor){visit, context});
}
