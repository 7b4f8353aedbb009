/* The transactions that a client begins and ends itself, in each of the three modes. */
#pragma once

#include "tests/sessions/client.h"

/* After a conflict the client tries another, and must not starve. */
void sim_run_transaction(sim_client *client);
