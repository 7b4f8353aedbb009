#include "client/shell/remote.h"

#include "client/shell/refusals.h"
#include "client/shell/tokens.h"
#include "client/shell/values.h"

#include <stdlib.h>
#include <string.h>

static int prepare_stand_in(const sh_statement *statement, sqlite3_str *text, sqlite3_stmt **out) {
    char *sql = sqlite3_str_finish(text);
    const int code =
        sql ? REAL(prepare_v2)(statement->database->scratch, sql, -1, out, NULL) : SQLITE_NOMEM;
    sqlite3_free(sql);
    return code;
}

/* SQLite numbers parameters as it meets them, so the same names in order get the same numbers. */
static int make_handle(sh_statement *statement) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "VALUES ");
    for (const char *name = statement->description.parameters; *name == ' ';) {
        const size_t size = strcspn(++name, " ");
        sqlite3_str_appendf(text, "(%.*s), ", (int)size, name);
        name += size;
    }
    sqlite3_str_appendall(text, "(NULL)");
    return prepare_stand_in(statement, text, &statement->handle);
}

static void free_columns(sh_statement *statement) {
    for (int i = 0; i < statement->column_count; i++) {
        free(statement->columns[i].name);
        free(statement->columns[i].type);
    }
    free(statement->columns);
    REAL(finalize)(statement->row);
    statement->columns = NULL;
    statement->column_count = 0;
    statement->row = NULL;
}

/* A field's name is the column's name, as long as the type modifier says, and then its type. */
static int set_columns(sh_statement *statement, const PGresult *fields) {
    free_columns(statement);
    const int count = PQnfields(fields);
    if (count == 0)
        return SQLITE_OK;
    statement->columns = calloc((size_t)count, sizeof *statement->columns);
    if (!statement->columns)
        return SQLITE_NOMEM;
    statement->column_count = count;
    for (int i = 0; i < count; i++) {
        const char *field = PQfname(fields, i);
        const char *type = field + strnlen(field, (size_t)PQfmod(fields, i));
        sh_column *column = &statement->columns[i];
        column->name = strndup(field, (size_t)(type - field));
        column->type = *type ? strdup(type) : NULL;
        if (!column->name || (*type && !column->type))
            return SQLITE_NOMEM;
    }

    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendall(text, i ? ", ?" : "SELECT ?");
    return prepare_stand_in(statement, text, &statement->row);
}

static bool same_columns(const PGresult *a, const PGresult *b) {
    bool same = PQnfields(a) == PQnfields(b);
    for (int i = 0; same && i < PQnfields(a); i++)
        same = PQfmod(a, i) == PQfmod(b, i) && strcmp(PQfname(a, i), PQfname(b, i)) == 0;
    return same;
}

/* Another client may have changed the schema since the statement was described. */
static int follow_columns(sh_statement *statement, const PGresult *row) {
    if (same_columns(statement->description.columns, row))
        return SQLITE_OK;
    PGresult *columns = PQcopyResult(row, PG_COPYRES_ATTRS);
    if (!columns)
        return SQLITE_NOMEM;
    PQclear(statement->description.columns);
    statement->description.columns = columns;
    return set_columns(statement, columns);
}

static int describe(sh_statement *statement, const char *sql) {
    sh_database *database = statement->database;
    sh_description description;
    SH_TRY(sh_wire_describe(&database->wire, sql, &description, &database->error));
    sh_description_free(&statement->description);
    statement->description = description;
    sh_refuse_trigger_plans(database, &description);
    return sh_error_set(&database->error, set_columns(statement, description.columns));
}

int sh_remote_prepare(sh_statement *statement) {
    SH_TRY(describe(statement, statement->sql));
    statement->remote = true;
    return sh_error_set(&statement->database->error, make_handle(statement));
}

int sh_remote_explain(sh_statement *statement, int mode) {
    static const char *const prefixes[] = {"", "EXPLAIN ", "EXPLAIN QUERY PLAN "};
    statement->no_plan = false;
    if (mode == statement->description.explain)
        return SQLITE_OK;
    if (mode < 0 || mode > 2)
        return SQLITE_ERROR;
    if (statement->running)
        return SQLITE_BUSY;
    char *sql = sqlite3_mprintf("%s%s", prefixes[mode], sh_without_explain(statement->sql));
    const int code = sql ? describe(statement, sql) : SQLITE_NOMEM;
    const bool taken = sql && statement->description.sql == sql;
    sqlite3_free(taken ? statement->explained : sql);
    if (taken)
        statement->explained = sql;
    statement->no_plan = !taken && mode != 0;
    return code;
}

static int start(sh_statement *statement) {
    sh_encoded arguments;
    const int count = sqlite3_bind_parameter_count(statement->handle);
    const int code = sh_encode_rows(statement->handle, count, &arguments);
    if (code == SQLITE_OK)
        sh_wire_run(&statement->database->wire, &statement->description, &arguments.list,
                    &statement->reply);
    sh_encoded_free(&arguments);
    return code;
}

static int show_row(sh_statement *statement, const PGresult *row, bool first) {
    if (first)
        SH_TRY(follow_columns(statement, row));
    SH_TRY(sh_bind_row(statement->row, row));
    const int code = REAL(step)(statement->row);
    return code == SQLITE_ROW ? SQLITE_OK : code;
}

bool sh_remote_step(sh_statement *statement, bool first) {
    sh_wire *wire = &statement->database->wire;
    if (statement->no_plan)
        return false;
    REAL(reset)(statement->row);
    int code = first ? start(statement) : SQLITE_OK;

    /* Only the server knows whether Ctrl-C came in time to stop a write. */
    if (code == SQLITE_OK && wire->interrupted && statement->reply.readonly)
        code = SQLITE_INTERRUPT;
    if (code == SQLITE_OK) {
        PGresult *row = sh_wire_next_row(wire, &statement->reply);
        if (!row) {
            sh_error_copy(&statement->error, &statement->reply.error);
            return false;
        }
        code = show_row(statement, row, first);
        PQclear(row);
    }
    if (code != SQLITE_OK) {
        sh_wire_abandon(wire, &statement->reply);
        sh_error_set(&statement->error, code);
    }
    return code == SQLITE_OK;
}

void sh_remote_stop(sh_statement *statement) {
    REAL(reset)(statement->row);
    sh_wire_abandon(&statement->database->wire, &statement->reply);
    sh_error_copy(&statement->error, &statement->reply.error);
}

void sh_remote_release(sh_statement *statement) {
    free_columns(statement);
    sh_description_free(&statement->description);
    sh_error_clear(&statement->reply.error);
    sqlite3_free(statement->explained);
}
