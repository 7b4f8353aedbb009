/* Canned answers to the queries behind psql's \d, \dt, \dv and \di. */
#pragma once

#include "common/bytes.h"
#include "common/status.h"
#include "server/sql/tokens.h"

/* If the statement is one of them, writes SQLite's query for the same rows. */
SL_RESULT sl_psql_adapt(sl_token select, sl_writer *out);
