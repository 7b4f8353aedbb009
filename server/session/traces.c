/* The trace of a failed CALL, in the audit record. A call that fails changes nothing else, so
 * without a trace its caller could probe a secret as often as they liked, unseen. */
#include "server/catalog/audit.h"
#include "server/session/internal.h"

/* With no names, the record's last byte is written again, which looks the same to the host. */
static sl_status append(const sl_session *session, sl_txn *txn, sl_reader names) {
    if (names.left == 0) {
        uint8_t last = 0;
        const uint64_t end = sl_txn_size(txn, SL_VOLUME_AUDIT);
        SL_TRY(sl_txn_read(txn, SL_VOLUME_AUDIT, end - (end > 0), &last, 1));
        return sl_txn_write(txn, SL_VOLUME_AUDIT, end - (end > 0), &last, end > 0);
    }
    while (names.left > 0)
        SL_TRY(sl_audit_append(
            txn, (sl_act){session->user.name, "call failed", sl_get_string(&names), 0}));
    return SL_OK;
}

sl_status sl_record_traces(sl_session *session) {
    sl_writer *traces = &session->traces;
    if (traces->failed)
        return sl_fail_nomem();
    if (sl_session_has_turn(session))
        return SL_OK; /* they wait until the session's own transaction has ended */

    /* The caller chooses its own patience, and can cancel, so neither applies. */
    const sl_patience patience = {.timeout_ms = UINT32_MAX,
                                  .group = session->own.hint.patience.group};
    sl_txn *txn = NULL;
    uint64_t sequence = 0;
    SL_TRY(sl_txn_begin(session->store, patience, &txn));
    sl_status status = append(session, txn, sl_reader_of(traces->data, traces->size));
    if (status == SL_OK)
        status = sl_txn_commit(txn, &sequence);
    sl_txn_end(txn);
    SL_TRY(status);
    traces->size = 0;
    return sl_store_await_batch(session->store, sequence);
}
