/* Just enough of SQLite's tokenizer to tell keywords from strings, names and comments. Access
 * control rests on it too, so it must find each keyword that SQLite finds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *text;
    size_t size; /* 0 at the end of the SQL */
} sl_token;

/* The first token at or after `sql`, which ends in a NUL. */
sl_token sl_token_at(const char *sql);
sl_token sl_token_after(sl_token token);

/* The first token of the next statement that is not empty. */
sl_token sl_token_first(const char *sql);

/* Whether the token is one of `words`, which are separated by spaces. Case is ignored. */
bool sl_token_is(sl_token token, const char *words);

/* The end of the SQL, or a semicolon. */
bool sl_token_ends_statement(sl_token token);

/* The token without the quotes around it, if it has any. */
sl_token sl_token_unquoted(sl_token token);

/* The first token from this one on that is one of `words`, or else ends the statement. */
sl_token sl_token_find(sl_token token, const char *words);

/* A word, or anything quoted. */
bool sl_token_is_name(sl_token token);

/* Whether the token, quoted or not, spells `name`, which may be NULL. Case is ignored. */
bool sl_token_names(sl_token token, const char *name);
