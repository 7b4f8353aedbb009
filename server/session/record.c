/* Keeps the record, and decides at each step whether the transaction must take the turn. */
#include "server/session/internal.h"

#include <string.h>

#define REPEATABLE_VERBS \
    "select values with insert replace update delete savepoint release rollback"

void sl_recorder_start(sl_session *session) {
    sl_recorder *recorder = &session->recorder;
    sl_random(recorder->key, sizeof recorder->key);
    recorder->answers.cipher.key = recorder->key;
    recorder->answers.has_counts = session->native;
    recorder->answers.value_bytes = sl_session_limit(session, SL_LIMIT_VALUE_SIZE);
}

static int note_truth(void *truth, int count, char **values, char **columns) {
    (void)count, (void)columns;
    *(bool *)truth = values && values[0] && *values[0] == '1';
    return 0;
}

void sl_record_begin(sl_session *session) {
    if (!sl_user_writes_any(&session->user) || sl_instance_charter(session->instance)->oblivious)
        return;
    session->record = (sl_record){.on = true,
                                  .entries = sl_meter_writer(),
                                  .counts = sl_ambient_counts(&session->own.ambient)};
    /* An earlier cursor would keep its snapshot through the rollback that a replay begins with. */
    sqlite3 *db = session->own.db;
    session->record.spoilt =
        sl_has_unfinished_portal(session) || sqlite3_txn_state(db, NULL) != SQLITE_TXN_NONE;
    if (session->own.access.may_defer_keys)
        session->record.spoilt |= sqlite3_exec(db, "PRAGMA defer_foreign_keys", note_truth,
                                               &session->record.defers_keys, NULL) != SQLITE_OK;
}

static void note_change(void *context, int action, const char *database, const char *table,
                        sqlite3_int64 rowid) {
    (void)database, (void)table, (void)rowid;
    ((sl_record *)context)->inserted |= action == SQLITE_INSERT;
}

void sl_record_draft(sl_session *session) {
    if (!session->record.on)
        return;
    session->own.hint.course = SL_COURSE_DRAFT;
    (void)sqlite3_update_hook(session->own.db, note_change, &session->record);
}

void sl_record_drop(sl_session *session) {
    if (!session->record.on)
        return;
    (void)sqlite3_update_hook(session->own.db, NULL, NULL);
    (void)sqlite3_file_control(session->own.db, "main", SL_FCNTL_END_REPLAY, NULL);
    session->own.hint.course = SL_COURSE_DIRECT;
    session->own.hint.must_replay = false;
    sl_writer_free(&session->record.entries);
    sl_wipe(&session->record, sizeof session->record);
}

static bool has_drafted(const sl_session *session) {
    return session->own.hint.course == SL_COURSE_DRAFT && sl_has_written(session);
}

bool sl_record_end(sl_session *session) {
    if (has_drafted(session))
        return sl_take_turn(session, NULL) != SL_TURN_REFUSED;
    sl_record_drop(session);
    return true;
}

void sl_record_close_entry(sl_session *session) {
    sl_record *record = &session->record;
    if (record->latest.occasion.number == 0)
        return;
    sl_answers_finish(&session->recorder.answers, record->latest.digest);
    memcpy(record->entries.data + record->latest_offset, &record->latest, sizeof record->latest);
    record->latest.occasion.number = 0;
}

sl_portal *sl_record_cursor(const sl_session *session) {
    sqlite3_stmt *latest = session->record.latest_compiled;
    sl_portal *portal = latest ? sl_names_first(&session->portals) : NULL;
    while (portal && portal->compiled != latest)
        portal = sl_names_next(&portal->named);
    return portal && sqlite3_stmt_busy(latest) ? portal : NULL;
}

static bool is_repeatable(const sl_session *session, sqlite3_stmt *compiled,
                          const sl_reader *parameters) {
    const sl_record *record = &session->record;
    const sl_access *access = &session->own.access;
    const char *sql = sqlite3_sql(compiled);
    const size_t size = record->entries.size + strlen(sql) + (parameters ? parameters->left : 0);
    const bool is_first = record->entries.size == 0;
    if (size > SL_RECORD_MAX_BYTES || sl_meter_is_tight())
        return false;
    if (access->never_replays || sl_record_cursor(session) || sl_calls_any(sql, access->functions))
        return false;
    if (record->has_new_rows && sqlite3_column_count(compiled) > 0 &&
        sl_calls_any(sql, "last_insert_rowid"))
        return false;
    return (parameters || sqlite3_bind_parameter_count(compiled) == 0) &&
           (is_first || sl_token_is(sl_token_first(sql), REPEATABLE_VERBS));
}

