/* Every error must have a cause: SQL's own rules, another session, or something that the host did.
 * Otherwise a server that always failed would pass. */
#pragma once

#include "tests/sessions/client.h"

#define SIM_CLIENTS_MAX 4

/* The clients that faults can affect from now on. */
void sim_causes_watch(sim_client *clients, size_t count);

/* Before each request. Faults that have struck before excuse nothing in a new transaction. */
void sim_causes_begin(sim_client *client);

/* Sets the outcome of an error that has just arrived, or fails the run. */
void sim_explain_error(sim_client *client, sim_exchange *exchange);
void sim_explain_loss(const sim_client *client, const sim_exchange *exchange);

/* Checks the status that follows an error, which `before` was the status before. */
void sim_check_status(const sim_client *client, const sim_exchange *exchange, uint8_t before);
