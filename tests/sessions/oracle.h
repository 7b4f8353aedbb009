/* The judge of all that clients are told.
 *
 * It keeps a history of states, one for each commit in the order in which the store took them, and
 * makes each by running that transaction in plain SQLite on the state before. Of the server it
 * learns only which session commits, and under what sequence. */
#pragma once

#include "tests/sessions/record.h"

/* The history starts with an empty database. */
void sim_oracle_start(void);
void sim_oracle_stop(void);

/* The newest state that any client has been told of. Later transactions must not see an older. */
size_t sim_oracle_known(void);
size_t sim_oracle_newest(void);

/* The store has taken the commit, which is not anchored yet. Calls no SQLite. */
void sim_oracle_commit(sim_transaction *transaction, uint64_t sequence);

/* Likewise for the commit of a revocation, after which that user must commit nothing. */
void sim_oracle_revoke(unsigned user, uint64_t sequence);
uint64_t sim_oracle_latest_revocation(void);

/* The transaction that made a state, and the sequence of its commit. */
const sim_transaction *sim_oracle_maker(size_t index);
uint64_t sim_oracle_sequence(size_t index);

/* Whether plain SQLite gives all of the transaction's answers in that state. */
bool sim_oracle_answers_fit(const sim_transaction *transaction, size_t index);

/* For a transaction that has ended, or whose connection has. */
void sim_oracle_judge(const sim_transaction *transaction);

/* The database has opened at `sequence`, so that all later commits are lost. */
void sim_oracle_reopened(uint64_t sequence);

/* Prints the transaction and fails the run. */
_Noreturn void sim_condemn(const sim_transaction *transaction, const char *verdict);
