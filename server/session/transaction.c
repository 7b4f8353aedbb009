/* The moves between the states in transaction.h, and where each kind of client's transactions
 * differ from SQLite's own. */
#include "server/session/internal.h"

#include <assert.h>

#define UNIT "sealite_unit"
#define HAS_FAILED "the transaction has failed; end it with ROLLBACK"
#define TO(state) (1U << SL_TX_##state)

static void move(sl_session *session, sl_tx_state next) {
    /* ALONE lies within a client's transaction when a CALL commits apart from that. */
    static const unsigned moves[] = {
        [SL_TX_NONE] = TO(ALONE) | TO(IMPLICIT) | TO(SAVEPOINT) | TO(OPEN) | TO(FAILED),
        [SL_TX_ALONE] = TO(NONE) | TO(SAVEPOINT) | TO(OPEN) | TO(FAILED),
        [SL_TX_IMPLICIT] = TO(NONE) | TO(FAILED),
        [SL_TX_SAVEPOINT] = TO(NONE) | TO(ALONE) | TO(OPEN) | TO(FAILED),
        [SL_TX_OPEN] = TO(NONE) | TO(ALONE) | TO(FAILED),
        [SL_TX_FAILED] = TO(NONE) | TO(OPEN),
    };
    sl_transaction *transaction = &session->transaction;
    assert(next == transaction->state || moves[transaction->state] >> next & 1);
    (void)moves;
    if (next == SL_TX_NONE)
        sl_lapse_variables(session, transaction->state != SL_TX_FAILED && !session->error.code &&
                                        transaction->kind != SL_COMMAND_ROLLBACK);
    const bool was_open = transaction->state != SL_TX_ALONE && transaction->state != SL_TX_NONE;
    /* A cursor would keep its snapshot for the next. Only a native client's outlives its own. */
    if (next == SL_TX_NONE && was_open && transaction->state != SL_TX_IMPLICIT && !session->native)
        sl_abort_portals(session);
    transaction->state = next;
    if (next != SL_TX_NONE)
        return;
    transaction->has_spare_savepoint = transaction->is_lost = false;
    sl_record_drop(session);
    sl_fairness_end(session, was_open && sl_commits_of(session) != session->outbox.commits);
}

/* Call it before SQLite begins the client's transaction. */
static void prepare_to_begin(sl_session *session, bool concurrent, bool read_only) {
    if (!read_only)
        sl_fairness_begin(session, concurrent);
    if (!session->own.hint.eager)
        sl_record_begin(session);
}

static bool is_inside(const sl_handle *handle) {
    return handle->db && !sqlite3_get_autocommit(handle->db);
}

static bool is_writing(const sl_handle *handle) {
    return sqlite3_txn_state(handle->db, NULL) == SQLITE_TXN_WRITE;
}

bool sl_has_written(const sl_session *session) {
    return sqlite3_txn_state(session->own.db, "main") == SQLITE_TXN_WRITE;
}

bool sl_has_failed(const sl_session *session) {
    return session->transaction.state == SL_TX_FAILED || session->transaction.is_adrift;
}

static bool is_end(sl_command_kind kind) {
    return kind == SL_COMMAND_COMMIT || kind == SL_COMMAND_ROLLBACK;
}

static bool may_begin(sl_command_kind kind) {
    return kind == SL_COMMAND_BEGIN || kind == SL_COMMAND_SAVEPOINT;
}

static bool stands_alone(sl_command_kind kind) {
    return kind == SL_COMMAND_ALONE || kind == SL_COMMAND_SAVEPOINT;
}

void sl_assert_transaction(const sl_session *session) {
    const sl_tx_state state = session->transaction.state;
    /* Until the error of a statement has been dealt with, SQLite may be ahead of the state. */
    assert(state == SL_TX_ALONE || state == SL_TX_FAILED || session->error.code || sl_marked() ||
           session->wire->broken || (state != SL_TX_NONE) == is_inside(&session->own));
    assert(state == SL_TX_ALONE || !is_inside(&session->definer) || session->wire->broken);
    assert(state != SL_TX_IMPLICIT || (session->atomic_requests && !session->native));
    (void)state;
}

