#include "tests/sessions/transactions.h"

#include "tests/sessions/conflicts.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/requests.h"
#include "tests/sessions/scheduler.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

#include <string.h>

#define ATTEMPTS_TO_END 4
#define GREEDY_PAUSE_US 30000
#define CONFLICTS_IN_A_ROW_MAX 3

static bool is_inside(const sim_client *client) {
    return client->status == 'T' || client->status == 'E';
}

static void run_statements(sim_client *client, sim_transaction *transaction, unsigned demanded,
                           unsigned count) {
    sim_request request = {0};
    while (request.count < count) {
        const unsigned offered = SIM_IN_STEPS |
                                 (sim_is_counted(transaction) ? SIM_WITH_COUNTS : 0) |
                                 (transaction->surroundings.has_scratch ? SIM_WITH_SCRATCH : 0);
        (void)sim_request_add(
            &request, transaction,
            sim_choose(client, demanded | (count > 1 ? SIM_IN_COMPANY : SIM_ANY), offered));
    }
    sim_submit(client, &request);
}

static void continue_transaction(sim_client *client, sim_transaction *transaction,
                                 unsigned demanded, unsigned *savepoints) {
    const uint64_t choice = sim_below(100);
    /* There the guard may let reads go on, each by itself. */
    if (client->options.guarded && client->status == 'E' &&
        transaction->exchanges[0]->statement == &sim_begin_by_savepoint)
        return;
    if (*savepoints > 0 && choice < (client->status == 'E' ? 80 : 25))
        (void)sim_submit_one(client, transaction, &sim_rollback_to);
    else if (*savepoints > 0 && choice < 35)
        *savepoints -= sim_submit_one(client, transaction, &sim_release) == SIM_DONE;
    else if (choice < 18)
        *savepoints += sim_submit_one(client, transaction, &sim_savepoint) == SIM_DONE;
    else if (choice >= 88)
        sim_use_cursor(client, transaction);
    else
        run_statements(client, transaction, demanded, choice >= 80 ? 2 : 1);
}

static void end_transaction(sim_client *client, sim_transaction *transaction) {
    if (transaction->exchanges[0]->statement == &sim_begin_by_savepoint && client->status == 'T')
        (void)sim_submit_one(client, transaction, &sim_commit_by_release);
    /* A RELEASE whose commit is in doubt may fail its transaction, but no ROLLBACK undoes that. */
    const unsigned attempts = transaction->state != 0 ? 0 : ATTEMPTS_TO_END;
    for (unsigned i = 0; i < attempts && is_inside(client) && !sim_one_in(40); i++)
        (void)sim_submit_one(client, transaction, sim_one_in(5) ? &sim_rollback : &sim_commit);
    if (is_inside(client)) {
        sim_client_disconnect(client);
        sim_tally("transactions ended by hanging up");
    }
}

/* The reply to a query of the session's own state, or NULL if a fault has struck. */
static sim_exchange *ask_session(sim_client *client, const sim_statement *query) {
    sim_transaction *aside = sim_next_transaction(client);
    return sim_submit_one(client, aside, query) == SIM_DONE ? aside->exchanges[0] : NULL;
}

/* Returns false if a fault has left the session's state in doubt. */
static bool surround(sim_client *client, sim_surroundings *surroundings) {
    surroundings->has_scratch = sim_one_in(3);
    for (const sim_statement *each = sim_new_scratch; surroundings->has_scratch && each->sql;
         each++)
        if (!sim_client_command(client, each->sql))
            return false;
    if (sim_one_in(2)) {
        const sim_exchange *counts = ask_session(client, &sim_counts_query);
        if (!counts)
            return false;
        memcpy(surroundings->counts, counts->reply.value, SIM_TEXT_BYTES);
    }
    surroundings->defers_keys = client->options.user == 0 && sim_one_in(4);
    return !surroundings->defers_keys || sim_client_command(client, SIM_DEFER_KEYS);
}

