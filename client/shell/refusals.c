#include "client/shell/refusals.h"

#include "client/shell/launch.h"
#include "client/shell/query.h"
#include "client/shell/report.h"
#include "client/shell/statement.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define REMOTELY " cannot work on a remote database"

/* Whether the shell's own command made the call, rather than a function inside a statement. */
static bool is_command(sqlite3 *db) {
    const sh_database *database = sh_database_of(db);
    return database && database->running == 0;
}

static int refuse(const char *message) {
    sh_report_refusal(message);
    return SQLITE_ERROR;
}

int sqlite3_set_authorizer(sqlite3 *db, sh_authorizer *xAuth, void *pUserData) {
    sh_database *database = sh_database_of(db);
    if (!database)
        return REAL(set_authorizer)(db, xAuth, pUserData);
    if (!xAuth)
        return SQLITE_OK;
    if (!sh_safe_mode() ||
        (database->safe_mode_authorizer && database->safe_mode_authorizer != xAuth))
        return refuse(".auth" REMOTELY);
    database->safe_mode_authorizer = xAuth;
    database->safe_mode_context = pUserData;
    return SQLITE_OK;
}

int sqlite3_trace_v2(sqlite3 *db, unsigned uMask,
                     int (*xCallback)(unsigned, void *, void *, void *), void *pCtx) {
    if (is_command(db) && uMask && xCallback)
        return refuse(".trace" REMOTELY);
    return REAL(trace_v2)(db, uMask, xCallback, pCtx);
}

void sqlite3_progress_handler(sqlite3 *db, int steps, int (*callback)(void *), void *context) {
    if (is_command(db) && steps > 0 && callback)
        refuse(".progress" REMOTELY);
    else
        REAL(progress_handler)(db, steps, callback, context);
}

int sqlite3_limit(sqlite3 *db, int id, int newVal) {
    if (!is_command(db))
        return REAL(limit)(db, id, newVal);
    refuse(".limit" REMOTELY);
    return -1;
}

int sqlite3_file_control(sqlite3 *db, const char *zDbName, int op, void *argument) {
    if (is_command(db))
        return refuse(".filectrl, .recover, .vfsinfo, .vfslist and .vfsname" REMOTELY);
    return REAL(file_control)(db, zDbName, op, argument);
}

int sqlite3_stmt_status(sqlite3_stmt *pStmt, int op, int resetFlg) {
    if (!sh_remote_statement_of(pStmt))
        return REAL(stmt_status)(pStmt, op, resetFlg);
    refuse(".stats" REMOTELY "; its figures are the shell's own");
    return 0;
}

int sqlite3_db_status(sqlite3 *db, int op, int *pCur, int *pHiwtr, int resetFlg) {
    if (sh_database_of(db))
        refuse(".stats" REMOTELY "; its figures are the shell's own");
    return REAL(db_status)(db, op, pCur, pHiwtr, resetFlg);
}

int sqlite3_load_extension(sqlite3 *db, const char *zFile, const char *zProc, char **pzErrMsg) {
    if (!sh_database_of(db))
        return REAL(load_extension)(db, zFile, zProc, pzErrMsg);
    if (pzErrMsg)
        *pzErrMsg = sqlite3_mprintf(".load" REMOTELY);
    return SQLITE_ERROR;
}

int sqlite3session_create(sqlite3 *db, const char *zDb, sqlite3_session **ppSession) {
    if (sh_database_of(db))
        return refuse(".session" REMOTELY);
    return REAL_SYMBOL(sqlite3session_create)(db, zDb, ppSession);
}

/* Were .imposter told that it had worked, it would create a real table on the server. */
int sqlite3_test_control(int op, ...) {
    if (op == SQLITE_TESTCTRL_TRACEFLAGS) /* set around every statement, for debugging builds */
        return SQLITE_OK;
    return refuse(".testctrl and .imposter" REMOTELY);
}

/* This is how `.open --new` empties a database. */
SQLITE_API int unlink(const char *name) {
    if (!sh_remote_name() || strcmp(name, sh_remote_name()) != 0)
        return unlinkat(AT_FDCWD, name, 0);
    refuse(".open --new" REMOTELY "; it is open as it was");
    errno = EPERM;
    return -1;
}

/* The server's counterpart is the pragma. */
int sqlite3_busy_timeout(sqlite3 *db, int ms) {
    if (!is_command(db))
        return REAL(busy_timeout)(db, ms);
    sh_error error = {0};
    sh_query_run(&error, db, "PRAGMA busy_timeout = %d", ms);
    const int code = error.code ? refuse(sh_error_message(&error)) : SQLITE_OK;
    sh_error_clear(&error);
    return code;
}

void sh_refuse_trigger_plans(sh_database *database, const sh_description *statement) {
    int wanted = 0;
    REAL(db_config)(database->handle, SQLITE_DBCONFIG_TRIGGER_EQP, -1, &wanted);
    if (!wanted || statement->explain != 2 || statement->readonly)
        return;
    sh_error error = {0};
    if (sh_query_run(&error, database->handle,
                     "SELECT 1 FROM (SELECT type FROM sqlite_schema UNION ALL "
                     "SELECT type FROM sqlite_temp_schema) WHERE type = 'trigger' LIMIT 1"))
        refuse("showing the plans of triggers" REMOTELY);
    sh_error_clear(&error);
}

void sh_refuse_option_asked(sh_database *database) {
    if (database->option_asked)
        refuse(".dbconfig" REMOTELY);
    database->option_asked = 0;
}

static bool shell_saves_option(int op) {
    return op == SQLITE_DBCONFIG_DEFENSIVE || op == SQLITE_DBCONFIG_WRITABLE_SCHEMA ||
           op == SQLITE_DBCONFIG_DQS_DDL;
}

/* The shell also uses this for its own ends, as around making its table of parameters. Then it
 * asks for an option only to set it next, whereas .dbconfig always ends by asking. */
int sqlite3_db_config(sqlite3 *db, int op, ...) {
    if (op == SQLITE_DBCONFIG_MAINDBNAME || op == SQLITE_DBCONFIG_LOOKASIDE)
        return SQLITE_ERROR; /* these take other arguments, and the shell uses neither */
    va_list arguments;
    va_start(arguments, op);
    const int value = va_arg(arguments, int);
    int *answer = va_arg(arguments, int *);
    va_end(arguments);

    sh_database *database = sh_database_of(db);
    if (database && op != SQLITE_DBCONFIG_TRIGGER_EQP) {
        database->option_asked = value < 0 ? op : 0;
        if (!shell_saves_option(op))
            sh_refuse_option_asked(database);
    }
    return REAL(db_config)(db, op, value, answer);
}
