/* The enclave's one tokenizer, and the cursor with which every statement's parser reads from it.
 *
 * It is just enough of SQLite's to tell keywords from strings, names and comments. Access control
 * rests on it too, so it must find each keyword that SQLite finds. */
#pragma once

#include "common/bytes.h"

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

/* Whether two tokens spell the same name, whatever their quotes and case. */
bool sl_token_same(sl_token a, sl_token b);

/* All of `text` as one token. */
sl_token sl_token_of(const char *text);

/* What follows the statement that this token is in. */
const char *sl_token_tail(sl_token token);

/* A cursor over one statement. As with sl_reader, failure is sticky. */
typedef struct {
    sl_token at; /* the next token */
    bool failed;
} sl_scan;

sl_scan sl_scan_of(const char *sql);

/* Each takes the next token. It is a failure if there is none, or it is not what is asked for. */
sl_token sl_scan_take(sl_scan *scan);
sl_token sl_scan_name(sl_scan *scan);
void sl_scan_expect(sl_scan *scan, const char *words);

/* Takes the next token if it is one of `words`. */
bool sl_scan_accept(sl_scan *scan, const char *words);

/* Takes a token for each list of words in turn, or else none at all. */
#define SL_SCAN_ALL(scan, ...) sl_scan_all(scan, (const char *[]){__VA_ARGS__, NULL})
bool sl_scan_all(sl_scan *scan, const char *const *lists);

/* Takes the rest of what is in parentheses, and returns the one that closes them. */
sl_token sl_scan_close(sl_scan *scan);

/* Whether the whole statement has been taken, without a failure. */
bool sl_scan_done(const sl_scan *scan);
