#include "client/shell/local.h"

#include "client/shell/report.h"
#include "client/shell/tokens.h"

#include <string.h>

#define SET_PARAMETER "REPLACE INTO temp." SH_PARAMETERS "(key,value)"

static bool among(const char *name, const char *const *patterns) {
    for (; name && *patterns; patterns++)
        if (sqlite3_strlike(*patterns, name, '\\') == 0)
            return true;
    return false;
}

#define AMONG(name, ...) among(name, (const char *const[]){__VA_ARGS__, NULL})

static bool allowed(const sh_database *database, int action, const char *first,
                    const char *second) {
    if (action == SQLITE_SELECT || action == SQLITE_RECURSIVE)
        return true;
    if (action == SQLITE_FUNCTION)
        return !AMONG(second, "changes", "total_changes", "last_insert_rowid", "load_extension");
    if (first && sqlite3_stricmp(first, SH_PARAMETERS) == 0)
        return true;
    if (AMONG(first, "sqlite_master", "sqlite_temp_master",
              "sqlite_autoindex_" SH_PARAMETERS "%")) {
        /* The first use of a table-valued function is checked as if it updated the schema. */
        const bool declaring = action == SQLITE_UPDATE || (second && strcmp(second, "ROWID") == 0);
        return database->defining || declaring;
    }
    /* Whatever describes a database would describe the empty one. */
    return action == SQLITE_READ &&
           !AMONG(first, "sqlite\\_%", "pragma\\_%", "dbstat", "bytecode", "tables_used");
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *schema, const char *trigger) {
    const sh_database *database = context;
    if (database->safe_mode_authorizer &&
        database->safe_mode_authorizer(database->safe_mode_context, action, first, second, schema,
                                       trigger) != SQLITE_OK)
        return SQLITE_DENY;
    return allowed(database, action, first, second) ? SQLITE_OK : SQLITE_DENY;
}

void sh_local_confine(sh_database *database) {
    REAL(set_authorizer)(database->handle, authorize, database);
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool has_function(sh_database *database, const char *name, bool built_in) {
    sqlite3_stmt *list = NULL;
    bool found = false;
    database->inside = true;
    REAL(set_authorizer)(database->handle, NULL, NULL);
    REAL(prepare_v2)(database->handle, "PRAGMA function_list", -1, &list, NULL);
    while (!found && REAL(step)(list) == SQLITE_ROW)
        found = REAL(column_int)(list, 1) == built_in &&
                sqlite3_stricmp((const char *)REAL(column_text)(list, 0), name) == 0;
    REAL(finalize)(list);
    sh_local_confine(database);
    database->inside = false;
    return found;
}

const char *sh_local_missing_name(sh_database *database, const sh_error *error) {
    const char *message = sh_error_message(error);
    const char *function = after(message, "no such function: ");
    const char *table = after(message, "no such table: ");
    const char *collation = after(message, "no such collation sequence: ");
    /* A built-in function does not count: the SQL is that of one version, not of a mixture. */
    if (function && has_function(database, function, false))
        return function;
    if (AMONG(table, "completion", "fsdir", "zipfile"))
        return table;
    return AMONG(collation, "decimal", "uint") ? collation : NULL;
}

void sh_local_clarify(sh_database *database, sh_error *error) {
    const char *message = sh_error_message(error);
    const char *function = after(message, "no such function: ");
    const int position = error->position;
    if (function && has_function(database, function, true))
        sh_fail(error, error->code, "%s; the shell's SQLite has it, but not the server's", message);
    else if (AMONG(after(message, "no such module: "), "zipfile"))
        sh_fail(error, error->code, "zipfile" SH_ONLY_LOCAL);
    else
        return;
    error->position = position;
    sh_report_failure(SL_INVALID, sh_error_message(error));
}

static bool defines(const char *sql) {
    const sh_token verb = sh_first_token(sh_without_explain(sql));
    return sh_token_is(verb, "create") || sh_token_is(verb, "drop");
}

static int take_error(const sh_database *database, sh_error *error) {
    sqlite3 *handle = database->handle;
    sh_fail(error, REAL(extended_errcode)(handle), "%s", REAL(errmsg)(handle));
    error->position = REAL(error_offset)(handle) + 1;
    return sh_error_code(error);
}

int sh_local_prepare(sh_statement *statement, const char *sql) {
    sh_database *database = statement->database;
    database->inside = true;
    database->defining = defines(sql);
    const int code = REAL(prepare_v2)(database->handle, sql, -1, &statement->handle, NULL);
    database->inside = database->defining = false;
    return code == SQLITE_OK ? sh_error_set(&database->error, code)
                             : take_error(database, &database->error);
}

/* While CREATE runs, libsqlite3 reads its schema through the replaced functions. At any other time
 * such calls come from one of the shell's functions, like sha3_query, and belong on the server. */
bool sh_local_step(sh_statement *statement) {
    sh_database *database = statement->database;
    database->inside = database->defining = defines(statement->sql);
    const int code = REAL(step)(statement->handle);
    database->inside = database->defining = false;
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        take_error(database, &statement->error);
    return code == SQLITE_ROW;
}

const char *sh_local_parameter_values(const char *sql) {
    return after(sql, SET_PARAMETER "VALUES") ? after(sql, SET_PARAMETER) : NULL;
}

/* The shell does not look at how that statement ends, so a failure is reported here. */
void sh_local_store_parameter(sh_statement *values) {
    sh_database *database = values->database;
    sqlite3_stmt *store = NULL;
    database->inside = true;
    int code = REAL(prepare_v2)(database->handle, SET_PARAMETER "VALUES(?, ?)", -1, &store, NULL);
    for (int i = 0; code == SQLITE_OK && i < 2; i++)
        code = sqlite3_bind_value(store, i + 1, sqlite3_column_value(values->handle, i));
    if (code != SQLITE_OK || REAL(step)(store) != SQLITE_DONE)
        sh_report_refusal(REAL(errmsg)(database->handle));
    REAL(finalize)(store);
    database->inside = false;
}