/* An R*Tree, and FTS5 in 3.40, leave a blob open after a write. SQLite then stays interrupted, and
 * refuses everything. Returns whether there was such a blob. */
static bool roll_back_past_blobs(sl_session *session) {
    sqlite3 *db = session->own.db;
    if (!is_inside(&session->own) || sl_has_unfinished_portal(session) ||
        !sl_database_end_blobs(db))
        return false;
    session->wire->broken |= sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK;
    return true;
}

/* If even this fails, the transaction stays failed, so that no later statement can commit it. */
static bool roll_back(sl_session *session) {
    if (is_inside(&session->own))
        (void)sqlite3_exec(session->own.db, "ROLLBACK", NULL, NULL, NULL);
    (void)roll_back_past_blobs(session);
    move(session, is_inside(&session->own) ? SL_TX_FAILED : SL_TX_NONE);
    return session->transaction.state == SL_TX_NONE;
}

/* Brings the state up to date with what a statement of the client's has made of SQLite's. */
static void follow(sl_session *session) {
    const sl_tx_state state = session->transaction.state;
    const sl_command_kind kind = session->transaction.kind;
    if (!is_inside(&session->own)) {
        move(session, SL_TX_NONE);
    } else if (state == SL_TX_NONE && may_begin(kind)) {
        move(session, kind == SL_COMMAND_BEGIN ? SL_TX_OPEN : SL_TX_SAVEPOINT);
    } else if (state == SL_TX_NONE) { /* a function, such as rtreecheck(), has left its own open */
        sl_abort_portals(session);
        (void)roll_back(session);
        session->wire->broken |= !session->error.code; /* its statement must not seem to be done */
    } else if (state == SL_TX_FAILED ||
               (state == SL_TX_SAVEPOINT &&
                (kind == SL_COMMAND_SAVEPOINT || sl_has_written(session)))) {
        move(session, SL_TX_OPEN);
    }
}

static bool keeps_idle_snapshot(sqlite3 *db) {
    if (!db || !sqlite3_get_autocommit(db) || sqlite3_txn_state(db, "main") == SQLITE_TXN_NONE)
        return false;
    sqlite3_stmt *compiled = sqlite3_next_stmt(db, NULL);
    while (compiled && !sqlite3_stmt_busy(compiled))
        compiled = sqlite3_next_stmt(db, compiled);
    return !compiled;
}

/* When SQLite rolls back by itself while FTS5 has a blob open, it keeps its lock for that blob. The
 * next statement would then read an outdated snapshot. */
static void release_snapshot(sl_session *session, const sl_handle *handle) {
    if (keeps_idle_snapshot(handle->db))
        session->wire->broken |=
            sqlite3_exec(handle->db, "BEGIN; ROLLBACK", NULL, NULL, NULL) != SQLITE_OK;
}

/* The shell and psql carry on after an error. Had the host made one statement fail, the rest of the
 * script would commit without it. A failed read matters only if SQLite has rolled back for it. */
static bool is_guard_tripped(const sl_session *session) {
    const sl_transaction *transaction = &session->transaction;
    if (!(session->error.by_host || transaction->is_adrift || session->trigger.failed))
        return false;
    if (transaction->state == SL_TX_NONE)
        return (session->guarded || session->psql) && may_begin(transaction->kind);
    if (!session->guarded)
        return false;
    if (is_end(transaction->kind))
        return is_inside(&session->own);
    return transaction->kind != SL_COMMAND_SELECT ||
           (transaction->state == SL_TX_OPEN && !is_inside(&session->own));
}

/* A failed transaction may go back to a savepoint, unless one was not made or not released: it
 * would be another of that name. And when SQLite has rolled back a bare SAVEPOINT that had only
 * read, .dump must get past its damaged table, so only writes are refused. */
static bool goes_adrift(const sl_session *session, sl_tx_state before) {
    const sl_transaction *transaction = &session->transaction;
    if (transaction->state == SL_TX_FAILED)
        return transaction->kind == SL_COMMAND_SAVEPOINT || transaction->kind == SL_COMMAND_RELEASE;
    return before == SL_TX_SAVEPOINT && transaction->state == SL_TX_NONE &&
           transaction->kind == SL_COMMAND_SELECT;
}

