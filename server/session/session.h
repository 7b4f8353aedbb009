/* One authenticated client, from its start-up message to its last. */
#pragma once

#include "server/engine/database.h"
#include "server/instance/instance.h"
#include "server/wire/wire.h"

typedef struct sl_statement sl_statement;
typedef struct sl_portal sl_portal;
typedef struct sl_kept_procedure sl_kept_procedure;

typedef struct sl_session {
    /* Set by the caller before sl_session_start. */
    sl_wire *wire;
    sl_instance *instance;
    sl_user user;    /* sl_session_end frees it */
    sl_store *store; /* NULL if the client was not shown the serving certificate */
    uint64_t cancel_key;
    void (*evict)(const uint8_t *key_hash); /* calls sl_session_evict for all of a user's */
    sl_status (*administer)(struct sl_session *session, const char *command); /* SEALITE ... */

    bool native;
    sqlite3 *db;
    sl_access access;
    sqlite3 *definer_db; /* for procedures, from the first on */
    sl_access definer_access;
    sl_vfs_hint hint;
    atomic_bool cancelled; /* ends a wait for the writer's turn */
    atomic_bool evicted;   /* it must commit nothing more, and end */

    /* Shared with the watcher. */
    sl_span statement;             /* each message, and each statement in one */
    sl_span holding;               /* for as long as it may have a snapshot or a transaction */
    _Atomic sl_limit cancelled_by; /* the limit behind `cancelled`, if any */
    _Atomic sl_limit dismissal;    /* why it is to end */

    sl_statement *statements;
    sl_portal *portals;
    sl_kept_procedure *procedures;
    uint64_t catalog_version; /* that those are from */
    unsigned named_statements;
    unsigned named_portals;
    sl_portal *describing; /* its Describe waits to see whether an Execute follows */
    bool idle;             /* the last message sent was ReadyForQuery */
    bool skipping;         /* after an error, until the next Sync */

    uint64_t copy_line; /* of the row that COPY is loading, or 0 */
    size_t error_start; /* where the latest error begins among the waiting messages */

    bool in_transaction; /* as the client sees it, where SQLite may have rolled back already */
    bool failed;         /* after an error, until that transaction is ended */

    /* For PostgreSQL's clients only. */
    bool psql;
    sl_writer trigger;    /* as much of a CREATE TRIGGER as psql has sent */
    sl_portal *executing; /* a write that waits to see whether Sync follows */
    bool describe_executing;
    bool atomic_requests;
    bool implicit;  /* SQLite is in a transaction that ends with the request */
    bool read_only; /* by BEGIN READ ONLY */
    bool wrote;     /* in the transaction */
    bool eager;     /* after a conflict: its transactions queue before they read */

    /* For native clients only. */
    bool guarded;  /* an error that the host can cause fails the transaction */
    bool at_stake; /* the statement at hand begins a transaction, or may write in one */
    bool matters;  /* it runs in a transaction that has written, or is `begun` */
    bool begun;    /* the transaction comes from BEGIN */
    sqlite3_int64 reported_changes[3];
    uint64_t reported_sequence;
} sl_session;

/* Takes the name and value pairs of the start-up message. On failure the client has been told. */
bool sl_session_start(sl_session *session, sl_reader parameters);

/* Sends the error that ends the connection, and returns false. */
bool sl_refuse_connection(sl_session *session, sl_status status);

/* Serves messages until the connection ends. */
void sl_session_run(sl_session *session);

/* Cancels the running statement. For other threads, between sl_session_start and _end. */
void sl_session_cancel(sl_session *session);

/* Likewise, and ends the session after its request. The caller ends the wait for a message. */
void sl_session_dismiss(sl_session *session, sl_limit why);

uint64_t sl_session_limit(const sl_session *session, sl_limit limit);

/* Cancels, and for good. The caller closes the socket. */
void sl_session_evict(sl_session *session);

/* The connection on which procedures are compiled and run. */
SL_RESULT sl_session_definer(sl_session *session, sqlite3 **db);

/* Opens a connection for this session. */
SL_RESULT sl_session_connect(sl_session *session, sl_access *access, sqlite3 **db);

/* Rolls back whatever is open, and frees it all. */
void sl_session_end(sl_session *session);
