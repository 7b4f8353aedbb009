/* Stored procedures. A definition is text, the same in the catalog and in a charter:
 *
 *     name(parameter TYPE, ...) [AUDIT FAILURES] AS statement; statement; ...
 */
#pragma once

#include "server/access/user.h"
#include "server/sql/tokens.h"
#include "sqlite-vfs/vfs/vfs.h"

#define SL_PROCEDURE_PARAMETERS_MAX 64
#define SL_PROCEDURE_STATEMENTS_MAX 128

typedef struct {
    char name[SL_NAME_BYTES];
    unsigned parameter_count;
    struct {
        sl_token name;
        int type; /* SQLITE_INTEGER and so on, or 0 for any */
    } parameters[SL_PROCEDURE_PARAMETERS_MAX];
    bool audits_failures; /* a call that fails leaves a trace */
    const char *body;

    unsigned statement_count;
    sqlite3_stmt *statements[SL_PROCEDURE_STATEMENTS_MAX];
    sl_writer definition; /* if it was looked up: what the rest points into */
} sl_procedure;

/* A procedure starts zeroed, and must be freed whatever the results. */
void sl_procedure_free(sl_procedure *procedure);

/* The procedure points into `definition`. */
SL_RESULT sl_procedure_parse(const char *definition, sl_procedure *procedure);

/* Visits each definition that is in force. */
SL_RESULT sl_procedures_visit(const sl_charter *charter, sl_store *store,
                              sl_status (*visit)(void *context, const char *definition),
                              void *context);

/* One that the user may not call is refused just as one that does not exist. */
SL_RESULT sl_procedure_find(const sl_charter *charter, sl_store *store, const sl_user *user,
                            sl_token name, sl_procedure *procedure);

/* Compiles its statements. A result of SQLite's goes to `code`; all other mistakes are returned. */
SL_RESULT sl_procedure_compile(sl_procedure *procedure, sqlite3 *db, int *code);

/* Which of the procedure's parameters is SQLite's `index` in one of its statements. */
unsigned sl_procedure_parameter_at(const sl_procedure *procedure, sqlite3_stmt *statement,
                                   int index);

/* Binds the columns of the row that `arguments` stands on, each as its parameter's type. */
SL_RESULT sl_procedure_bind(const sl_procedure *procedure, sqlite3_stmt *arguments);
