/* What a client asked and what it was told. Clients write these records, and the oracle judges
 * them. They last for the whole run. */
#pragma once

#include "tests/sessions/statements.h"

#define SIM_EXCHANGES_MAX 32
#define SIM_UNTOLD UINT64_MAX
#define SIM_TEXT_BYTES 64

typedef enum {
    SIM_UNANSWERED, /* an earlier error skipped it, the connection ended, or a cursor is open */
    SIM_DONE,
    SIM_REFUSED,  /* an error that is SQL's own answer, which plain SQLite must give too */
    SIM_FAILED,   /* any other error, after which nothing may have changed */
    SIM_IN_DOUBT, /* CommitUnknown */
} sim_outcome;

typedef struct {
    sim_outcome outcome;
    uint64_t rows;
    uint64_t bytes;  /* in those rows */
    uint64_t digest; /* of them, in order */
    int64_t count;   /* in the command's tag, or -1 */
    char sqlstate[6];
    int code; /* SQLite's extended one */
    char message[200];
    bool terse; /* for lack of memory, that message is only the name of the code */
    bool conflict;
    bool short_of_memory;       /* the server may have been, since the transaction began */
    char value[SIM_TEXT_BYTES]; /* the start of the latest one in its rows */
    char
        counts[SIM_TEXT_BYTES]; /* as a native client then had them, or "" if they are not judged */

    /* As the reply ended: the newest state in the history, and the sequence that the counter held.
     */
    size_t newest_state;
    uint64_t left_at;
} sim_reply;

typedef struct sim_transaction sim_transaction;

typedef struct {
    sim_transaction *transaction;
    const sim_statement *statement;
    char key[8];
    char amount[8];
    bool implied; /* the BEGIN or COMMIT around an atomic request, which is not sent */
    bool beside_cursor;
    sim_reply reply;
} sim_exchange;

/* What a session brings to a transaction, apart from the database. */
typedef struct {
    char counts[SIM_TEXT_BYTES]; /* or "" if the client does not know them */
    bool has_scratch;
    bool defers_keys;
} sim_surroundings;

/* From BEGIN to its end, or a single statement outside of that, or all the fetches of a cursor. */
struct sim_transaction {
    sim_exchange *exchanges[SIM_EXCHANGES_MAX];
    size_t count;
    sim_surroundings surroundings;
    sim_exchange *afterwards; /* a query of what it has left in its session, or NULL */
    bool native;
    bool concurrent;
    bool small_cache;
    unsigned user;       /* whose it is, or 0 for the owner */
    unsigned revokes;    /* a user, or 0 */
    size_t oldest_state; /* in the oracle's history: it must not see an earlier one */

    /* The sequence that the counter held when the client began it, and when the first byte left
     * that was not provisional. */
    uint64_t began_at;
    uint64_t told_at;

    size_t sent_from; /* the first exchange of its latest request */
    size_t state;     /* that its commit added to the history, or 0 */
};

sim_transaction *sim_transaction_new(size_t oldest_state, uint64_t began_at);

/* Adds the statement with random values. */
sim_exchange *sim_transaction_add(sim_transaction *transaction, const sim_statement *statement);

bool sim_is_explicit(const sim_transaction *transaction);
bool sim_is_answered(const sim_reply *reply);

/* Whether the client was told of a change to the database's own rows. */
bool sim_has_changed_rows(const sim_transaction *transaction);

/* Whether plain SQLite must have the session's counts, after all the exchanges so far. */
bool sim_is_counted(const sim_transaction *transaction);

/* Rows are compared as COPY writes them: text, with tabs between values and a newline after. */
void sim_reply_add(sim_reply *reply, const void *text, size_t size);
void sim_reply_add_value(sim_reply *reply, const void *text, size_t size, bool last);

void sim_print_transaction(const sim_transaction *transaction);
