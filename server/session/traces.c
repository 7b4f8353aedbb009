/* The trace of a failed CALL, in the audit record. A call that fails changes nothing else, so
 * without a trace its caller could probe a secret as often as they liked, unseen. */
#include "server/catalog/audit.h"
#include "server/session/internal.h"

#define CALL_FAILED "call failed"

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
            txn, (sl_act){session->user.name, CALL_FAILED, sl_get_string(&names), 0}));
    return SL_OK;
}

/* Returns once they are anchored, unless the session has the turn itself. */
static sl_status record(sl_session *session) {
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
    session->owes_trace = false;
    return sl_store_await_batch(session->store, sequence);
}

sl_status sl_expect_traceable(sl_session *session) {
    if (sl_session_has_turn(session))
        return sl_fail(SL_BUSY, "this session's own transaction or cursor has the turn");
    return sl_instance_expect_recorded(session->instance, session->user.name);
}

/* A caller who learnt the outcome while traces are being lost could try again for free. So the
 * storage's error replaces the call's own, and the trace waits in memory, where it bars that
 * caller's next call. */
bool sl_leave_trace(sl_session *session, const char *procedure, bool done, bool budgeted) {
    if (done && !budgeted) /* under a budget all calls commit as much, lest the host tell */
        return true;
    const size_t earlier = session->traces.size;
    if (!done)
        sl_put_string(&session->traces, procedure);
    sl_status status = record(session);
    if (status == SL_OK)
        return done;
    if (status != SL_COMMIT_UNKNOWN &&
        sl_instance_postpone(session->instance,
                             (sl_act){session->user.name, CALL_FAILED, procedure, 0}))
        session->traces.size = SL_MIN(session->traces.size, earlier);
    if (budgeted) { /* the same error, whether or not the call has committed */
        session->outbox.commits = sl_commits_of(session);
        status = sl_fail(SL_COMMIT_UNKNOWN, "the call could not be audited (%s)", sl_cause());
    }
    sl_forget_error(session);
    return sl_refuse_status(session, status);
}

void sl_record_late_traces(sl_session *session) {
    if (session->traces.size > 0 || session->owes_trace)
        sl_ignore(record(session));
}
