/* The schema that a multi-party charter fixes. `store` is the one that SQLite is serving. */
#pragma once

#include "attestation/charter.h"
#include "sqlite-vfs/store/store.h"

/* Checks that the charter begins with the steps that the database has had, and runs the rest in one
 * transaction. */
SL_RESULT sl_schema_apply(const sl_charter *charter, sl_store *store);

/* Makes the same check, runs the same steps, and rolls them back. */
SL_RESULT sl_schema_rehearse(const sl_charter *charter, sl_store *store);
