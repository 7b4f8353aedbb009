#include "tests/sessions/workload.h"

#include "tests/sessions/causes.h"
#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/requests.h"
#include "tests/sessions/scheduler.h"
#include "tests/sessions/transactions.h"
#include "tests/sessions/users.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

#define ACTIONS 14             /* of each client */
#define ACTIONS_IF_OBLIVIOUS 7 /* since many a commit writes the whole tree */
#define ACTIONS_IF_HALTED 3    /* since every write fails from then on */

static size_t clients_at_work;

/* --- Requests outside a transaction --- */

static void run_alone(sim_client *client, const sim_statement *statement) {
    sim_transaction *transaction = sim_next_transaction(client);
    (void)sim_submit_one(client, transaction, statement);
    sim_oracle_judge(transaction);
}

/* Statements that each commit by themselves, of which one may write. */
static void run_pipeline(sim_client *client) {
    sim_request request = {0};
    const uint64_t writer = sim_below(3);
    for (unsigned i = 0; i < 3; i++)
        (void)sim_request_add(
            &request, sim_next_transaction(client),
            sim_choose(client, i == writer ? SIM_IN_COMPANY : SIM_IN_COMPANY | SIM_READING, 0));
    sim_submit(client, &request);
    for (size_t i = 0; i < request.count; i++)
        sim_oracle_judge(request.exchanges[i]->transaction);
}

/* The server begins that transaction at the first write. */
static void run_atomic_request(sim_client *client) {
    sim_transaction *transaction = sim_next_transaction(client);
    sim_request request = {0};
    sim_request_add(&request, transaction, &sim_begin)->implied = true;
    (void)sim_request_add(&request, transaction,
                          sim_choose(client, SIM_IN_TRANSACTION | SIM_CHANGING, 0));
    for (uint64_t left = 1 + sim_below(2); left > 0; left--)
        (void)sim_request_add(&request, transaction,
                              sim_choose(client, SIM_IN_TRANSACTION | SIM_IN_COMPANY, 0));
    sim_request_add(&request, transaction, &sim_commit)->implied = true;
    sim_submit(client, &request);
    if (client->status != 'I') /* its rollback has failed too */
        sim_client_disconnect(client);
    sim_oracle_judge(transaction);
    sim_tally("atomic requests");
}

/* --- Clients --- */

static void connect_anew(sim_client *client) {
    sim_options *options = &client->options;
    options->native = sim_one_in(2);
    options->guarded = options->native && sim_one_in(2);
    options->atomic = !options->native && sim_one_in(2);
    options->fresh_reads = sim_one_in(6);
    options->impatient = sim_one_in(8);
    options->concurrent = sim_one_in(3);
    options->user = sim_one_in(3) ? sim_user_in_office() : 0;
    sim_tally(options->native ? "connections, native" : "connections, PostgreSQL");
    sim_client_connect(client);
    /* With few pages in SQLite's cache, changes and sorts spill before their end. */
    options->small_cache = client->status == 'I' && sim_one_in(2) &&
                           sim_client_command(client, "PRAGMA cache_size = 5");
}

static void act(sim_client *client) {
    const uint64_t choice = sim_below(100);
    if (client->status != 'I') {
        sim_client_disconnect(client);
        if (client->cursor)
            sim_end_cursor(client);
        connect_anew(client);
    } else if (choice < 2 && client->options.user == 0 && !client->cursor) {
        sim_revoke_user(client);
    } else if (choice < (client->racing ? 85 : 22)) {
        sim_run_transaction(client);
    } else if (choice < 36) {
        (client->options.atomic ? run_atomic_request : run_pipeline)(client);
    } else if (client->options.native && choice < (client->cursor ? 66 : 42)) {
        sim_use_cursor(client, NULL);
    } else {
        run_alone(client, sim_choose(client, client->racing ? SIM_CALM : SIM_ANY, 0));
    }
}

static void run_client(void *argument) {
    sim_client *client = argument;
    unsigned left = sim_host_is_oblivious() ? ACTIONS_IF_OBLIVIOUS : ACTIONS;
    for (; left > 0 && !sim_host_has_crashed(); left--) {
        act(client);
        if (sim_host_has_halted())
            left = SL_MIN(left, ACTIONS_IF_HALTED);
    }
    sim_client_disconnect(client);
    if (client->cursor)
        sim_end_cursor(client);
    clients_at_work--;
}

void sim_run_clients(void) {
    sim_client clients[SIM_CLIENTS_MAX] = {0};
    sim_task *tasks[SIM_CLIENTS_MAX];
    const bool racing = !sim_host_is_oblivious() && sim_one_in(3);
    const size_t count = clients_at_work =
        racing ? SIM_CLIENTS_MAX : 2 + sim_below(SIM_CLIENTS_MAX - 1);
    sim_causes_watch(clients, count);
    for (size_t i = 0; i < count; i++) {
        clients[i].racing = racing;
        tasks[i] = sim_spawn(run_client, &clients[i]);
    }
    while (clients_at_work > 0) {
        sim_sleep(sim_below(20000));
        sim_host_meddle();
    }
    for (size_t i = 0; i < count; i++)
        sim_join(tasks[i]);
    sim_causes_watch(NULL, 0);
}

/* With no faults and no other session nothing excuses an error, so all of them are answered. */
static void run_together(sim_client *client, const sim_statement *statements) {
    sim_causes_watch(client, 1);
    sim_client_connect(client);
    sim_transaction *transaction = sim_next_transaction(client);
    (void)sim_submit_one(client, transaction, &sim_begin);
    for (; statements->sql; statements++)
        if (sim_submit_one(client, transaction, statements) != SIM_DONE)
            sim_condemn(transaction, "a statement failed on a server without faults");
    (void)sim_submit_one(client, transaction, &sim_commit);
    sim_oracle_judge(transaction);
}

static void define_procedure(sim_client *client, const sim_statement *call) {
    sl_writer definition = {0};
    sl_writer command = {0};
    sim_put_definition(&definition, call);
    sl_put_text(&command, "SEALITE PROCEDURE DEFINE ");
    sl_put_hex(&command, definition.data, definition.size);
    sl_put_u8(&command, 0);
    (void)sim_client_command(client, (const char *)command.data);
    sl_writer_free(&definition);
    sl_writer_free(&command);
}

void sim_create_schema(void) {
    sim_client client = {0};
    run_together(&client, sim_schema);
    for (const sim_statement *each = sim_statements; each->sql; each++)
        if (each->kind == SIM_CALL)
            define_procedure(&client, each);
    (void)sim_client_command(&client, "SEALITE SET foreign_keys on");
    sim_add_users(&client);
    sim_client_disconnect(&client);
    sim_causes_watch(NULL, 0);
}

void sim_read_everything(void) {
    sim_client client = {.options.native = true};
    run_together(&client, sim_contents);
    sim_client_disconnect(&client);
    sim_causes_watch(NULL, 0);
    sim_tally("reopenings read in full");
}
