/* `user_version` counts the steps that have run. */
#include "server/engine/schema.h"

#include "server/engine/database.h"

#include <stdio.h>

static int count_applied(sqlite3 *db, int *applied) {
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &query, NULL) == SQLITE_OK &&
        sqlite3_step(query) == SQLITE_ROW)
        *applied = sqlite3_column_int(query, 0);
    return query ? sqlite3_finalize(query) : sqlite3_extended_errcode(db);
}

static sl_status run_steps(sqlite3 *db, sl_reader steps, bool keep) {
    int applied = 0;
    int count = 0;
    int code = sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    if (code == SQLITE_OK)
        code = count_applied(db, &applied);
    for (; steps.left > 0 && code == SQLITE_OK; count++) {
        const char *sql = sl_get_string(&steps);
        if (count >= applied)
            code = sqlite3_exec(db, sql, NULL, NULL, NULL);
    }
    if (code == SQLITE_OK && count > applied && keep) {
        char sql[64];
        (void)snprintf(sql, sizeof sql, "PRAGMA user_version = %d; COMMIT", count);
        code = sqlite3_exec(db, sql, NULL, NULL, NULL);
    }
    if (sl_named_error(code) != SL_OK)
        return sl_named_error(code);
    if (code != SQLITE_OK) /* SQLite's own message could quote data */
        return sl_fail(SL_INVALID, "step %d of the charter's schema failed (%s)", count,
                       sqlite3_errstr(code));
    if (count < applied)
        return sl_fail(SL_INVALID,
                       "the database has had %d steps of schema, but the charter has %d", applied,
                       count);
    return SL_OK;
}

static sl_status run(const sl_charter *charter, bool keep) {
    if (!charter->multi_party)
        return SL_OK;
    sqlite3 *db = NULL;
    SL_TRY(sl_database_connect(NULL, NULL, &db));
    const sl_status status = run_steps(db, charter->schema, keep);
    sqlite3_close(db);
    return status;
}

sl_status sl_schema_apply(const sl_charter *charter) {
    return run(charter, true);
}

sl_status sl_schema_rehearse(const sl_charter *charter) {
    const sl_status status = run(charter, false);
    if (status == SL_INVALID)
        return sl_fail(status, "%s; nothing has changed, so correct the charter", sl_cause());
    return status;
}
