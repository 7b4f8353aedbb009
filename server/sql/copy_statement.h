/* PostgreSQL's COPY statement, in its present syntax and its older one. */
#pragma once

#include "server/sql/tokens.h"
#include "server/wire/copy_rows.h"

/* The tokens point into the SQL, and are empty where it has no such part. A list of columns is
 * known by its first name, or is `*`. */
typedef struct {
    sl_token schema;
    sl_token table;
    sl_token columns;
    sl_token query; /* all that is between the parentheses */
    bool loads;     /* FROM STDIN */
    bool header;
    sl_copy_format format;
    sl_token force_quote, force_null, force_not_null;
} sl_copy_statement;

SL_RESULT sl_copy_parse(const char *sql, sl_copy_statement *copy);

/* The name after this one in a list; empty after the last. */
sl_token sl_copy_next_name(sl_token name);
