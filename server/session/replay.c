/* Takes the writer's turn for a transaction that has run without it: see record.h. */
#include "server/catalog/catalog.h"
#include "server/session/internal.h"

#include <sodium.h>
#include <string.h>

#define KEPT_SQL_MAX_BYTES 2048

/* Programs know SQLite's conflicts by their first words. */
#define LOST_WRITES                                                                            \
    "database is locked: another commit has changed what this transaction saw; roll it back, " \
    "and run it again"

void sl_drop_replays(sl_session *session) {
    for (size_t i = 0; i < SL_REPLAY_KEPT; i++) {
        sqlite3_finalize(session->recorder.kept[i]);
        session->recorder.kept[i] = NULL;
    }
}

static sqlite3_stmt *find_kept(const sl_recorder *recorder, const char *sql) {
    for (size_t i = 0; i < SL_REPLAY_KEPT; i++)
        if (recorder->kept[i] && strcmp(sqlite3_sql(recorder->kept[i]), sql) == 0)
            return recorder->kept[i];
    return NULL;
}

static void keep(sl_recorder *recorder, sqlite3_stmt *compiled) {
    sqlite3_stmt **place = &recorder->kept[recorder->next_kept++ % SL_REPLAY_KEPT];
    sqlite3_finalize(*place);
    *place = compiled;
}

static bool answers_alike(sl_session *session, sqlite3_stmt *compiled, sl_recorded entry) {
    sl_answers *answers = &session->recorder.answers;
    sl_answers_begin(answers, entry.occasion.number);
    session->own.ambient.draws = 0;
    sl_ambient_enter(&session->own.ambient, &entry.occasion);
    int code = SQLITE_ROW;
    for (; entry.steps > 0 && code == SQLITE_ROW; entry.steps--) {
        code = sl_step_once(&session->own, compiled);
        sl_answers_add(answers, &session->own.ambient, compiled, code);
    }
    sl_ambient_enter(&session->own.ambient, NULL);
    uint8_t digest[SL_TAG_BYTES] = {0};
    sl_answers_finish(answers, digest);
    return entry.steps == 0 && sodium_memcmp(digest, entry.digest, sizeof digest) == 0;
}

static bool run_entry(sl_session *session, sl_recorded entry, const char *sql,
                      sl_reader parameters) {
    sqlite3_stmt *compiled = find_kept(&session->recorder, sql);
    const bool is_new = !compiled;
    if (is_new && !sl_prepare(session, sql, &compiled, NULL))
        return false;
    const bool same =
        sl_bind_saved(compiled, parameters) && answers_alike(session, compiled, entry);
    sqlite3_reset(compiled);
    sqlite3_clear_bindings(compiled);
    if (is_new && (entry.of_procedure || strlen(sql) > KEPT_SQL_MAX_BYTES))
        sqlite3_finalize(compiled);
    else if (is_new)
        keep(&session->recorder, compiled);
    return same;
}

/* Whether the transaction has ended, and its snapshot with it. */
static bool roll_back(sl_session *session, sqlite3_stmt *cursor) {
    sqlite3 *db = session->own.db;
    sqlite3_reset(cursor);
    if (!sqlite3_get_autocommit(db))
        (void)sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    sl_access *access = &session->own.access;
    return sqlite3_get_autocommit(db) && sqlite3_txn_state(db, NULL) == SQLITE_TXN_NONE &&
           (!access->has_configured || sl_database_forget_schema(access));
}

/* Runs the record from its BEGIN, on the snapshot that the VFS gives next. `cursor` is that of the
 * last entry, which is to stand on its row again, or NULL. */
