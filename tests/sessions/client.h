/* A client: it sends statements in PostgreSQL's protocol, and records the replies. */
#pragma once

#include "tests/sessions/connection.h"

#define SIM_REQUEST_MAX 8
#define SIM_LOST 0 /* the status of a client without a connection */

typedef struct {
    bool native;
    bool guarded; /* guard_transactions */
    bool atomic;  /* atomic_requests */
    bool fresh_reads;
    bool impatient;  /* it waits only a moment for the writer's turn */
    bool concurrent; /* a plain BEGIN is */
    bool small_cache;
    unsigned user; /* 0 for the owner */
} sim_options;

typedef struct {
    sim_connection *connection;
    sim_options options;
    bool racing;                       /* it runs little but transactions that can be replayed */
    bool was_refused_turn;             /* in its transaction, or while its cursor was open */
    uint8_t status;                    /* in the latest ReadyForQuery, or SIM_LOST */
    bool prepared[SIM_STATEMENTS_MAX]; /* which of sim_statements the session has by name */
    sim_transaction *writer;           /* the one that the request at hand may commit, or NULL */
    sim_exchange *cursor;              /* that is open, or NULL */
    char counts[SIM_TEXT_BYTES];       /* that a native client was last told */

    /* SIM_STATUS bits, for causes.c. */
    unsigned excuses;   /* for errors in its transaction or its cursor */
    unsigned witnessed; /* of the faults that have struck since its latest request began */
} sim_client;

/* Statements that are sent together. At most one of their transactions may write. */
typedef struct {
    sim_exchange *exchanges[SIM_REQUEST_MAX];
    size_t count;
    bool extended;
} sim_request;

/* Each of these leaves the status SIM_LOST if the connection ends, and checks that every error has
 * a cause. */
void sim_client_connect(sim_client *client);
void sim_client_request(sim_client *client, const sim_request *request);

/* For a command whose reply only has to come: a setting, or the definition of a procedure.
 * Returns whether it came, and was no error. */
bool sim_client_command(sim_client *client, const char *text);

/* The first fetch opens the client's cursor. */
void sim_client_fetch(sim_client *client, bool first, uint32_t rows);
void sim_client_close_cursor(sim_client *client);

void sim_client_disconnect(sim_client *client);
