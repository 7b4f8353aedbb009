#include "tests/sessions/requests.h"

#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/scheduler.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

sim_transaction *sim_next_transaction(const sim_client *client) {
    const size_t oldest =
        client->cursor ? client->cursor->transaction->oldest_state : sim_oracle_known();
    sim_transaction *transaction = sim_transaction_new(oldest, sim_host_anchored());
    transaction->native = client->options.native;
    transaction->small_cache = client->options.small_cache;
    transaction->user = client->options.user;
    return transaction;
}

sim_exchange *sim_request_add(sim_request *request, sim_transaction *transaction,
                              const sim_statement *statement) {
    if (request->count == 0)
        transaction->sent_from = transaction->count;
    return request->exchanges[request->count++] = sim_transaction_add(transaction, statement);
}

static bool is_copy(const sim_statement *statement) {
    return statement->kind == SIM_COPY_IN || statement->kind == SIM_COPY_OUT;
}

void sim_submit(sim_client *client, sim_request *request) {
    request->extended = !is_copy(request->exchanges[0]->statement) && sim_one_in(2);
    sim_sleep(sim_below(1500));
    sim_client_request(client, request);
}

sim_outcome sim_submit_one(sim_client *client, sim_transaction *transaction,
                           const sim_statement *statement) {
    sim_request request = {0};
    const sim_exchange *exchange = sim_request_add(&request, transaction, statement);
    sim_submit(client, &request);
    return exchange->reply.outcome;
}

const sim_statement *sim_choose(const sim_client *client, unsigned demanded, unsigned offered) {
    for (;;) {
        const sim_statement *statement = sim_choose_statement();
        const bool unfit = statement->needs & ~offered ||
                           (demanded & SIM_CALM && !statement->calm) ||
                           (client->options.user && statement->kind == SIM_DDL) ||
                           (client->cursor && (statement->alone || statement->kind == SIM_DDL)) ||
                           (demanded & SIM_IN_TRANSACTION && statement->alone) ||
                           (demanded & SIM_IN_COMPANY && is_copy(statement)) ||
                           (demanded & SIM_READING && sim_may_write(statement)) ||
                           (demanded & SIM_CHANGING && statement->kind != SIM_CHANGE);
        if (!unfit)
            return statement;
    }
}

/* --- Cursors --- */

void sim_end_cursor(sim_client *client) {
    sim_oracle_judge(client->cursor->transaction);
    if (client->status != SIM_LOST)
        sim_client_close_cursor(client);
    client->cursor = NULL;
}

void sim_use_cursor(sim_client *client, sim_transaction *around) {
    const bool first = !client->cursor;
    if (first) {
        const size_t oldest = around ? around->oldest_state : sim_oracle_known();
        client->cursor = sim_transaction_add(sim_transaction_new(oldest, sim_host_anchored()),
                                             &sim_cursor_query);
        if (around)
            around->exchanges[around->count++] = client->cursor;
    } else if (client->status == 'I') {
        sim_tally("fetches outside a transaction");
    }
    sim_sleep(sim_below(1500));
    sim_client_fetch(client, first, 1 + (uint32_t)sim_below(20));
    if (client->cursor->reply.outcome != SIM_UNANSWERED || sim_one_in(8))
        sim_end_cursor(client);
}
