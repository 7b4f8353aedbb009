/* Deciding where a statement runs: on the server, unless it needs what only the shell has. */
#include "client/shell/keys.h"
#include "client/shell/local.h"
#include "client/shell/refusals.h"
#include "client/shell/remote.h"
#include "client/shell/report.h"
#include "client/shell/schema.h"
#include "client/shell/tokens.h"

#include <string.h>

/* The extended code for a statement that needs both places. */
#define NEEDS_BOTH (SQLITE_ERROR | 0xff << 8)

/* Of the rest of a line, or one with many statements would take quadratic time. */
#define SEARCHED_BYTES 4096

/* `needed` is what keeps the statement off the server. */
static int prepare_local(sh_statement *statement, const char *needed) {
    sh_error *error = &statement->database->error;
    const int code = sh_local_prepare(statement, statement->sql);
    const char *message = sh_error_message(error);
    const bool wants_table = strstr(message, "no such table: ") && !strstr(message, SH_PARAMETERS);
    if (code == SQLITE_AUTH || wants_table || strstr(message, "not authorized"))
        return sh_fail(error, NEEDS_BOTH, "%s" SH_ONLY_LOCAL, needed);
    return code;
}

static int prepare_schema_listing(sh_statement *statement) {
    sh_error error = {0};
    char *sql = sh_inline_schema(statement->database, statement->sql, &error);
    const int code = error.code ? sh_error_copy(&statement->database->error, &error)
                                : sh_local_prepare(statement, sql);
    sqlite3_free(sql);
    sh_error_clear(&error);
    return code;
}

/* A newer shell's .indexes calls if(), which a server before 3.48 knows only as iif(). */
static int respell_index_listing(sh_statement *statement) {
    static const char opening[] = "SELECT if(t.schema='main',i.name,";
    if (strncmp(statement->sql, opening, strlen(opening)) != 0)
        return SQLITE_OK;
    char *sql = sqlite3_mprintf("SELECT iif%s", strchr(statement->sql, '('));
    if (!sql)
        return sh_error_set(&statement->database->error, SQLITE_NOMEM);
    sqlite3_free(statement->sql);
    statement->sql = sql;
    return SQLITE_OK;
}

static int route(sh_statement *statement) {
    sh_database *database = statement->database;
    if (sh_mentions(statement->sql, SH_PARAMETERS))
        return prepare_local(statement, "temp." SH_PARAMETERS);
    if (sh_is_schema_listing(statement->sql))
        return prepare_schema_listing(statement);
    if (sh_token_is(sh_first_token(statement->sql), "copy"))
        return sh_fail(&database->error, SQLITE_ERROR,
                       "COPY is for PostgreSQL's clients; in this shell use .import or .output");
    /* In safe mode the shell ends here, as it would on a local database. */
    if (database->safe_mode_authorizer && sh_token_is(sh_first_token(statement->sql), "attach"))
        database->safe_mode_authorizer(database->safe_mode_context, SQLITE_ATTACH, "", NULL, NULL,
                                       NULL);

    SH_TRY(respell_index_listing(statement));
    if (sh_wire_has_keys(&database->wire))
        SH_TRY(sh_error_set(&database->error, sh_hide_key_tables(&statement->sql)));
    int code = sh_remote_prepare(statement);
    const char *missing = code ? sh_local_missing_name(database, &database->error) : NULL;
    if (missing) {
        char needed[64];
        sqlite3_snprintf(sizeof needed, needed, "%s", missing);
        code = prepare_local(statement, needed);
    } else if (code) {
        sh_local_clarify(database, &database->error);
    }
    return code;
}

static int prepare(sh_database *database, const char *sql, const char *rest, sqlite3_stmt **out) {
    SH_TRY(sh_check_interrupt(database, &database->error));
    if (!*sh_first_token(sql).start)
        return SQLITE_OK;
    if (database->wire.broken.code) {
        sh_report_failure(SL_IO, sh_error_message(&database->wire.broken));
        return sh_error_copy(&database->error, &database->wire.broken);
    }
    if (sh_is_cut_short())
        return sh_fail(&database->error, SQLITE_ABORT,
                       "nothing more is run, since an error has cut a line or a .parameter short");

    /* The expression of `.parameter set` may read the remote tables, so it runs by itself. */
    const char *values = sh_local_parameter_values(sql);
    sh_statement *statement = sh_statement_new(database, values ? values : sql);
    if (!statement)
        return sh_error_set(&database->error, SQLITE_NOMEM);
    statement->sets_parameter = values;
    statement->has_rest = *sh_first_token(rest).start;
    statement->rest_may_begin = strnlen(rest, SEARCHED_BYTES) == SEARCHED_BYTES ||
                                sh_mentions(rest, "begin") || sh_mentions(rest, "savepoint");
    int code = route(statement);
    if (code != SQLITE_OK)
        sh_statement_guard_script(statement, &database->error);
    if (values && database->error.code == NEEDS_BOTH) {
        /* The shell would answer a failure by storing the expression as text. */
        sh_report_refusal(sh_error_message(&database->error));
        code = sh_local_prepare(statement, "SELECT 1 WHERE 0");
    } else if (database->error.code == NEEDS_BOTH) {
        sh_report_failure(SL_INVALID, sh_error_message(&database->error));
    }
    if (code == SQLITE_OK)
        *out = statement->handle;
    else
        sh_statement_free(statement);
    return code;
}

int sqlite3_prepare_v2(sqlite3 *db, const char *zSql, int nByte, sqlite3_stmt **ppStmt,
                       const char **pzTail) {
    sh_database *database = sh_database_of(db);
    if (!database)
        return REAL(prepare_v2)(db, zSql, nByte, ppStmt, pzTail);
    sh_refuse_option_asked(database);
    if (database->running == 0)
        sh_report_next_statement();

    *ppStmt = NULL;
    char *bounded = nByte < 0 ? NULL : sqlite3_mprintf("%.*s", nByte, zSql);
    const char *text = nByte < 0 ? zSql : bounded;
    char *sql = text ? sh_first_statement(text) : NULL;
    const int code = sql ? prepare(database, sql, text + strlen(sql), ppStmt)
                         : sh_error_set(&database->error, SQLITE_NOMEM);
    if (pzTail)
        *pzTail = zSql + (sql ? strlen(sql) : 0);
    sqlite3_free(sql);
    sqlite3_free(bounded);
    return code;
}

/* The flags are hints, or restrictions that the shell does not use. */
int sqlite3_prepare_v3(sqlite3 *db, const char *zSql, int nByte, unsigned int prepFlags,
                       sqlite3_stmt **ppStmt, const char **pzTail) {
    return sh_database_of(db) ? sqlite3_prepare_v2(db, zSql, nByte, ppStmt, pzTail)
                              : REAL(prepare_v3)(db, zSql, nByte, prepFlags, ppStmt, pzTail);
}
