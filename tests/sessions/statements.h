/* The SQL that clients choose from. */
#pragma once

#include "common/bytes.h"

#define SIM_STATEMENTS_MAX 96

/* The session's counts, in the form in which native clients are told them. */
#define SIM_COUNTS "changes() || ' ' || total_changes() || ' ' || last_insert_rowid()"

#define SIM_DEFER_KEYS "PRAGMA defer_foreign_keys = ON"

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

/* What a statement needs of the client that runs it. */
typedef enum {
    SIM_IN_STEPS = 1,     /* a transaction whose COMMIT is sent only after the other replies */
    SIM_WITH_COUNTS = 2,  /* one in which the oracle knows the session's counts of changes */
    SIM_WITH_SCRATCH = 4, /* one that began with a new temporary table `scratch` */
} sim_need;

/* In each text, $1 stands for a key and $2 for an amount. $1 comes first, since a native client's
 * parameters are numbered as SQLite meets them. */
typedef struct {
    unsigned weight; /* how often it is chosen */
    sim_kind kind;
    const char *sql;
    const char *plain; /* what plain SQLite runs in its place, all or nothing; NULL for the same */
    const char *data;  /* that a COPY loads */
    const char *tally; /* counted for each right answer, or NULL */
    bool alone;        /* it changes what cursors read, so it runs outside transactions and them */
    bool calm;         /* few commits change its answer, so that a replay of it often passes */
    bool large;        /* it changes more pages than a small cache holds */
    bool unrepeatable; /* the server need not replay it */
    bool uncounted;    /* it counts changes that plain SQLite makes otherwise, or at other times */
    unsigned needs;    /* sim_need bits */
} sim_statement;

/* Each of these lists ends with a statement whose `sql` is NULL. */
extern const sim_statement sim_schema[];
extern const sim_statement sim_contents[]; /* the queries that together read everything */
extern const sim_statement sim_new_scratch[];
extern const sim_statement sim_statements[];

extern const sim_statement sim_cursor_query, sim_counts_query, sim_scratch_query;
extern const sim_statement sim_greedy_change; /* conflicts with nearly every calm write */
extern const sim_statement sim_begin, sim_begin_immediate, sim_begin_concurrent;
extern const sim_statement sim_begin_by_savepoint, sim_commit, sim_commit_by_release, sim_rollback;
extern const sim_statement sim_savepoint, sim_release, sim_rollback_to;

const sim_statement *sim_choose_statement(void);
bool sim_may_write(const sim_statement *statement);

/* Appends `text`, with `key` and `amount` in the places of $1 and $2. */
void sim_put_filled(sl_writer *out, const char *text, const char *key, const char *amount);

/* Appends the definition of the procedure that a CALL names. */
void sim_put_definition(sl_writer *out, const sim_statement *call);
