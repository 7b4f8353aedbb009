/* The life of a statement after it is prepared, wherever it runs. */
#include "client/shell/statement.h"

#include "client/shell/local.h"
#include "client/shell/remote.h"
#include "client/shell/report.h"

#include <stdlib.h>

/* Newest first. The shell has a handful at most. */
static sh_statement *statements;

sh_statement *sh_statement_of(sqlite3_stmt *handle) {
    sh_statement *statement = handle ? statements : NULL;
    while (statement && statement->handle != handle)
        statement = statement->next;
    return statement;
}

sh_statement *sh_remote_statement_of(sqlite3_stmt *handle) {
    sh_statement *statement = sh_statement_of(handle);
    return statement && statement->remote ? statement : NULL;
}

sh_statement *sh_statement_new(sh_database *database, const char *sql) {
    sh_statement *statement = malloc(sizeof *statement);
    char *copy = sqlite3_mprintf("%s", sql);
    if (!statement || !copy) {
        free(statement);
        sqlite3_free(copy);
        return NULL;
    }
    *statement = (sh_statement){.next = statements, .database = database, .sql = copy};
    statements = statement;
    return statement;
}

void sh_statement_free(sh_statement *statement) {
    sh_statement **link = &statements;
    while (*link != statement)
        link = &(*link)->next;
    *link = statement->next;
    sh_remote_release(statement);
    REAL(finalize)(statement->handle);
    sh_error_clear(&statement->error);
    sqlite3_free(statement->sql);
    free(statement);
}

/* The server's guard covers the statements that it sees. It knows nothing of the rest of a line,
 * nor that a parameter has kept its old value. */
void sh_statement_guard_script(const sh_statement *statement, const sh_error *error) {
    const bool is_inside =
        PQtransactionStatus(statement->database->wire.connection) != PQTRANS_IDLE;
    if (sh_error_is_hosts(error) && (statement->sets_parameter || statement->rest_may_begin ||
                                     (statement->has_rest && is_inside)))
        sh_report_cut_short();
}

static void set_running(sh_statement *statement, bool running) {
    statement->database->running += running - statement->running;
    statement->running = running;
}

static bool next_row(sh_statement *statement, bool first) {
    return statement->remote ? sh_remote_step(statement, first) : sh_local_step(statement);
}

int sqlite3_step(sqlite3_stmt *pStmt) {
    sh_statement *statement = sh_statement_of(pStmt);
    if (!statement)
        return REAL(step)(pStmt);
    sh_database *database = statement->database;
    const bool first = !statement->running;
    if (first && sh_check_interrupt(database, &statement->error) != SQLITE_OK)
        return sh_error_copy(&database->error, &statement->error);

    set_running(statement, true);
    bool row = next_row(statement, first);
    for (; row && statement->sets_parameter; row = next_row(statement, false))
        sh_local_store_parameter(statement);
    set_running(statement, row);
    if (statement->remote && statement->error.code)
        sh_local_clarify(database, &statement->error);
    sh_statement_guard_script(statement, &statement->error);
    if (statement->error.code)
        return sh_error_copy(&database->error, &statement->error);
    return sh_error_set(&database->error, row ? SQLITE_ROW : SQLITE_DONE);
}

int sqlite3_reset(sqlite3_stmt *pStmt) {
    sh_statement *statement = sh_statement_of(pStmt);
    if (!statement)
        return REAL(reset)(pStmt);
    if (!statement->remote)
        REAL(reset)(pStmt);
    else if (statement->running)
        sh_remote_stop(statement);
    set_running(statement, false);
    const int code = sh_error_copy(&statement->database->error, &statement->error);
    sh_error_clear(&statement->error);
    return code;
}

int sqlite3_finalize(sqlite3_stmt *pStmt) {
    sh_statement *statement = sh_statement_of(pStmt);
    if (!statement)
        return REAL(finalize)(pStmt);
    const int code = sqlite3_reset(pStmt);
    sh_statement_free(statement);
    return code;
}

sqlite3 *sqlite3_db_handle(sqlite3_stmt *pStmt) {
    const sh_statement *statement = sh_statement_of(pStmt);
    return statement ? statement->database->handle : REAL(db_handle)(pStmt);
}

const char *sqlite3_sql(sqlite3_stmt *pStmt) {
    const sh_statement *statement = sh_remote_statement_of(pStmt);
    return statement ? statement->sql : REAL(sql)(pStmt);
}

int sqlite3_stmt_readonly(sqlite3_stmt *pStmt) {
    const sh_statement *statement = sh_remote_statement_of(pStmt);
    return statement ? statement->description.readonly : REAL(stmt_readonly)(pStmt);
}

int sqlite3_stmt_isexplain(sqlite3_stmt *pStmt) {
    const sh_statement *statement = sh_remote_statement_of(pStmt);
    return statement ? statement->description.explain : REAL(stmt_isexplain)(pStmt);
}

int sqlite3_stmt_explain(sqlite3_stmt *pStmt, int mode) {
    sh_statement *statement = sh_remote_statement_of(pStmt);
    return statement ? sh_remote_explain(statement, mode) : REAL(stmt_explain)(pStmt, mode);
}