/* SQLite's own undoing cannot be trusted after a mark or an interrupt. It may have missed the mark,
 * and stored another value. And as a savepoint opens, be it a statement's own, full-text tables
 * write what earlier statements have left them, and forget it even if that fails, as it does
 * under PRAGMA query_only. */
static bool may_be_torn(const sl_session *session) {
    const sl_access *access = &session->own.access;
    return access->may_tear &&
           (session->error.marked || session->cancelled || access->failed_to_flush) &&
           session->transaction.state != SL_TX_NONE && is_writing(&session->own);
}

void sl_fail_transaction(sl_session *session) {
    sl_transaction *transaction = &session->transaction;
    const sl_tx_state before = transaction->state;
    assert(before != SL_TX_ALONE);
    if (session->error.code == SQLITE_BUSY_SNAPSHOT)
        sl_fairness_conflict(session);
    session->record.spoilt |= session->error.by_host;
    /* SQLite stays interrupted while any statement is unfinished, and would refuse the ROLLBACK. */
    if (session->error.code == SQLITE_INTERRUPT && (!session->native || session->guarded))
        sl_abort_portals(session);
    if (session->error.code == SQLITE_INTERRUPT && roll_back_past_blobs(session))
        transaction->is_lost = true;
    release_snapshot(session, &session->own);
    if (transaction->state == SL_TX_IMPLICIT)
        (void)roll_back(session);
    else if (transaction->is_lost || is_guard_tripped(session) || may_be_torn(session) ||
             (!session->native && transaction->state != SL_TX_NONE))
        move(session, SL_TX_FAILED);
    else if (transaction->state != SL_TX_FAILED)
        follow(session);
    transaction->is_adrift |= session->guarded && goes_adrift(session, before);
}

bool sl_may_run(sl_session *session, sl_command_kind kind) {
    if (stands_alone(kind) && !sl_end_implicit(session))
        return false;
    session->transaction.kind = kind;
    session->own.access.may_tear = false;
    sl_database_heed_classes(&session->own.access);
    /* Whatever unwinds a nested block on the way out must not hide that a retry is called for. */
    if (session->transaction.is_lost && kind == SL_COMMAND_ROLLBACK_TO)
        return sl_refuse_as(
            session, SQLITE_BUSY_SNAPSHOT, NULL,
            "database is locked: the transaction has been undone; roll it back, and run it again");
    if (session->transaction.is_adrift && (may_begin(kind) || kind == SL_COMMAND_ROLLBACK_TO))
        return sl_refuse(session, "25P02", HAS_FAILED);
    return session->transaction.state != SL_TX_FAILED || is_end(kind) ||
           kind == SL_COMMAND_ROLLBACK_TO || kind == SL_COMMAND_EMPTY ||
           sl_refuse(session, "25P02", HAS_FAILED);
}

bool sl_may_write(sl_session *session) {
    if (session->transaction.is_adrift)
        return sl_refuse(session, "25P02", HAS_FAILED);
    return !session->variables.now.read_only ||
           sl_refuse_as(session, SQLITE_READONLY, NULL, "the transaction is READ ONLY");
}

bool sl_wants_implicit(const sl_session *session, const sl_portal *portal) {
    const sl_command_kind kind = portal->command.kind;
    return session->atomic_requests && !session->native &&
           session->transaction.state == SL_TX_NONE && kind != SL_COMMAND_BEGIN &&
           !stands_alone(kind) &&
           (kind == SL_COMMAND_COPY || portal->command.is_script ||
            (kind == SL_COMMAND_CALL && sl_user_writes_all(&session->user)) ||
            !sqlite3_stmt_readonly(portal->compiled));
}

bool sl_begin_implicit(sl_session *session) {
    move(session, SL_TX_IMPLICIT);
    prepare_to_begin(session, false, session->variables.now.read_only);
    return sl_run_own(session, &session->own, "BEGIN");
}

