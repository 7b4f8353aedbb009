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
}

void sim_print_transaction(const sim_transaction *transaction) {
    static const char *const outcomes[] = {"unanswered", "done", "refused", "failed", "in doubt"};
    for (size_t i = 0; i < transaction->count; i++) {
        const sim_exchange *exchange = transaction->exchanges[i];
        const sim_reply *reply = &exchange->reply;
        printf("%zu. %s%s [%s, %s]\n    %s, %" PRIu64 " rows, count %" PRId64 " %s %s\n", i + 1,
               exchange->implied ? "implied " : "", exchange->statement->sql, exchange->key,
               exchange->amount, outcomes[reply->outcome], reply->rows, reply->count,
               reply->sqlstate, reply->message);
    }
}