/* A failure leaves a mark. */
static void open_entry(sl_session *session, sqlite3_stmt *compiled, sl_reader parameters) {
    sl_record *record = &session->record;
    sl_record_close_entry(session);
    const size_t offset = record->entries.size;
    (void)sl_put_space(&record->entries, sizeof record->latest);
    sl_put_string(&record->entries, sqlite3_sql(compiled));
    sl_put_bytes(&record->entries, parameters.at, parameters.left);
    record->spoilt = record->entries.failed || sl_marked();
    if (record->spoilt)
        return;
    record->latest = (sl_recorded){.occasion.number = ++session->recorder.occasions,
                                   .parameter_bytes = parameters.left,
                                   .of_procedure = session->own.procedure != NULL};
    record->latest_offset = offset;
    record->latest_compiled = NULL;
    record->has_savepoint |= session->transaction.kind == SL_COMMAND_SAVEPOINT;
    if (session->own.procedure && !record->catalog_version)
        record->catalog_version = session->catalog_version;
    session->own.ambient.draws = 0;
    sl_answers_begin(&session->recorder.answers, record->latest.occasion.number);
}

static unsigned work_of(sqlite3_stmt *compiled) {
    return (unsigned)sqlite3_stmt_status(compiled, SQLITE_STMTSTATUS_VM_STEP, 0);
}

/* A step that is not recorded must not be drafted either, but what came before can be replayed. */
static int step(sl_session *session, sqlite3_stmt *compiled, bool recorded) {
    sl_record *record = &session->record;
    sl_vfs_hint *hint = &session->own.hint;
    const bool drafts = recorded && hint->course == SL_COURSE_DRAFT;
    const unsigned work = work_of(compiled);
    hint->course = drafts           ? SL_COURSE_DRAFT_STEP
                   : record->spoilt ? SL_COURSE_DIRECT
                                    : SL_COURSE_REPLAY;
    record->inserted = false;
    sl_ambient_enter(&session->own.ambient, recorded ? &record->latest.occasion : NULL);
    const int code = sl_step_once(&session->own, compiled);
    sl_ambient_enter(&session->own.ambient, NULL);
    hint->course = drafts ? SL_COURSE_DRAFT : SL_COURSE_DIRECT;
    record->work += work_of(compiled) - work;
    record->has_new_rows |= record->inserted;
    record->spoilt |= sl_marked() || session->cancelled;
    return code;
}

static bool tells_new_rowid(const sl_session *session, sqlite3_stmt *compiled) {
    return session->record.inserted && session->transaction.kind != SL_COMMAND_CHANGE &&
           !sqlite3_stmt_readonly(compiled) &&
           (session->native || sqlite3_column_count(compiled) > 0) && has_drafted(session);
}

/* Nobody has seen the step's answer yet, so after a replay it can simply be taken again. */
static int step_with_turn(sl_session *session, sqlite3_stmt *compiled, int code) {
    const sl_turn_outcome outcome = sl_take_turn(session, compiled);
    if (outcome == SL_TURN_REFUSED)
        return SL_STEP_REFUSED;
    return outcome == SL_TURN_REPLAYED ? sl_step_once(&session->own, compiled) : code;
}

static void note_answer(sl_session *session, sqlite3_stmt *compiled, int code) {
    sl_record *record = &session->record;
    record->latest.steps++;
    record->latest_compiled = code == SQLITE_ROW ? compiled : NULL;
    sl_answers_add(&session->recorder.answers, &session->own.ambient, compiled, code);
}

int sl_step_recorded(sl_session *session, sqlite3_stmt *compiled, const sl_reader *parameters) {
    sl_record *record = &session->record;
    sl_handle *own = &session->own;
    const bool starts = !sqlite3_stmt_busy(compiled);
    if (starts && compiled == record->latest_compiled)
        record->latest_compiled = NULL; /* it was reset, or another has its address */
    const bool recorded = !record->spoilt && (starts ? is_repeatable(session, compiled, parameters)
                                                     : compiled == record->latest_compiled);
    if (recorded && starts)
        open_entry(session, compiled, parameters ? *parameters : (sl_reader){0});
    if (!sl_check_status(session, SL_OK))
        return SL_STEP_REFUSED;
    if (!recorded && has_drafted(session))
        return sl_record_end(session) ? sl_step_once(own, compiled) : SL_STEP_REFUSED;

    const int code = step(session, compiled, recorded);
    const bool is_long = record->work > SL_RECORD_MAX_WORK;
    if (own->hint.must_replay || tells_new_rowid(session, compiled) ||
        (is_long && has_drafted(session)))
        return step_with_turn(session, compiled, code);
    if (recorded && !own->access.outdated) /* or else it was stopped before it started */
        note_answer(session, compiled, code);
    const bool goes_on = recorded && !is_long;
    if (!starts && goes_on)
        return code;
    if (sl_has_written(session) ? own->hint.course != SL_COURSE_DRAFT : !goes_on)
        sl_record_drop(session);
    return code;
}
