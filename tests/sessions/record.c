#include "tests/sessions/record.h"

#include "tests/simulator/chance.h"
#include "tests/simulator/memory.h"

#include <inttypes.h>
#include <stdio.h>

#define KEYS 40
#define AMOUNTS 60
#define FNV_PRIME UINT64_C(0x100000001b3)

sim_transaction *sim_transaction_new(size_t oldest_state, uint64_t began_at) {
    const sim_transaction empty = {
        .oldest_state = oldest_state, .began_at = began_at, .told_at = SIM_UNTOLD};
    return sim_keep(&empty, sizeof empty);
}

sim_exchange *sim_transaction_add(sim_transaction *transaction, const sim_statement *statement) {
    SIM_REQUIRE(transaction->count < SIM_EXCHANGES_MAX, "a transaction does not come to an end");
    sim_exchange exchange = {.transaction = transaction, .statement = statement, .reply.count = -1};
    (void)snprintf(exchange.key, sizeof exchange.key, "%hu", (uint16_t)(1 + sim_below(KEYS)));
    (void)snprintf(exchange.amount, sizeof exchange.amount, "%hu", (uint16_t)sim_below(AMOUNTS));
    return transaction->exchanges[transaction->count++] = sim_keep(&exchange, sizeof exchange);
}

bool sim_is_explicit(const sim_transaction *transaction) {
    return transaction->exchanges[0]->statement->kind == SIM_BEGIN;
}

bool sim_is_answered(const sim_reply *reply) {
    return reply->outcome == SIM_DONE || reply->outcome == SIM_REFUSED;
}

bool sim_has_changed_rows(const sim_transaction *transaction) {
    bool changed = false;
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        changed |= exchange->statement->kind == SIM_CHANGE && exchange->reply.count > 0 &&
                   !(exchange->statement->needs & SIM_WITH_SCRATCH);
    }
    return changed;
}

/* A fault may stop a statement anywhere, and what it had counted by then stays counted. */
bool sim_is_counted(const sim_transaction *transaction) {
    bool counted = *transaction->surroundings.counts != '\0';
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        counted &= !exchange->statement->uncounted && exchange->reply.outcome != SIM_FAILED &&
                   exchange->reply.outcome != SIM_IN_DOUBT;
    }
    return counted;
}

void sim_reply_add(sim_reply *reply, const void *text, size_t size) {
    uint64_t digest = reply->digest;
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const uint8_t *)text)[i]) * FNV_PRIME;
    reply->digest = digest;
    reply->bytes += size;
}

void sim_reply_add_value(sim_reply *reply, const void *text, size_t size, bool last) {
    sim_reply_add(reply, text ? text : "\\N", text ? size : 2);
    sim_reply_add(reply, last ? "\n" : "\t", 1);
    (void)snprintf(reply->value, sizeof reply->value, "%.*s", (int)SL_MIN(size, SIM_TEXT_BYTES),
                   text ? (const char *)text : "");
}

void sim_print_transaction(const sim_transaction *transaction) {
    static const char *const outcomes[] = {"unanswered", "done", "refused", "failed", "in doubt"};
    const sim_surroundings *around = &transaction->surroundings;
    printf("%s client of user %u, counts [%s]%s%s%s, states %zu to %zu\n",
           transaction->native ? "native" : "PostgreSQL", transaction->user, around->counts,
           transaction->concurrent ? ", concurrent" : "", around->has_scratch ? ", scratch" : "",
           around->defers_keys ? ", keys deferred" : "", transaction->oldest_state,
           transaction->state);
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const sim_reply *reply = &exchange->reply;
        printf("%zu. %s%s [%s, %s]%s\n    %s by state %zu, %" PRIu64 " rows, count %" PRId64
               " [%s] %s %s\n",
               i + 1, exchange->implied ? "implied " : "", exchange->statement->sql, exchange->key,
               exchange->amount, exchange->beside_cursor ? " beside a cursor" : "",
               outcomes[reply->outcome], reply->newest_state, reply->rows, reply->count,
               reply->counts, reply->sqlstate, reply->message);
    }
}