bool sl_end_implicit(sl_session *session) {
    if (session->transaction.state != SL_TX_IMPLICIT)
        return true;
    if (!sl_run_own(session, &session->own, "COMMIT")) {
        sl_withdraw(session);
        return false;
    }
    move(session, SL_TX_NONE);
    return sl_pass(session, SL_SEND_LATER);
}

bool sl_begin_unit(sl_session *session, sl_unit *unit, sl_handle *handle, bool takes_turn) {
    *unit = (sl_unit){.handle = handle, .outer = session->transaction.state};
    if (!is_inside(handle))
        move(session, SL_TX_ALONE);
    const char *begin = takes_turn ? "BEGIN IMMEDIATE" : "BEGIN";
    unit->begun = sl_run_own(session, handle, is_inside(handle) ? "SAVEPOINT " UNIT : begin);
    return unit->begun;
}

/* It leaves the error that calls for it as it is. */
static bool undo(sl_session *session, sl_handle *handle, const char *sql) {
    sqlite3_stmt *compiled = NULL;
    const bool done = sqlite3_prepare_v2(handle->db, sql, -1, &compiled, NULL) == SQLITE_OK &&
                      sl_step(session, handle, compiled) == SQLITE_DONE;
    sqlite3_finalize(compiled);
    return done;
}

bool sl_end_unit(sl_session *session, const sl_unit *unit, bool done) {
    sl_handle *handle = unit->handle;
    const bool alone = session->transaction.state == SL_TX_ALONE;
    done = done && sl_run_own(session, handle, alone ? "COMMIT" : "RELEASE " UNIT);
    const bool stuck = !done && is_inside(handle) && (alone || unit->begun) &&
                       !(alone ? undo(session, handle, "ROLLBACK")
                               : undo(session, handle, "ROLLBACK TO " UNIT) &&
                                     undo(session, handle, "RELEASE " UNIT));
    /* Half of a unit must never be committed, and no client can end the definer's transaction. */
    session->wire->broken |= stuck && handle == &session->definer;
    if (stuck || alone)
        move(session, stuck ? SL_TX_FAILED : unit->outer);
    if (!done && alone) {
        release_snapshot(session, handle);
        sl_withdraw(session);
    }
    done = sl_end_statement(session) && done;
    if (done)
        follow(session);
    return done;
}

/* For these errors SQLite does as their conflict clause says. */
static bool is_conflict(int code) {
    return code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY ||
           code == SQLITE_CONSTRAINT_ROWID || code == SQLITE_CONSTRAINT_NOTNULL ||
           code == SQLITE_CONSTRAINT_CHECK || code == SQLITE_CONSTRAINT_TRIGGER ||
           code == SQLITE_CONSTRAINT;
}

bool sl_release_spare(sl_session *session, sl_command_kind kind) {
    if (!session->transaction.has_spare_savepoint || kind == SL_COMMAND_SELECT)
        return true;
    session->transaction.has_spare_savepoint = false;
    return is_end(kind) || kind == SL_COMMAND_ROLLBACK_TO ||
           sl_run_own(session, &session->own, "RELEASE " UNIT);
}

/* When a RELEASE fails to commit, SQLite undoes the writes, but keeps the transaction and its
 * savepoints. A later commit would then be acknowledged without those writes. */
