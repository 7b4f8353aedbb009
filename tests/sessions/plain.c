#include "tests/sessions/plain.h"

#include "tests/simulator/chance.h"

#include <stdio.h>
#include <stdlib.h>

/* Of the one transaction that is running. No task switches inside plain SQLite. */
static const char *told_value;
static sqlite3_int64 earlier_changes;

static void refuse(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    sqlite3_result_error(context, (const char *)sqlite3_value_text(arguments[0]), -1);
}

static void told(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    sqlite3_result_text(context, told_value, -1, SQLITE_TRANSIENT);
}

static void total_changes(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    sqlite3 *db = sqlite3_context_db_handle(context);
    sqlite3_result_int64(context, earlier_changes + sqlite3_total_changes64(db));
}

static bool define(sqlite3 *db, const char *name, int count,
                   void (*body)(sqlite3_context *, int, sqlite3_value **)) {
    return sqlite3_create_function(db, name, count, SQLITE_UTF8, NULL, body, NULL, NULL) ==
           SQLITE_OK;
}

static void execute(sqlite3 *db, const char *sql) {
    SIM_REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK,
                "plain SQLite cannot run %s: %s", sql, sqlite3_errmsg(db));
}

sqlite3 *sim_plain_copy(sqlite3 *original) {
    sqlite3 *db = NULL;
    SIM_REQUIRE(sqlite3_open(":memory:", &db) == SQLITE_OK && define(db, "refuse", 1, refuse) &&
                    define(db, "told", 0, told) && define(db, "total_changes", 0, total_changes),
                "plain SQLite does not open");
    execute(db, "PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON");
    if (original) {
        sqlite3_backup *backup = sqlite3_backup_init(db, "main", original, "main");
        SIM_REQUIRE(backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE &&
                        sqlite3_backup_finish(backup) == SQLITE_OK,
                    "plain SQLite cannot copy a state");
    }
    return db;
}

/* SQLite has no call that sets changes(), so a statement changes that many rows. */
static void set_counts(sqlite3 *db, const char *counts) {
    char *rest = NULL;
    char *sql = sqlite3_mprintf(
        "CREATE TEMP TABLE counted(i); INSERT INTO counted WITH RECURSIVE n(i) AS (SELECT 0 "
        "UNION ALL SELECT i + 1 FROM n WHERE i < %lld) SELECT i FROM n WHERE i > 0",
        strtoll(counts, &rest, 10));
    execute(db, sql);
    sqlite3_free(sql);
    earlier_changes = strtoll(rest, &rest, 10) - sqlite3_total_changes64(db);
    sqlite3_set_last_insert_rowid(db, strtoll(rest, NULL, 10));
}

void sim_plain_surround(sqlite3 *db, const sim_surroundings *surroundings) {
    for (const sim_statement *each = sim_new_scratch; surroundings->has_scratch && each->sql;
         each++)
        execute(db, each->sql);
    if (*surroundings->counts)
        set_counts(db, surroundings->counts);
    if (surroundings->defers_keys)
        execute(db, SIM_DEFER_KEYS);
}

static void add_row(sim_reply *reply, sqlite3_stmt *compiled) {
    const int columns = sqlite3_column_count(compiled);
    for (int i = 0; i < columns; i++) {
        const unsigned char *text = sqlite3_column_text(compiled, i);
        sim_reply_add_value(reply, text, (size_t)sqlite3_column_bytes(compiled, i),
                            i + 1 == columns);
    }
}

/* The reply is that of the script's last statement, or of the first to fail. */
static sim_reply run_script(sqlite3 *db, const char *sql, uint64_t digested_rows) {
    sim_reply reply = {.outcome = SIM_DONE};
    while (*sql && reply.outcome == SIM_DONE) {
        reply = (sim_reply){.outcome = SIM_DONE};
        sqlite3_stmt *compiled = NULL;
        int code = sqlite3_prepare_v2(db, sql, -1, &compiled, &sql);
        while (compiled && (code = sqlite3_step(compiled)) == SQLITE_ROW)
            if (reply.rows++ < digested_rows)
                add_row(&reply, compiled);
        if (code != SQLITE_DONE) {
            reply.outcome = SIM_REFUSED;
            (void)snprintf(reply.message, sizeof reply.message, "%s", sqlite3_errmsg(db));
        }
        reply.count = sqlite3_stmt_readonly(compiled) ? (int64_t)reply.rows : sqlite3_changes(db);
        sqlite3_finalize(compiled);
    }
    return reply;
}

static sim_reply run(sqlite3 *db, const sim_exchange *exchange, bool keep) {
    const sim_statement *statement = exchange->statement;
    sl_writer sql = {0};
    sim_put_filled(&sql, statement->plain ? statement->plain : statement->sql, exchange->key,
                   exchange->amount);
    sl_put_u8(&sql, 0);
    told_value = exchange->reply.value;
    const bool enclosed = sim_may_write(statement) && (statement->plain || !keep);
    if (enclosed)
        execute(db, "SAVEPOINT plain");
    sim_reply reply = run_script(db, (const char *)sql.data, exchange->reply.rows);
    if (enclosed)
        execute(db, keep && reply.outcome == SIM_DONE ? "RELEASE plain"
                                                      : "ROLLBACK TO plain; RELEASE plain");
    sl_writer_free(&sql);
    (void)snprintf(reply.counts, sizeof reply.counts, "%lld %lld %lld", sqlite3_changes64(db),
                   earlier_changes + sqlite3_total_changes64(db), sqlite3_last_insert_rowid(db));
    return reply;
}

sim_reply sim_plain_run(sqlite3 *db, const sim_exchange *exchange) {
    return run(db, exchange, true);
}

sim_reply sim_plain_try(sqlite3 *db, const sim_exchange *exchange) {
    return run(db, exchange, false);
}

bool sim_plain_equal(sqlite3 *a, sqlite3 *b) {
    for (const sim_statement *query = sim_contents; query->sql; query++)
        if (run_script(a, query->sql, UINT64_MAX).digest !=
            run_script(b, query->sql, UINT64_MAX).digest)
            return false;
    return true;
}
