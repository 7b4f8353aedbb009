/* The state of a session's transaction, as its client sees it. transaction.c has the moves. */
#pragma once

#include "server/sql/command.h"

typedef enum {
    /* There is no transaction. Nothing leaves until all that the session has seen is anchored. */
    SL_TX_NONE,

    /* One statement, CALL or COPY is running as a transaction of its own. Its reply is held. */
    SL_TX_ALONE,

    /* The request is one transaction, by `atomic_requests`. Its replies are held until it ends,
     * or until the client asks for them. */
    SL_TX_IMPLICIT,

    /* A bare SAVEPOINT has begun a transaction, which has only read so far, and made no other. */
    SL_TX_SAVEPOINT,

    /* The client has begun a transaction, and knows that what it sees in it is provisional. */
    SL_TX_OPEN,

    /* An error has failed the transaction, and SQLite may have rolled it back already. Everything
     * is refused until the client ends it, so that the rest of a script cannot commit alone. */
    SL_TX_FAILED,
} sl_tx_state;

typedef struct {
    sl_tx_state state;
    sl_command_kind kind;     /* of the statement that is being compiled, bound or run */
    bool has_spare_savepoint; /* the latest write was a unit, which has yet to be released */
    bool is_lost;             /* it has been rolled back, mostly since it could not take the turn */
    bool is_adrift;           /* a guarded script counts on savepoints that are not there */
} sl_transaction;

typedef struct {
    unsigned conflicts; /* in a row; from the limit on, the eager transactions count too */
    unsigned misses;    /* times in a row that it has stayed awake in vain */
    unsigned rests;     /* how many more messages it sleeps for, whoever waits */

    /* Of the present transaction. */
    bool concurrent;
    bool has_conflicted;
} sl_fairness;