static void end_if_hollow(sl_session *session, bool was_writing) {
    sl_handle *own = &session->own;
    if (was_writing && is_inside(own) && !is_writing(own))
        session->transaction.is_lost |=
            sqlite3_exec(own->db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK;
}

/* Runs a statement as SQLite would.
 *
 * But after an error that is no conflict, SQLite may keep the rows that a statement has changed,
 * whatever triggers and foreign keys had yet to run. Only an owner may commit those, so another's
 * statement is a unit. That is released later, since a full-text table may write as it is, and
 * SQLite would count that in place of the statement's changes. */
static bool run(sl_session *session, sl_portal *portal, uint32_t max_rows, sl_describe describe) {
    const sl_command_kind kind = portal->command.kind;
    const bool writes = !sqlite3_stmt_readonly(portal->compiled);
    const bool alone = writes && session->transaction.state == SL_TX_NONE;
    /* Any error fails the whole transaction of a client that is not native. */
    const bool whole = writes && !alone && session->native && session->user.role != SL_ROLE_OWNER &&
                       (kind == SL_COMMAND_INSERT || kind == SL_COMMAND_CHANGE || portal->copy);
    if ((writes && !sl_may_write(session)) || !sl_release_spare(session, kind))
        return false;
    const bool begins = session->transaction.state == SL_TX_NONE && may_begin(kind);
    const bool concurrent =
        begins && kind == SL_COMMAND_BEGIN && (portal->command.concurrent || session->concurrent);
    if (begins)
        prepare_to_begin(session, concurrent,
                         portal->command.read_only ||
                             (session->variables.now.read_only && !portal->command.read_write));
    if (alone)
        move(session, SL_TX_ALONE);
    sl_unit unit;
    int code = SQLITE_OK;
    const bool was_writing = is_writing(&session->own);
    bool done = (!whole || sl_begin_unit(session, &unit, &session->own, false)) &&
                sl_send_rows(session, portal, max_rows, describe, &code);
    if (!done)
        end_if_hollow(session, was_writing);
    if (whole && !done && !(is_conflict(session->error.code) && is_inside(&session->own)))
        return sl_end_unit(session, &unit, false);
    session->transaction.has_spare_savepoint |= whole;
    if (alone)
        move(session, SL_TX_NONE);
    if (alone && !done)
        sl_withdraw(session);
    done = sl_end_statement(session) && done;
    if (done)
        follow(session);
    if (done && concurrent)
        sl_record_draft(session);
    return done && sl_complete(session, portal, code);
}

/* Answers a BEGIN, COMMIT or ROLLBACK that SQLite is not to run. */
static bool skip(sl_session *session, const char *sql, sl_describe describe) {
    if (describe == SL_DESCRIBE_ALWAYS)
        sl_wire_put_empty(session->wire, 'n');
    return sl_complete(session, &(sl_portal){.command = sl_command_of(sql)}, SQLITE_DONE);
}

static bool end_failed(sl_session *session, sl_command_kind kind, sl_describe describe) {
    if (!roll_back(session))
        return sl_refuse_status(session,
                                sl_fail(SL_IO, "the transaction could not be rolled back"));
    if (session->native && kind == SL_COMMAND_COMMIT)
        return sl_refuse(session, "25P02", "the transaction had failed, and was rolled back");
    return skip(session, "ROLLBACK", describe);
}

/* PostgreSQL's clients count on its rules: any error fails the whole transaction, COMMIT and
 * ROLLBACK always end it, and neither they nor BEGIN mind being out of place. */
static bool run_as_postgres(sl_session *session, sl_portal *portal, uint32_t max_rows,
                            sl_describe describe) {
    sl_transaction *transaction = &session->transaction;
    if (portal->command.kind == SL_COMMAND_BEGIN) {
        const bool begun = sl_end_implicit(session) &&
                           (transaction->state == SL_TX_NONE ? run(session, portal, 0, describe)
                                                             : skip(session, "BEGIN", describe));
        if (begun && (portal->command.read_only || portal->command.read_write))
            session->variables.now.read_only = portal->command.read_only;
        return begun;
    }
    if (!is_end(portal->command.kind))
        return run(session, portal, max_rows, describe);
    if (transaction->state == SL_TX_NONE)
        return skip(session, portal->command.tag, describe);
    const bool done = run(session, portal, 0, describe);
    if (!done)
        (void)roll_back(session);
    return done;
}

bool sl_run_statement(sl_session *session, sl_portal *portal, uint32_t max_rows,
                      sl_describe describe) {
    const sl_command_kind kind = portal->command.kind;
    const bool has_failed = sl_has_failed(session);
    if (is_end(kind) || (kind == SL_COMMAND_RELEASE && session->transaction.state == SL_TX_NONE))
        session->transaction.is_adrift = false;
    if (has_failed && is_end(kind))
        return end_failed(session, kind, describe);
    if (!session->native)
        return run_as_postgres(session, portal, max_rows, describe);
    /* Each fetch would have a budget of its own, and the host could count them. */
    const bool budgeted = session->own.hint.terms.budget || session->own.hint.reply_budget;
    return run(session, portal, budgeted ? 0 : max_rows, describe);
}
