#include "server/engine/series.h"

#include "common/memory.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    VALUE,
    START,
    STOP,
    STEP,
    COLUMNS
};

typedef struct {
    sqlite3_vtab_cursor base;
    sqlite3_int64 columns[COLUMNS];
    bool ended;
} cursor;

static int series_connect(sqlite3 *db, void *context, int count, const char *const *arguments,
                          sqlite3_vtab **table, char **error) {
    (void)context, (void)count, (void)arguments, (void)error;
    const int code =
        sqlite3_declare_vtab(db, "CREATE TABLE x(value, start HIDDEN, stop HIDDEN, step HIDDEN)");
    if (code != SQLITE_OK)
        return code;
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    *table = calloc(1, sizeof **table);
    return *table ? SQLITE_OK : SQLITE_NOMEM;
}

static int series_disconnect(sqlite3_vtab *table) {
    sl_free(table);
    return SQLITE_OK;
}

/* The plan's number has a bit for each argument that is given. */
static int series_plan(sqlite3_vtab *table, sqlite3_index_info *plan) {
    int given = 0;
    int mentioned = 0;
    for (int column = START, next_argument = 1; column < COLUMNS; column++) {
        for (int i = 0; i < plan->nConstraint && !(given >> column & 1); i++) {
            const struct sqlite3_index_constraint *term = &plan->aConstraint[i];
            if (term->iColumn != column || term->op != SQLITE_INDEX_CONSTRAINT_EQ)
                continue;
            mentioned |= 1 << column;
            if (term->usable) {
                given |= 1 << column;
                plan->aConstraintUsage[i].argvIndex = next_argument++;
                plan->aConstraintUsage[i].omit = 1;
            }
        }
    }
    if (!(mentioned >> START & 1)) {
        sqlite3_free(table->zErrMsg);
        table->zErrMsg =
            sqlite3_mprintf("first argument to \"generate_series()\" missing or unusable");
        return SQLITE_ERROR;
    }
    plan->idxNum = given;
    plan->estimatedCost = 2;
    plan->estimatedRows = given >> STOP & 1 ? 1000 : INT32_MAX;
    return given == mentioned ? SQLITE_OK : SQLITE_CONSTRAINT;
}

static int series_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    cursor *series = calloc(1, sizeof *series);
    *out = (sqlite3_vtab_cursor *)series;
    return series ? SQLITE_OK : SQLITE_NOMEM;
}

static int series_close(sqlite3_vtab_cursor *base) {
    sl_free(base);
    return SQLITE_OK;
}

static int series_start(sqlite3_vtab_cursor *base, int given, const char *unused, int count,
                        sqlite3_value **arguments) {
    (void)unused, (void)count;
    cursor *series = (cursor *)base;
    *series = (cursor){.base = *base, .columns = {[STOP] = UINT32_MAX}};
    for (int column = START; column < COLUMNS; column++) {
        if (given >> column & 1) {
            series->ended |= sqlite3_value_type(*arguments) == SQLITE_NULL;
            series->columns[column] = sqlite3_value_int64(*arguments++);
        }
    }
    series->columns[STEP] += series->columns[STEP] == 0;
    series->columns[VALUE] = series->columns[START];
    return SQLITE_OK;
}

static int series_next(sqlite3_vtab_cursor *base) {
    sqlite3_int64 *columns = ((cursor *)base)->columns;
    ((cursor *)base)->ended =
        __builtin_add_overflow(columns[VALUE], columns[STEP], &columns[VALUE]);
    return SQLITE_OK;
}

static int series_ended(sqlite3_vtab_cursor *base) {
    const cursor *series = (cursor *)base;
    const sqlite3_int64 *columns = series->columns;
    return series->ended ||
           (columns[STEP] > 0 ? columns[VALUE] > columns[STOP] : columns[VALUE] < columns[STOP]);
}

static int series_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column) {
    sqlite3_result_int64(result, ((cursor *)base)->columns[column]);
    return SQLITE_OK;
}

static int series_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid = ((cursor *)base)->columns[VALUE];
    return SQLITE_OK;
}

int sl_series_register(sqlite3 *db) {
    static const sqlite3_module module = {
        .xConnect = series_connect,
        .xBestIndex = series_plan,
        .xDisconnect = series_disconnect,
        .xOpen = series_open,
        .xClose = series_close,
        .xFilter = series_start,
        .xNext = series_next,
        .xEof = series_ended,
        .xColumn = series_column,
        .xRowid = series_rowid,
    };
    return sqlite3_create_module(db, "generate_series", &module, NULL);
}
