/* A client's choice of statements, and the requests that carry them. */
#pragma once

#include "tests/sessions/client.h"

typedef enum {
    SIM_ANY = 0,
    SIM_IN_TRANSACTION = 1,
    SIM_IN_COMPANY = 2, /* of other statements in one request */
    SIM_READING = 4,
    SIM_CHANGING = 8,
    SIM_CALM = 16,
} sim_demand;

/* `demanded` is sim_demand bits, and `offered` the sim_need bits that the client can meet. */
const sim_statement *sim_choose(const sim_client *client, unsigned demanded, unsigned offered);

/* An open cursor keeps its session on the snapshot that it began with. */
sim_transaction *sim_next_transaction(const sim_client *client);

sim_exchange *sim_request_add(sim_request *request, sim_transaction *transaction,
                              const sim_statement *statement);

/* After a pause, and by either protocol. */
void sim_submit(sim_client *client, sim_request *request);
sim_outcome sim_submit_one(sim_client *client, sim_transaction *transaction,
                           const sim_statement *statement);

/* Opens a cursor, or fetches more. One may outlast the transaction `around` it, which may be NULL,
 * so it is judged both with that and by itself. */
void sim_use_cursor(sim_client *client, sim_transaction *around);
void sim_end_cursor(sim_client *client);
