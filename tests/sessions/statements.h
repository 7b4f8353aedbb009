/* The SQL that clients choose from. */
#pragma once

#include "common/bytes.h"

#define SIM_STATEMENTS_MAX 64

typedef enum {
    SIM_QUERY,
    SIM_CHANGE, /* INSERT, UPDATE or DELETE */
    SIM_DDL,
    SIM_CALL,
    SIM_COPY_IN,
    SIM_COPY_OUT,
    SIM_BEGIN,
    SIM_COMMIT,
    SIM_ROLLBACK,
    SIM_SAVEPOINT, /* or a release of one */
    SIM_ROLLBACK_TO,
} sim_kind;

/* In each text, $1 stands for a key and $2 for an amount. */
typedef struct {
    unsigned weight; /* how often it is chosen */
    sim_kind kind;
    const char *sql;
    const char *plain; /* what plain SQLite runs in its place, all or nothing; NULL for the same */
    const char *data;  /* that a COPY loads */
    const char *tally; /* counted for each right answer, or NULL */
    bool alone;        /* it changes what cursors read, so it runs outside transactions and them */
} sim_statement;

/* Each of these lists ends with a statement whose `sql` is NULL. */
extern const sim_statement sim_schema[];
extern const sim_statement sim_contents[]; /* the queries that together read everything */
extern const sim_statement sim_statements[];

extern const sim_statement sim_cursor_query;
extern const sim_statement sim_begin, sim_begin_immediate, sim_commit, sim_rollback;
extern const sim_statement sim_savepoint, sim_release, sim_rollback_to;

const sim_statement *sim_choose_statement(void);
bool sim_may_write(const sim_statement *statement);

/* Appends `text`, with `key` and `amount` in the places of $1 and $2. */
void sim_put_filled(sl_writer *out, const char *text, const char *key, const char *amount);

/* Appends the definition of the procedure that a CALL names. */
void sim_put_definition(sl_writer *out, const sim_statement *call);
