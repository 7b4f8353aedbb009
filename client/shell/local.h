/* The few statements that run in the shell's process: those that need its own SQL functions or its
 * table of parameters. They can reach nothing that looks like the remote database but is not. */
#pragma once

#include "client/shell/statement.h"

#define SH_PARAMETERS "sqlite_parameters"
#define SH_ONLY_LOCAL \
    " exists only in the shell, so it cannot be used in one statement with the remote database"

/* Installs the authorizer that sees to that. */
void sh_local_confine(sh_database *database);

/* If the server's error is that it lacks something which the shell has, that thing's name. */
const char *sh_local_missing_name(sh_database *database, const sh_error *error);

/* If the server's error would not have come locally, says so in it, and sees that it is shown. */
void sh_local_clarify(sh_database *database, sh_error *error);

/* Prepares `sql` in the statement's place. The error is left in the database. */
int sh_local_prepare(sh_statement *statement, const char *sql);

/* Whether there is a row. The error is left in the statement. */
bool sh_local_step(sh_statement *statement);

/* If this is the statement behind `.parameter set`, its VALUES(name, expression); else NULL. */
const char *sh_local_parameter_values(const char *sql);

/* Stores the current row of such a statement. */
void sh_local_store_parameter(sh_statement *values);
