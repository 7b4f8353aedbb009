/* A statement on the shell's database.
 *
 * A remote one has two real statements as stand-ins. `handle` is VALUES (:a), (?), ...: the shell
 * binds to it, and stepping it gives the values to send. `row` is SELECT ?, ?, ...: each row that
 * arrives is bound to it. So binding, and converting between types, stay SQLite's own. */
#pragma once

#include "client/shell/database.h"

typedef struct {
    char *name;
    char *type; /* as declared, or NULL */
} sh_column;

typedef struct sh_statement {
    struct sh_statement *next;
    sh_database *database;
    char *sql;
    sqlite3_stmt *handle; /* the shell's */
    bool running;
    bool sets_parameter; /* its rows go to the table of parameters, not to the shell */
    bool has_rest;       /* its line goes on, and the shell drops that if it fails */
    bool rest_may_begin; /* a transaction */
    sh_error error;      /* of the latest run, which sqlite3_reset gives again */

    bool remote; /* if not, `handle` is the statement itself and the rest is unused */
    sh_description description;
    char *explained; /* what the server gets after sqlite3_stmt_explain */
    bool no_plan;    /* that failed, and the shell must not get a run in place of the plan */
    sh_reply reply;
    sqlite3_stmt *row;
    sh_column *columns;
    int column_count;
} sh_statement;

/* NULL if the call is for libsqlite3. */
sh_statement *sh_statement_of(sqlite3_stmt *handle);
sh_statement *sh_remote_statement_of(sqlite3_stmt *handle);

/* The statement is one that sqlite3_stmt_* will know as soon as it has a handle. */
sh_statement *sh_statement_new(sh_database *database, const char *sql);
void sh_statement_free(sh_statement *statement);

/* After a failure: ends a script that the host could otherwise make commit something else. */
void sh_statement_guard_script(const sh_statement *statement, const sh_error *error);
