/* Plain SQLite, in memory, with no faults and no limits: the source of the right answers. */
#pragma once

#include "tests/sessions/record.h"

#include <sqlite3.h>

/* An empty database if `original` is NULL. */
sqlite3 *sim_plain_copy(sqlite3 *original);

/* Gives a new copy what the session had as its transaction began. */
void sim_plain_surround(sqlite3 *db, const sim_surroundings *surroundings);

/* The reply counts every row, but its digest covers no more rows than the client got. */
sim_reply sim_plain_run(sqlite3 *db, const sim_exchange *exchange);

/* Likewise, and takes back whatever the statement has changed. */
sim_reply sim_plain_try(sqlite3 *db, const sim_exchange *exchange);

bool sim_plain_equal(sqlite3 *a, sqlite3 *b);