static void begin_transaction(sim_client *client, sim_transaction *transaction, bool concurrently) {
    static const sim_statement *const ways[] = {&sim_begin,
                                                &sim_begin,
                                                &sim_begin,
                                                &sim_begin_concurrent,
                                                &sim_begin_concurrent,
                                                &sim_begin_concurrent,
                                                &sim_begin_immediate,
                                                &sim_begin_immediate,
                                                &sim_begin_by_savepoint};
    const sim_statement *begin =
        concurrently ? &sim_begin_concurrent : ways[sim_below(SL_COUNT(ways))];
    sim_surroundings *surroundings = &transaction->surroundings;
    transaction->concurrent =
        begin == &sim_begin_concurrent || (begin == &sim_begin && client->options.concurrent);
    if (sim_submit_one(client, transaction, begin) != SIM_DONE && surroundings->defers_keys)
        sim_client_disconnect(client); /* or the pragma might hold for its next statement */
    if (client->options.native && !*surroundings->counts)
        memcpy(surroundings->counts, client->counts, SIM_TEXT_BYTES);
}

/* Neither a replay nor a conflict may show in what the transaction leaves in its session. */
static void look_back(sim_client *client, sim_transaction *transaction) {
    const sim_reply *last = &transaction->exchanges[transaction->count - 1]->reply;
    if (client->status != 'I' || (last->outcome != SIM_DONE && !last->conflict))
        return;
    if (transaction->surroundings.has_scratch)
        transaction->afterwards = ask_session(client, &sim_scratch_query);
    else if (!client->options.native && sim_is_counted(transaction))
        transaction->afterwards = ask_session(client, &sim_counts_query);
}

/* A greedy one invites a conflict. Returns NULL if a fault kept it from beginning. */
static const sim_transaction *run_transaction(sim_client *client, bool greedy) {
    sim_surroundings surroundings = {0};
    if (!client->cursor && !surround(client, &surroundings)) {
        sim_client_disconnect(client);
        return NULL;
    }
    sim_transaction *transaction = sim_next_transaction(client);
    transaction->surroundings = surroundings;
    begin_transaction(client, transaction, greedy || (client->racing && sim_one_in(2)));
    const unsigned demanded =
        SIM_IN_TRANSACTION | (sim_one_in(client->racing ? 6 : 2) ? SIM_ANY : SIM_CALM);
    /* In the default mode only what comes before the first write is replayed. */
    if (is_inside(client) && !transaction->concurrent && sim_one_in(2))
        run_statements(client, transaction, demanded | SIM_READING, 1);
    unsigned savepoints = 0;
    for (uint64_t left = 1 + sim_below(greedy ? 2 : 6); left > 0 && is_inside(client); left--)
        continue_transaction(client, transaction, demanded, &savepoints);
    if (greedy && client->status == 'T' &&
        sim_submit_one(client, transaction, &sim_greedy_change) == SIM_DONE)
        sim_sleep(GREEDY_PAUSE_US);
    end_transaction(client, transaction);
    look_back(client, transaction);
    sim_oracle_judge(transaction);
    /* A PostgreSQL client's cursor has ended with its transaction. */
    if (client->cursor && (!client->options.native || client->racing))
        sim_end_cursor(client);
    sim_tally("explicit transactions");
    return transaction;
}

/* Nothing can help a session whose cursor keeps it on an old snapshot. */
void sim_run_transaction(sim_client *client) {
    for (unsigned conflicts = 0; client->status == 'I'; conflicts++) {
        const bool pinned = client->cursor != NULL;
        const sim_transaction *transaction =
            run_transaction(client, client->racing && conflicts > 0);
        if (transaction && !pinned && conflicts == CONFLICTS_IN_A_ROW_MAX)
            sim_tally("transactions after three conflicts");
        if (!transaction || pinned || sim_first_conflict(transaction) == transaction->count)
            return;
        if (conflicts == CONFLICTS_IN_A_ROW_MAX)
            sim_condemn(transaction, "a session starves");
    }
}
