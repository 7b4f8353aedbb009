#include "tests/sessions/conflicts.h"

#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/simulator/tally.h"

#include <stdio.h>

size_t sim_first_conflict(const sim_transaction *transaction) {
    size_t index = 0;
    while (index < transaction->count && !transaction->exchanges[index]->reply.conflict)
        index++;
    return index;
}

/* --- The cause of a conflict --- */

/* A native client is told the counts of a full-text table's own writes, which the oracle lacks. */
static bool is_repeatable(const sim_transaction *transaction) {
    bool repeatable = sim_is_explicit(transaction);
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const sim_statement *statement = exchange->statement;
        repeatable &= !statement->unrepeatable && statement->kind != SIM_DDL &&
                      !(statement->uncounted && transaction->native) && !exchange->beside_cursor &&
                      exchange->reply.outcome != SIM_FAILED;
    }
    return repeatable;
}

/* For the exchange that has met the conflict. Only a draft takes the turn before it runs anything
 * beside a cursor. And a procedure may have read what its caller has not been told yet, and a query
 * may conflict over its own first rows. */
static bool allows_replay(const sim_exchange *exchange, const sim_transaction *before) {
    const sim_statement *statement = exchange->statement;
    return !exchange->reply.short_of_memory && exchange->reply.rows == 0 &&
           (!exchange->beside_cursor || sim_has_changed_rows(before)) &&
           (statement->kind != SIM_CALL || statement->calm);
}

static bool has_kind(const sim_transaction *transaction, sim_kind kind) {
    bool found = false;
    for (size_t i = 0; i < transaction->count; i++)
        found |= transaction->exchanges[i]->statement->kind == kind;
    return found;
}

/* What to count the conflict as, or NULL if that state gives no cause for one. */
static const char *cause_in(size_t state, const sim_transaction *before, bool repeatable) {
    if (!repeatable)
        return "conflicts: not repeatable";
    if (has_kind(sim_oracle_maker(state), SIM_DDL))
        return "conflicts: the schema changed";
    if (sim_oracle_answers_fit(before, state))
        return NULL;
    return before->concurrent ? "replays that failed, concurrent" : "replays that failed, default";
}

/* Procedures are in the catalog, of which the server notices only that it has changed. And a draft
 * that outgrows its cache needs a replay even if nobody has committed, which a fault rules out. */
static const char *cause_outside_history(const sim_transaction *transaction, size_t index) {
    if (has_kind(transaction, SIM_CALL) &&
        sim_oracle_latest_revocation() > sim_oracle_sequence(transaction->oldest_state))
        return "conflicts: the catalog changed";
    for (size_t i = 0; i < index && transaction->concurrent && transaction->small_cache; i++)
        if (transaction->exchanges[i]->reply.outcome == SIM_FAILED)
            return "conflicts: a draft had met a fault";
    return NULL;
}

/* Its snapshot is no older than the first state that fits, and the cause is a later one. */
size_t sim_judge_conflict(const sim_transaction *transaction) {
    const size_t index = sim_first_conflict(transaction);
    /* A cursor's conflict is that of the transaction around it. */
    if (index == transaction->count || transaction->exchanges[0]->statement == &sim_cursor_query)
        return 0;
    const char *excuse = cause_outside_history(transaction, index);
    if (excuse) {
        sim_tally(excuse);
        return 0;
    }
    const sim_reply *conflict = &transaction->exchanges[index]->reply;
    sim_transaction before = *transaction;
    before.count = index;
    before.state = 0;
    before.afterwards = NULL;

    const bool repeatable =
        is_repeatable(&before) && allows_replay(transaction->exchanges[index], &before);

    size_t state = before.oldest_state;
    while (state < conflict->newest_state && !sim_oracle_answers_fit(&before, state))
        state++;
    const char *cause = NULL;
    while (!cause && ++state <= conflict->newest_state)
        cause = cause_in(state, &before, repeatable);
    if (!cause)
        sim_condemn(transaction, "a conflict has no cause");
    if (sim_oracle_sequence(state) > conflict->left_at)
        sim_condemn(transaction, "a client was told of a conflict with an unanchored commit");
    sim_tally(cause);
    return state;
}

/* --- Signs of replays --- */

static void tally_statement(const sim_exchange *exchange) {
    static char names[SIM_STATEMENTS_MAX][SIM_TEXT_BYTES];
    const sim_statement *statement = exchange->statement;
    if (exchange->reply.outcome == SIM_REFUSED) {
        sim_tally("replayed: failed statements");
    } else if (statement == &sim_rollback_to) {
        sim_tally("replayed: ROLLBACK TO");
    } else if (statement == &sim_cursor_query) {
        sim_tally("replayed: cursor");
    } else if (statement->calm && statement->tally) {
        char *name = names[statement - sim_statements];
        (void)snprintf(name, SIM_TEXT_BYTES, "replayed: %s", statement->tally);
        sim_tally(name);
    }
}

/* A statement that was answered before the state on which it committed was made has run twice. */
void sim_tally_replays(const sim_transaction *transaction) {
    if (transaction->state == 0 || !sim_is_explicit(transaction) || sim_host_is_oblivious())
        return;
    const size_t base = transaction->state - 1;
    bool replayed = false;
    for (size_t i = 1; i + 1 < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const sim_reply *reply = &exchange->reply;
        if (exchange->statement->large && reply->outcome == SIM_DONE && transaction->concurrent &&
            transaction->small_cache)
            sim_tally("drafts that outgrew their cache");
        if (reply->newest_state >= base || !(sim_is_answered(reply) || reply->rows > 0))
            continue;
        replayed |= exchange->statement->kind != SIM_SAVEPOINT && reply->outcome == SIM_DONE &&
                    exchange->statement->kind != SIM_ROLLBACK_TO;
        if (replayed)
            tally_statement(exchange);
    }
    if (replayed)
        sim_tally(transaction->concurrent ? "replays that passed, concurrent"
                                          : "replays that passed, default");
    if (replayed && transaction->surroundings.defers_keys)
        sim_tally("replayed: defer_foreign_keys");
    if (transaction->concurrent && transaction->oldest_state == base)
        sim_tally("drafts carried on");
}
