/* The verdict on conflicts. A server that answered 40001 whenever another session had committed
 * would be serializable too, so each conflict needs a cause in the oracle's history. */
#pragma once

#include "tests/sessions/record.h"

/* The index of the first exchange that was answered by a conflict, or else their count. */
size_t sim_first_conflict(const sim_transaction *transaction);

/* For a transaction whose answers are right. Returns the earliest state that explains its conflict,
 * which its client now knows of, or else 0. */
size_t sim_judge_conflict(const sim_transaction *transaction);

/* Counts what the order of replies and commits proves the server to have done. */
void sim_tally_replays(const sim_transaction *transaction);
