/* All that adapts PostgreSQL's SQL to SQLite. It works on tokens, touches no string or name, and
 * is off in native mode. docs/guide/postgres.md says how each result differs from PostgreSQL's.
 *
 *   a SERIAL column                             INTEGER, if it is the primary key; else refused
 *   CREATE TABLE ... WITH (fillfactor = n)      the same without the WITH
 *   ALTER TABLE t ADD PRIMARY KEY (columns)     a unique index, t_pkey
 *   DROP TABLE a, b                             a DROP for each
 *   TRUNCATE a, b                               a DELETE for each
 *   VACUUM ANALYZE [t]                          ANALYZE
 *   VACUUM t                                    only a check that the table exists
 *   START TRANSACTION, BEGIN ISOLATION LEVEL    BEGIN, since every transaction is serializable
 *   COMMIT WORK, ROLLBACK WORK                  the same without WORK
 *   DEALLOCATE, SET, RESET, DISCARD ALL, ...    no SQL: the session carries them out
 *   SHOW, SELECT version(), ...                 a SELECT of the value, in variables.c
 *   the queries behind psql's \d and \dt        queries of sqlite_schema, in psql.c */
#pragma once

#include "common/bytes.h"
#include "common/status.h"
#include "server/dialect/variables.h"

typedef struct {
    sl_writer sql;    /* ends in a NUL; the caller frees it */
    bool script;      /* any number of statements, with no rows or parameters, to run as one */
    const char *tail; /* what follows the client's statement; NULL if it needs no adapting */
} sl_adapted;

/* Adapts the first statement. SL_INVALID if SQLite would silently do something else with it. */
SL_RESULT sl_dialect_adapt(const char *sql, const sl_values *values, sl_adapted *out);

/* Whether this is CREATE TRIGGER up to a semicolon in its body, which is where psql cuts it. */
bool sl_dialect_is_open_trigger(const char *sql);