static bool run_record(sl_session *session, sqlite3_stmt *cursor) {
    const sl_record *record = &session->record;
    sl_handle *own = &session->own;
    bool same = roll_back(session, cursor);
    bool defers = record->defers_keys;
    sl_ambient_set_counts(&session->own.ambient, record->counts);
    own->access.replaying = true;
    sl_reader entries = sl_reader_of(record->entries.data, record->entries.size);
    while (same && entries.left > 0) {
        sl_recorded entry;
        sl_get_bytes(&entries, &entry, sizeof entry);
        const char *sql = sl_get_string(&entries);
        const sl_reader parameters = sl_get_slice(&entries, entry.parameter_bytes);
        if (cursor && entries.left == 0)
            same = answers_alike(session, cursor, entry);
        else if (entry.steps > 0)
            same = run_entry(session, entry, sql, parameters);
        /* Not before the BEGIN: if that failed, no rollback would end the deferral. */
        if (same && defers)
            same = sqlite3_exec(own->db, "PRAGMA defer_foreign_keys = ON", NULL, NULL, NULL) ==
                   SQLITE_OK;
        defers = false;
        same = same && !entries.failed && !sl_marked() && !session->cancelled;
    }
    own->access.replaying = false;
    /* What was compiled lacks RESTRICT, and the transaction's end will not expire it. */
    if (record->defers_keys)
        sl_drop_replays(session);
    /* If no entry has taken the snapshot, it must be taken all the same, and the turn with it: the
     * guards have looked at this schema. */
    return same &&
           (sqlite3_txn_state(own->db, "main") != SQLITE_TXN_NONE ||
            sqlite3_exec(own->db, "PRAGMA main.schema_version", NULL, NULL, NULL) == SQLITE_OK);
}

static bool has_same_procedures(sl_session *session) {
    uint64_t version = 0;
    return session->record.catalog_version == 0 ||
           (sl_check_status(session, sl_catalog_version(session->store, &version)) &&
            version == session->record.catalog_version);
}

/* A transaction that has only read goes back to its snapshot, if its client can go on with it. Any
 * other is lost. Either way the error tells of the head, so it waits until that is anchored. */
static void give_up(sl_session *session, int code, sqlite3_stmt *cursor, bool may_go_back) {
    (void)roll_back(session, cursor);
    sl_database_settle(&session->own.access);
    const bool is_back = may_go_back && (session->native || session->record.has_savepoint) &&
                         !session->error.by_host && run_record(session, cursor);
    if (!is_back) {
        sl_abort_portals(session);
        (void)roll_back(session, cursor);
    }
    session->transaction.is_lost = !is_back;
    if (session->cancelled || code == SQLITE_BUSY)
        code = session->cancelled ? SQLITE_INTERRUPT : SQLITE_BUSY;
    else
        code = SQLITE_BUSY_SNAPSHOT;
    if (sl_marked() || !session->error.by_host)
        (void)sl_refuse_as(session, code, NULL,
                           may_go_back || code != SQLITE_BUSY_SNAPSHOT ? sqlite3_errstr(code)
                                                                       : LOST_WRITES);
}

/* `code` is the VFS's refusal of the turn, and `replays` whether it has kept that. */
static bool start_over(sl_session *session, int code, bool replays, bool drafted,
                       sqlite3_stmt *running) {
    sl_access *access = &session->own.access;
    sl_portal *portal = sl_record_cursor(session);
    sqlite3_stmt *cursor = session->record.latest_compiled;
    if (!portal && cursor != running)
        cursor = NULL;
    sqlite3_reset(running);
    sqlite3_reset(cursor);
    const sl_counts told = sl_ambient_counts(&session->own.ambient);
    const sl_access before = *access; /* which is about the running statement */
    access->watched = false;
    const bool done = replays && has_same_procedures(session) && run_record(session, cursor);
    if (!done)
        give_up(session, code, cursor, replays && !drafted);
    if (session->transaction.is_lost)
        sl_ambient_set_counts(&session->own.ambient, told);
    if (session->transaction.is_lost && portal)
        portal->aborted = true;
    if (!done)
        sl_ambient_release(&session->own.ambient);
    access->watched = before.watched;
    access->refused = before.refused;
    access->denial = NULL;
    return done;
}

sl_turn_outcome sl_take_turn(sl_session *session, sqlite3_stmt *running) {
    const sl_record *record = &session->record;
    sl_vfs_hint *hint = &session->own.hint;
    const bool drafted = hint->course == SL_COURSE_DRAFT;
    sl_record_close_entry(session);
    hint->course = record->spoilt ? SL_COURSE_DIRECT : SL_COURSE_REPLAY;
    const int code = sqlite3_file_control(session->own.db, "main", SL_FCNTL_TAKE_TURN, NULL);
    const bool replays = code == SQLITE_BUSY_SNAPSHOT && hint->must_replay && !record->spoilt;
    hint->course = SL_COURSE_DIRECT;
    hint->must_replay = hint->shut_out = false;
    sl_turn_outcome outcome = SL_TURN_TAKEN;
    if (code != SQLITE_OK || !has_same_procedures(session))
        outcome = start_over(session, code, replays, drafted, running) ? SL_TURN_REPLAYED
                                                                       : SL_TURN_REFUSED;
    sl_record_drop(session);
    return outcome;
}
