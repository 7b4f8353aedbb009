/* SQLite, set up so that SQL reaches the one sealed database and nothing else. */
#pragma once

#include "server/access/authorizer.h"

/* SQLite's default, made certain so that a row's description fits on the stack. */
#define SL_COLUMNS_MAX 2000

/* Call once, before any other use of SQLite. */
SL_RESULT sl_database_init(const char *spill_directory);

/* Names the store that every later connection opens. */
void sl_database_serve(sl_store *store, sl_oram *oram);

/* `hint` and `access` are NULL for the server's own use, and must otherwise outlive the connection.
 */
SL_RESULT sl_database_connect(sl_vfs_hint *hint, sl_access *access, sqlite3 **out);

/* Closes it, if it is open, and frees what its `access` holds. */
void sl_database_close(sqlite3 *db, sl_access *access);

/* Turns foreign keys on, and lets only an owner turn them off again. */
void sl_database_enforce_keys(sl_access *access);

/* Makes SQLite compile each of the connection's statements again before it next starts. */
void sl_database_expire(sl_access *access);

/* The snapshot of the open transaction on `main`, or NULL. */
const sl_snapshot *sl_database_snapshot(sqlite3 *db);

/* While a column is keyed or public, nobody may damage the database on purpose, and changes are
 * gathered. The first says whether that is so, and the second makes a connection act on it. Call
 * that before each statement. No promise rests on either, since each commit looks for itself. */
void sl_database_expect_classes(bool used);
void sl_database_heed_classes(sl_access *access);

/* Waits until all that the connection has seen is anchored. A failure leaves a mark, and sets
 * `misled` until the schema has been forgotten. */
void sl_database_settle(sl_access *access);

/* Ends the statements behind a virtual table's open blobs, if there are any. The caller must then
 * roll back before anything else, which makes the table close them. */
SL_MUST_USE bool sl_database_end_blobs(sqlite3 *db);

/* With `writable_schema` on, SQLite swallows any failure to read the schema, an interrupt too. So
 * after each call, and before each commit, this makes either a mark and sets `half_read`. */
void sl_database_notice_failure(sl_access *access);

/* Makes the connection read the schema again before it compiles anything. If that fails, the
 * connection must not be used again. */
SL_MUST_USE bool sl_database_forget_schema(sl_access *access);

/* A temporary file as SQLite gets them: metered, and sealed where it spills. A failure to open it,
 * which gives NULL, or to use it leaves a mark. */
sqlite3_file *sl_database_open_temporary(void);
void sl_database_close_temporary(sqlite3_file *file);
