/* One value, between SQLite's five kinds and PostgreSQL's types, in text or binary format. */
#pragma once

#include "server/wire/wire.h"

#include <sqlite3.h>

/* The type of a column that was declared so. SL_PG_UNSPECIFIED if only its values can tell. */
uint16_t sl_type_of(const char *declared);

/* The type that holds SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT or SQLITE_BLOB as it is. */
uint16_t sl_type_of_kind(int kind);

/* False if the type cannot express the value, which is not NULL. SL_PG_TEXT can express any. */
bool sl_put_value(sl_writer *out, uint32_t type, bool binary, sqlite3_value *value);

/* Returns one of SQLite's codes, or SL_BAD_VALUE. */
int sl_bind_value(sqlite3_stmt *compiled, int index, uint32_t type, bool binary, sl_reader value);

#define SL_BAD_VALUE (-1)

/* What both directions share. The truth is -1 if the text is no boolean. */
int sl_truth_of(sl_reader text);
bool sl_put_uuid(sl_writer *out, bool binary, sl_reader value, bool is_binary);
