/* Holds a connection's SQL to what its user may do. */
#pragma once

#include "server/access/user.h"
#include "sqlite-vfs/vfs/vfs.h"

/* What is known of the user's statement that is being compiled, and that SQLite does not tell. */
typedef struct {
    const char *sql;
    bool replaces;
    bool returns;
    bool copies; /* by INSERT ... SELECT * */

    /* As far as a session with keys has seen yet. */
    bool stores;   /* it writes outside `temp` */
    bool has_view; /* or a WITH clause, or a trigger */
} sl_screened;

/* What the server makes of a client's statement for a column class starts with this, which the
 * client's own text then may not. */
#define SL_REWRITTEN "/*rewritten*/"

bool sl_is_rewritten(const char *sql);

/* The rights of one connection to SQLite. */
typedef struct sl_access {
    sqlite3 *db;
    const sl_user *user;
    const atomic_bool *evicted;   /* once this is true, the connection commits nothing */
    const atomic_bool *cancelled; /* is set before each interrupt */
    bool as_definer;              /* it runs procedures, and nothing that the user wrote */
    bool keys_enforced;           /* the owners' setting `foreign_keys` is on */
    char *functions;              /* the names of the client's own, each before a space; or NULL */

    /* For the column classes. */
    bool has_own_tables; /* the server's virtual tables are in `temp` */
    bool runs_own_sql;   /* the server is reading the schema, or for a shadow; all is allowed */
    bool heeds_classes;  /* it cannot damage the database, and gathers its `changes` */
    sl_writer changes;
    struct sl_keyring *keyring; /* or NULL; with one, the next says why not to allow an action */
    const char *(*object)(struct sl_access *access, int action, const char *first,
                          const char *second, const char *database, const char *inner);

    sl_screened screened;
    sqlite3_stmt *stepping; /* which SQLite compiles again if it is outdated; or NULL */
    uint64_t steps;         /* how many such steps have begun */
    bool watched;           /* it is compiled again only until `compilations` are reached */
    int compilations;       /* as SQLITE_STMTSTATUS_REPREPARE counts them */
    bool outdated;          /* that has stopped it, before it started */
    const char *described;  /* a table whose declared types are being looked up, or NULL */
    bool like_was_set;      /* PRAGMA case_sensitive_like may be on */
    bool may_defer_keys;    /* so may PRAGMA defer_foreign_keys */
    bool never_replays;     /* for one of the reasons in docs/internals/replay.md */
    bool has_configured;    /* an FTS5 table, which may remember its options through a rollback */
    bool replaying;         /* and so must not commit */
    bool may_tear;          /* the latest statement has begun to write, or has made a savepoint */
    bool failed_to_flush;   /* a step that does not write has failed as only a write could */
    bool misled;            /* it has seen a commit that may never be anchored */
    bool half_read;         /* SQLite may have only part of the schema */
    bool refused;           /* the latest error is a procedure's own refuse() */
    const char *denial;     /* why the authorizer last said no, until an error has used it */
} sl_access;

/* For sqlite3_set_authorizer. With no sl_access as `context`, only the sandbox applies. `inner`
 * names the view or trigger that the action comes from. */
int sl_authorize(void *context, int action, const char *first, const char *second,
                 const char *database, const char *inner);

/* Call it before compiling a user's statement. Clear `screened` afterwards, and after a step. */
SL_RESULT sl_access_screen(sl_access *access, const char *sql);
