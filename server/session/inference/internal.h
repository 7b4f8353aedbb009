/* What the parts of the inference share. They read only what SQLite has compiled, so they need not
 * check its syntax. After a failure they see no more tokens, and every type is unknown. */
#pragma once

#include "server/session/inference/inference.h"
#include "server/sql/tokens.h"

#define SL_NESTING_MAX 100

typedef struct sl_field sl_field;

/* What is known of an expression. */
typedef struct {
    uint32_t type;      /* 0 for NULL, which goes with any */
    unsigned parameter; /* if not 0, the type is this parameter's, which later uses may change */
    sl_field *row;      /* the parts of a row value */
    sl_token name;      /* as a column */
} sl_term;

#define SL_UNKNOWN_TERM ((sl_term){.type = SL_PG_UNKNOWN})

/* One entry in a list of columns. An entry for a whole table has the table's name in `term`. */
struct sl_field {
    sl_field *next;
    sl_field *older; /* of all that are to be freed */
    enum {
        SL_FIELD_KNOWN,  /* a column, or a query whose columns are `term.row` */
        SL_FIELD_STORED, /* a table of SQLite's, whose columns are looked up as they are needed */
        SL_FIELD_OPAQUE, /* a table whose columns are not known */
    } kind;
    sl_token schema;
    sl_token alias; /* of the table that it is, or is in */
    sl_term term;
    char text[]; /* a name that is not in the statement */
};

typedef struct {
    sl_token token;
    unsigned parameter; /* the number of the one that the token is, or 0 */
    unsigned highest;   /* so far, since `?` takes the next */
} sl_place;

typedef struct {
    sl_access *access;
    sqlite3_stmt *compiled;
    sl_place at;
    bool has_dollars, has_others; /* the two ways of numbering parameters, which must not mix */
    unsigned depth;
    bool failed;
    int code; /* SQLite's, if that is what failed */

    unsigned parameter_count;
    uint32_t *types; /* of the parameters */
    unsigned *links; /* for each, another that has its type, or 0 */
    sl_field *scope; /* the columns that a name can mean, innermost first */
    sl_field *named; /* the queries of the WITH clauses, likewise */
    sl_field *newest;
} sl_inference;

/* reader.c: as sl_scan, but a number or an operator is one token, and parameters are counted. */
sl_token sl_infer_take(sl_inference *in);
bool sl_infer_sees(const sl_inference *in, const char *words);
bool sl_infer_accept(sl_inference *in, const char *words);
void sl_infer_expect(sl_inference *in, const char *words);

/* Takes a token, or all that is in parentheses. */
void sl_infer_skip(sl_inference *in);

/* Copies a name, without its quotes. False if it is too long. */
#define SL_SPELLING_BYTES 256
bool sl_spell(sl_token name, char out[static SL_SPELLING_BYTES]);

/* terms.c */
uint32_t sl_type_of_term(sl_inference *in, sl_term term);

/* Notes that the term is used where this type is wanted. */
void sl_require(sl_inference *in, sl_term term, uint32_t type);

/* Notes that two terms are compared, or that one is stored in the other. */
void sl_match(sl_inference *in, sl_term a, sl_term b);

/* A term that may be either of two. */
sl_term sl_either(sl_inference *in, sl_term a, sl_term b);

/* Inserts a copy at `*end`, and returns the place after it. A `name` is copied too. */
sl_field **sl_append(sl_inference *in, sl_field **end, sl_field field, const char *name);
size_t sl_count_fields(const sl_field *list);

/* tables.c */
uint32_t sl_type_of_column(const char *declared);
sl_term sl_look_up(sl_inference *in, sl_token table, sl_token name);

/* Each appends what a table, or `*` of it, stands for. */
sl_field **sl_append_table(sl_inference *in, sl_field **end, sl_field table, bool called);
sl_field **sl_append_all(sl_inference *in, sl_field **end, const sl_field *table);

/* Drops the columns that an INSERT leaves out if it names none. */
void sl_drop_generated(sl_inference *in, sl_field *table);

/* expressions.c */
sl_term sl_infer_expression(sl_inference *in);
sl_field *sl_infer_list(sl_inference *in);

/* queries.c: reads a query, and returns its columns. */
sl_field *sl_infer_query(sl_inference *in);
void sl_infer_window(sl_inference *in);
