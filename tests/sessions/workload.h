/* What clients do. Each transaction goes to the oracle as it ends. */
#pragma once

/* Both need a server without faults. */
void sim_create_schema(void);
void sim_read_everything(void);

/* Runs several clients at once while the host meddles, until they are done or the server is. */
void sim_run_clients(void);
