/* The server's own SQL about tables and columns, and its own virtual tables. */
#pragma once

#include "common/bytes.h"
#include "common/status.h"

#include <sqlite3.h>

/* For the result of a call on `db`. A mark is a failure too. */
SL_RESULT sl_sql_result(sqlite3 *db, int code);

/* `values` last for the call, and are NULL where the row has NULL. */
typedef sl_status (*sl_row_visitor)(void *context, char **values);

/* Runs the statements that sqlite3_mprintf makes of the format. `visit` may be NULL. */
SL_RESULT sl_sql_each(sqlite3 *db, sl_row_visitor visit, void *context, const char *format, ...);
#define sl_sql_run(db, ...) sl_sql_each(db, NULL, NULL, __VA_ARGS__)

/* A visitor that keeps the first value in an int64_t. */
SL_RESULT sl_keep_number(void *number, char **values);

/* The text, for sqlite3_free. It frees `builder`. */
SL_RESULT sl_sql_finish(sqlite3_str *builder, char **text);

/* The start of each such virtual table. */
typedef struct {
    sqlite3_vtab base;
    void *context; /* of its module */
} sl_own_table;

/* Defines `module` from the file's functions of these names. Only `close_table` and `give_rowid`
 * are arguments, since not all have their own. If xCreate and xConnect were one function, the table
 * would also exist in `main`. */
#define SL_OWN_MODULE(close_table, give_rowid)                                                   \
    static int create_table(sqlite3 *db, void *context, int count, const char *const *arguments, \
                            sqlite3_vtab **out, char **error) {                                  \
        return connect_table(db, context, count, arguments, out, error);                         \
    }                                                                                            \
    static const sqlite3_module module = {                                                       \
        .xCreate = create_table,                                                                 \
        .xConnect = connect_table,                                                               \
        .xBestIndex = plan_use,                                                                  \
        .xDisconnect = (close_table),                                                            \
        .xDestroy = (close_table),                                                               \
        .xOpen = open_cursor,                                                                    \
        .xClose = close_cursor,                                                                  \
        .xFilter = start,                                                                        \
        .xNext = advance,                                                                        \
        .xEof = has_ended,                                                                       \
        .xColumn = give_column,                                                                  \
        .xRowid = (give_rowid),                                                                  \
    }

/* For xCreate and xConnect. It refuses unless the table is the temporary one of that name, which
 * nothing in the schema can reach. `size` is that of a struct that starts with an sl_own_table. */
int sl_own_table_open(sqlite3 *db, void *context, const char *const *arguments, const char *name,
                      const char *declaration, size_t size, sqlite3_vtab **out);
int sl_own_table_close(sqlite3_vtab *table);

/* For xBestIndex: passes the values of the hidden columns from `first` on to xFilter, in order. */
int sl_own_table_take_arguments(sqlite3_index_info *plan, int first);

/* For xFilter and the like. A failure leaves a mark, so that no half of a statement is committed.
 */
int sl_own_table_result(sl_status status);
