/* One authenticated client, from its start-up message to its last. docs/internals/sessions.md
 * explains the design, which rests on three rules:
 *
 * 1. The transaction is in one enumerated state, and only transaction.c moves it.
 * 2. Every byte for the client leaves through sl_gate, which decides by that state whether the
 *    byte may go, must wait, or is withdrawn.
 * 3. A failure that the host can cause marks the thread, and a marked statement ends in an error,
 *    whatever SQLite made of it. */
#pragma once

#include "server/dialect/variables.h"
#include "server/engine/database.h"
#include "server/instance/instance.h"
#include "server/keyed/keyring.h"
#include "server/public/filter.h"
#include "server/session/names.h"
#include "server/session/record.h"
#include "server/session/transaction.h"
#include "server/wire/wire.h"

#include <pthread.h>

typedef struct sl_statement sl_statement;
typedef struct sl_portal sl_portal;
typedef struct sl_kept_procedure sl_kept_procedure;

/* A connection to SQLite, with what its authorizer and its VFS go by. */
typedef struct {
    sqlite3 *db;
    sl_access access;
    sl_vfs_hint hint;
    sl_ambient ambient;
    sl_counts anchored_counts; /* its counts when all that it had seen was last anchored */
    const char *procedure;     /* the name of the one that is running on it, or NULL */
} sl_handle;

/* The replies that have been queued, in their order: the cleared ones at the start of the wire's
 * buffer or else the held ones in a file, and then the rest of that buffer. */
typedef struct {
    size_t cleared_bytes; /* may leave in any state, and are never withdrawn */
    sqlite3_file *held;   /* a temporary file, or NULL */
    int64_t held_bytes;
    uint64_t commits; /* how many the session had made when replies were last cleared */
    sl_writer call;   /* of a client's function: it goes ahead of all the replies */
} sl_outbox;

/* An error waits here until the transaction has been dealt with, and a graver one may replace it.
 */
typedef struct {
    int code; /* SQLite's extended code, or 0 if no error waits */
    char sqlstate[6];
    sl_writer message;
    int offset;   /* in the statement, or -1 */
    bool marked;  /* it was made from a mark */
    bool by_host; /* the host can cause it at will */
} sl_error;

typedef struct sl_session {
    /* The caller sets these before sl_session_start. */
    sl_wire *wire;
    sl_instance *instance;
    sl_user user;    /* sl_session_end frees it */
    sl_store *store; /* NULL if the client was not shown the serving certificate */
    uint64_t cancel_key;
    void (*evict)(const uint8_t *key_hash); /* ends a user's sessions; NULL is all but owners' */
    sl_status (*administer)(struct sl_session *session, const char *command); /* SEALITE ... */

    /* The client's options, from its start-up message. */
    bool native;
    bool reports_position; /* although it is not native */
    bool psql;
    bool guarded;         /* an error that the host can cause fails a native transaction */
    bool atomic_requests; /* a PostgreSQL client's request is one transaction */
    bool concurrent;      /* a plain BEGIN is BEGIN CONCURRENT */
    bool simple_booleans; /* a simple query's comparisons are described as bool */
    bool host_filter;     /* the host may find the rows for a query on public columns */
    sl_keyring *keyring;  /* or NULL */

    sl_handle own;     /* runs the client's SQL */
    sl_handle definer; /* runs procedures, out of that SQL's reach; it opens at the first CALL */
    sl_vfs_hint first_hint; /* of `own`, before any pragma */
    sl_filter filter;       /* zeros unless the host is asked */
    sl_variables variables;
    sl_transaction transaction;
    sl_fairness fairness;
    sl_record record;
    sl_recorder recorder;
    const sl_reader *parameters; /* of the statement that is stepped next, as saved; or NULL */
    sl_outbox outbox;
    bool has_misled_statements; /* see sl_forget_compiled */
    sl_error error;
    sl_writer traces; /* the names of procedures whose failure has yet to be recorded */
    bool owes_trace;  /* even with no name, since an audited call has run under a budget */

    /* Other threads read or set these. */
    atomic_bool cancelled;         /* ends a statement, or a wait for the writer's turn */
    atomic_bool has_cursors;       /* a native client's earlier request left a query unfinished */
    atomic_bool evicted;           /* the session must commit nothing more, and end */
    sl_span statement;             /* times each message, and each statement in one */
    sl_span holding;               /* lasts for as long as it may have a snapshot */
    _Atomic uint32_t timeout_ms;   /* the statement_timeout in effect, or 0 */
    pthread_mutex_t own_lock;      /* held to replace `own.db`, to cancel, and to undo that */
    _Atomic sl_limit cancelled_by; /* the limit behind `cancelled`, if any */
    _Atomic sl_limit dismissal;    /* why it is to end */

    /* A request is the messages up to a Sync, or one simple query. */
    enum {
        SL_REQUEST_NONE, /* the last message sent was ReadyForQuery */
        SL_REQUEST_RUNNING,
        SL_REQUEST_FAILED, /* the client has its error, and the rest of the request is skipped */
    } request;
    sl_portal *describing; /* its Describe waits to see whether an Execute follows */
    sl_portal *executing;  /* a write that waits to see whether Sync follows */
    bool describe_executing;
    uint64_t copy_line; /* of the row that COPY is loading, or 0 */
    sl_writer trigger;  /* the pieces of a CREATE TRIGGER from psql; `failed` if one is missing */
    uint64_t calls;     /* of the client's functions, each of which has its number */

    sl_names statements;
    sl_names portals;
    sl_kept_procedure *procedures;
    uint64_t catalog_version; /* that those procedures are from */

    /* What the client was last told. All but the first are for native clients. */
    char reported_name[SL_VARIABLE_BYTES];
    sl_counts reported_counts;
    uint64_t reported_sequence;
} sl_session;

/* Takes the name and value pairs of the start-up message. On failure the client has been told. */
bool sl_session_start(sl_session *session, sl_reader parameters);

/* Serves messages until the connection ends. */
void sl_session_run(sl_session *session);

/* Rolls back whatever is open, and frees it all. The gate still works afterwards. */
void sl_session_end(sl_session *session);

typedef enum {
    SL_SEND_LATER, /* the replies need only leave once there are many */
    SL_SEND_NOW,   /* the client is waiting for them */
    SL_SEND_CALL,  /* a running statement calls the client's function, and only that call leaves */
} sl_urgency;

/* The gate: deals with the replies in the wire's buffer as the transaction's state allows. If it
 * fails, those that were not cleared before have been withdrawn. */
SL_RESULT sl_gate(sl_session *session, sl_urgency urgency);

/* Each sends the error that ends the connection, and returns false. They work before the start. */
bool sl_fatal(sl_session *session, const char *sqlstate, const char *message);
bool sl_fatal_limit(sl_session *session, sl_limit limit);
bool sl_fatal_status(sl_session *session, sl_status status);

/* Cancels the running statement. For other threads, between sl_session_start and _end. */
void sl_session_cancel(sl_session *session);

/* Likewise, and ends the session after its request. The caller ends the wait for a message. */
void sl_session_dismiss(sl_session *session, sl_limit why);

/* Cancels, and for good. The caller closes the socket. */
void sl_session_evict(sl_session *session);

bool sl_session_has_turn(const sl_session *session);
uint64_t sl_session_limit(const sl_session *session, sl_limit limit);

/* Opens the definer's handle if need be, and sets the budgets that a procedure runs under. */
SL_RESULT sl_session_definer(sl_session *session);
