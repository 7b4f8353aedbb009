#include "tests/sessions/plain.h"

#include "tests/simulator/chance.h"

#include <stdio.h>

static void refuse(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    sqlite3_result_error(context, (const char *)sqlite3_value_text(arguments[0]), -1);
}

static void execute(sqlite3 *db, const char *sql) {
    SIM_REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK,
                "plain SQLite cannot run %s: %s", sql, sqlite3_errmsg(db));
}

sqlite3 *sim_plain_copy(sqlite3 *original) {
    sqlite3 *db = NULL;
    SIM_REQUIRE(sqlite3_open(":memory:", &db) == SQLITE_OK &&
                    sqlite3_create_function(db, "refuse", 1, SQLITE_UTF8, NULL, refuse, NULL,
                                            NULL) == SQLITE_OK,
                "plain SQLite does not open");
    execute(db, "PRAGMA temp_store = MEMORY");
    if (original) {
        sqlite3_backup *backup = sqlite3_backup_init(db, "main", original, "main");
        SIM_REQUIRE(backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE &&
                        sqlite3_backup_finish(backup) == SQLITE_OK,
                    "plain SQLite cannot copy a state");
    }
    return db;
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
    const bool enclosed = statement->plain || !keep;
    if (enclosed)
        execute(db, "SAVEPOINT plain");
    const sim_reply reply = run_script(db, (const char *)sql.data, exchange->reply.rows);
    if (enclosed)
        execute(db, keep && reply.outcome == SIM_DONE ? "RELEASE plain"
                                                      : "ROLLBACK TO plain; RELEASE plain");
    sl_writer_free(&sql);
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
