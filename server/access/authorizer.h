/* Holds a connection's SQL to what its user may do. */
#pragma once

#include "server/access/user.h"
#include "sqlite-vfs/vfs/vfs.h"

typedef struct {
    const sl_user *user;
    bool as_definer;    /* the connection runs procedures, and nothing that the user wrote */
    bool refused;       /* the latest error is a procedure's own refuse() */
    const char *denial; /* why the authorizer last said no, until an error has used it */

    /* While a statement is compiled: what it does that SQLite will not ask about. */
    bool replaces;
    bool returns;
} sl_access;

/* For sqlite3_set_authorizer. With no sl_access as `context`, only the sandbox applies. */
int sl_authorize(void *context, int action, const char *first, const char *second,
                 const char *database, const char *trigger);

/* Call before compiling a user's statement, and clear the two marks afterwards. */
SL_RESULT sl_access_screen(sl_access *access, const char *sql);
