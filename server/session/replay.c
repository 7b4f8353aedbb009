/* Takes the writer's turn for a transaction that has run without it: see record.h. */
#include "server/catalog/catalog.h"
#include "server/session/internal.h"

#include <sodium.h>
#include <string.h>

#define KEPT_SQL_MAX_BYTES 2048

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
    session->ambient.draws = 0;
    sl_ambient_enter(&session->ambient, &entry.occasion);
    int code = SQLITE_ROW;
    for (; entry.steps > 0 && code == SQLITE_ROW; entry.steps--) {
        code = sl_step_once(session, &session->own, compiled);
        if (!sqlite3_stmt_readonly(compiled))
            sl_ambient_release(&session->ambient);
        sl_answers_add(answers, &session->ambient, compiled, code);
    }
    sl_ambient_enter(&session->ambient, NULL);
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
    return sqlite3_get_autocommit(db) && sqlite3_txn_state(db, NULL) == SQLITE_TXN_NONE;
}

/* What a rollback does not bring back, or takes away. */
typedef struct {
    sqlite3_stmt *cursor; /* of the last entry, which is to stand on its row again; or NULL */
    bool defers_keys;
} standing;

/* Runs the record from its BEGIN, on the snapshot that the VFS gives next. */
static bool run_record(sl_session *session, standing before) {
    const sl_record *record = &session->record;
    sl_handle *own = &session->own;
    bool same = roll_back(session, before.cursor) &&
                (!before.defers_keys || sqlite3_exec(own->db, "PRAGMA defer_foreign_keys = ON",
                                                     NULL, NULL, NULL) == SQLITE_OK);
    sl_ambient_set_counts(&session->ambient, record->counts);
    const sl_access running = own->access;
    own->access.watched = false;
    own->access.replaying = true;
    sl_reader entries = sl_reader_of(record->entries.data, record->entries.size);
    while (same && entries.left > 0) {
        sl_recorded entry;
        sl_get_bytes(&entries, &entry, sizeof entry);
        const char *sql = sl_get_string(&entries);
        const sl_reader parameters = sl_get_slice(&entries, entry.parameter_bytes);
        if (before.cursor && entries.left == 0)
            same = answers_alike(session, before.cursor, entry);
        else if (entry.steps > 0)
            same = run_entry(session, entry, sql, parameters);
        same = same && !entries.failed && !sl_marked() && !session->cancelled;
    }
    own->access.replaying = false;
    own->access.watched = running.watched;
    own->access.refused = running.refused;
    own->access.denial = NULL;
    return same;
}

static int note_truth(void *truth, int count, char **values, char **columns) {
    (void)count, (void)columns;
    *(bool *)truth = values && values[0] && *values[0] == '1';
    return 0;
}

static bool find_deferral(const sl_handle *own, bool *defers) {
    return !own->access.may_defer_keys || sqlite3_exec(own->db, "PRAGMA defer_foreign_keys",
                                                       note_truth, defers, NULL) == SQLITE_OK;
}

static bool has_same_procedures(sl_session *session) {
    uint64_t version = 0;
    return session->record.catalog_version == 0 ||
           (sl_check_status(session, sl_catalog_version(session->store, &version)) &&
            version == session->record.catalog_version);
}

/* A transaction that has only read goes back to its snapshot, if its client can go on with it. Any
 * other is lost. Either way the error tells of the head, so it waits until that is anchored. */
static void give_up(sl_session *session, int code, standing before, bool may_go_back) {
    (void)roll_back(session, before.cursor);
    sl_database_settle(&session->own.access);
    const bool is_back = may_go_back && (session->native || session->record.has_savepoint) &&
                         !session->error.by_host && run_record(session, before);
    if (!is_back) {
        sl_abort_portals(session);
        (void)roll_back(session, before.cursor);
    }
    session->transaction.is_lost = !is_back;
    if (session->cancelled || code == SQLITE_BUSY)
        code = session->cancelled ? SQLITE_INTERRUPT : SQLITE_BUSY;
    else
        code = SQLITE_BUSY_SNAPSHOT;
    if (sl_marked() || !session->error.by_host)
        (void)sl_refuse_as(session, code, NULL,
                           may_go_back || code != SQLITE_BUSY_SNAPSHOT ? sqlite3_errstr(code)
                                                                       : SL_CONFLICT_MESSAGE);
}

sl_turn_outcome sl_take_turn(sl_session *session, sqlite3_stmt *running) {
    sl_record *record = &session->record;
    sl_handle *own = &session->own;
    const bool drafted = own->hint.course == SL_COURSE_DRAFT;
    sl_portal *cursor = sl_record_cursor(session);
    standing before = {.cursor = cursor                               ? cursor->compiled
                                 : running == record->latest_compiled ? running
                                                                      : NULL};
    sl_record_close_entry(session);
    own->hint.course = record->spoilt ? SL_COURSE_DIRECT : SL_COURSE_REPLAY;
    const int code = sqlite3_file_control(own->db, "main", SL_FCNTL_TAKE_TURN, NULL);
    const bool replays = code == SQLITE_BUSY_SNAPSHOT && own->hint.must_replay && !record->spoilt;
    own->hint.course = SL_COURSE_DIRECT;
    own->hint.must_replay = own->hint.shut_out = false;

    const bool same = has_same_procedures(session);
    bool done = same && code == SQLITE_OK;
    if (!done) {
        sqlite3_reset(running);
        sqlite3_reset(before.cursor);
        const sl_counts told = sl_ambient_counts(&session->ambient);
        const bool ready = replays && find_deferral(own, &before.defers_keys);
        done = ready && same && run_record(session, before);
        if (!done)
            give_up(session, code, before, ready && same && !drafted);
        if (session->transaction.is_lost)
            sl_ambient_set_counts(&session->ambient, told);
    }
    if (cursor && session->transaction.is_lost)
        cursor->aborted = true;
    if (!done || !running) /* else the statement that is taken again has yet to set it */
        sl_ambient_release(&session->ambient);
    (void)sqlite3_file_control(own->db, "main", SL_FCNTL_END_REPLAY, NULL);
    sl_record_drop(session);
    return !done ? SL_TURN_REFUSED : replays ? SL_TURN_REPLAYED : SL_TURN_TAKEN;
}
