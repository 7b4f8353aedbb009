/* One value, between SQLite's five kinds and PostgreSQL's types, in text or binary format. */
#pragma once

#include "server/wire/wire.h"

#include <sqlite3.h>

/* The type of a column that was declared so. SL_PG_UNSPECIFIED if only its values can tell, and
 * SL_PG_UNKNOWN if it is text unless they are blobs. */
uint16_t sl_type_of(const char *declared);

/* The type that holds SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT or SQLITE_BLOB as it is. */
uint16_t sl_type_of_kind(int kind);

/* False if the type cannot express the value, which is not NULL. SL_PG_TEXT can express any. */
bool sl_put_value(sl_writer *out, uint32_t type, bool binary, sqlite3_value *value);

/* Returns one of SQLite's codes, or SL_BAD_VALUE. */
int sl_bind_value(sqlite3_stmt *compiled, int index, uint32_t type, bool binary, sl_reader value);

#define SL_BAD_VALUE (-1)

/* As a `type`, this is SL_PG_NUMERIC but for rounding what is too long, as a column would. */
#define SL_ANY_NUMBER UINT32_MAX

/* Whether text begins as that of a bytea does. */
bool sl_is_in_hex(sl_reader value);

/* What is known of a parameter whose type the client has left to the server. */
typedef struct {
    uint32_t type; /* as sl_infer gives it */
    bool binary;
    bool informed;           /* the client knows what type a description gives it */
    bool is_string;          /* its text cannot be a driver's spelling of a number or a boolean */
    bool keeps_spelling;     /* its text is changed only where it would give a wrong answer */
    bool may_be_jdbc_moment; /* pgjdbc gives no type for its dates and timestamps */
} sl_untyped;

/* As sl_bind_value, or returns one of these. */
int sl_bind_untyped(sqlite3_stmt *compiled, int index, sl_untyped untyped, sl_reader value);

#define SL_AMBIGUOUS_VALUE (-2)
#define SL_MISCAST_VALUE (-3)

/* What both directions share. The truth is -1 if the text is no boolean. */
int sl_truth_of(sl_reader text);
bool sl_put_uuid(sl_writer *out, bool binary, sl_reader value, bool is_binary);
