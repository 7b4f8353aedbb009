#include "tests/sessions/workload.h"

#include "tests/sessions/causes.h"
#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/scheduler.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

#define ACTIONS 14             /* of each client */
#define ACTIONS_IF_OBLIVIOUS 7 /* since many a commit writes the whole tree */
#define ACTIONS_IF_HALTED 3    /* since every write fails from then on */
#define ATTEMPTS_TO_END 4

static size_t clients_at_work;

/* An open cursor keeps its session on the snapshot that it began with. */
static sim_transaction *new_transaction(const sim_client *client) {
    const size_t oldest =
        client->cursor ? client->cursor->transaction->oldest_state : sim_oracle_known();
    return sim_transaction_new(oldest, sim_host_anchored());
}

static sim_exchange *add(sim_request *request, sim_transaction *transaction,
                         const sim_statement *statement) {
    if (request->count == 0)
        transaction->sent_from = transaction->count;
    return request->exchanges[request->count++] = sim_transaction_add(transaction, statement);
}

static bool is_copy(const sim_statement *statement) {
    return statement->kind == SIM_COPY_IN || statement->kind == SIM_COPY_OUT;
}

static void submit(sim_client *client, sim_request *request) {
    request->extended = !is_copy(request->exchanges[0]->statement) && sim_one_in(2);
    sim_sleep(sim_below(1500));
    sim_client_request(client, request);
}

static sim_outcome submit_one(sim_client *client, sim_transaction *transaction,
                              const sim_statement *statement) {
    sim_request request = {0};
    const sim_exchange *exchange = add(&request, transaction, statement);
    submit(client, &request);
    return exchange->reply.outcome;
}

typedef enum {
    ANY = 0,
    IN_TRANSACTION = 1,
    IN_COMPANY = 2,
    READING = 4,
    CHANGING = 8
} demands;

static const sim_statement *choose(const sim_client *client, unsigned demanded) {
    for (;;) {
        const sim_statement *statement = sim_choose_statement();
        const bool unfit = (client->cursor && (statement->alone || statement->kind == SIM_DDL)) ||
                           (demanded & IN_TRANSACTION && statement->alone) ||
                           (demanded & IN_COMPANY && is_copy(statement)) ||
                           (demanded & READING && sim_may_write(statement)) ||
                           (demanded & CHANGING && statement->kind != SIM_CHANGE);
        if (!unfit)
            return statement;
    }
}

/* --- Cursors --- */

static void end_cursor(sim_client *client) {
    sim_oracle_judge(client->cursor->transaction);
    if (client->status != SIM_LOST)
        sim_client_close_cursor(client);
    client->cursor = NULL;
}

/* `oldest_state` is that of the transaction around it. */
static void use_cursor(sim_client *client, size_t oldest_state) {
    const bool first = !client->cursor;
    if (first)
        client->cursor = sim_transaction_add(sim_transaction_new(oldest_state, sim_host_anchored()),
                                             &sim_cursor_query);
    else if (client->status == 'I')
        sim_tally("fetches outside a transaction");
    sim_sleep(sim_below(1500));
    sim_client_fetch(client, first, 1 + (uint32_t)sim_below(20));
    if (client->cursor->reply.outcome != SIM_UNANSWERED || sim_one_in(8))
        end_cursor(client);
}

/* --- Transactions --- */

static void run_alone(sim_client *client, const sim_statement *statement) {
    sim_transaction *transaction = new_transaction(client);
    (void)submit_one(client, transaction, statement);
    sim_oracle_judge(transaction);
}

/* Statements that each commit by themselves, of which one may write. */
static void run_pipeline(sim_client *client) {
    sim_request request = {0};
    const uint64_t writer = sim_below(3);
    for (unsigned i = 0; i < 3; i++)
        (void)add(&request, new_transaction(client),
                  choose(client, i == writer ? IN_COMPANY : IN_COMPANY | READING));
    submit(client, &request);
    for (size_t i = 0; i < request.count; i++)
        sim_oracle_judge(request.exchanges[i]->transaction);
}

/* The server begins that transaction at the first write. */
static void run_atomic_request(sim_client *client) {
    sim_transaction *transaction = new_transaction(client);
    sim_request request = {0};
    add(&request, transaction, &sim_begin)->implied = true;
    (void)add(&request, transaction, choose(client, IN_TRANSACTION | CHANGING));
    for (uint64_t left = 1 + sim_below(2); left > 0; left--)
        (void)add(&request, transaction, choose(client, IN_TRANSACTION | IN_COMPANY));
    add(&request, transaction, &sim_commit)->implied = true;
    submit(client, &request);
    if (client->status != 'I') /* its rollback has failed too */
        sim_client_disconnect(client);
    sim_oracle_judge(transaction);
    sim_tally("atomic requests");
}

static bool is_inside(const sim_client *client) {
    return client->status == 'T' || client->status == 'E';
}

static void continue_transaction(sim_client *client, sim_transaction *transaction,
                                 unsigned *savepoints) {
    const uint64_t choice = sim_below(100);
    if (*savepoints > 0 && choice < (client->status == 'E' ? 80 : 25))
        (void)submit_one(client, transaction, &sim_rollback_to);
    else if (*savepoints > 0 && choice < 35)
        *savepoints -= submit_one(client, transaction, &sim_release) == SIM_DONE;
    else if (choice < 18)
        *savepoints += submit_one(client, transaction, &sim_savepoint) == SIM_DONE;
    else if (choice >= 88)
        use_cursor(client, transaction->oldest_state);
    else
        (void)submit_one(client, transaction, choose(client, IN_TRANSACTION));
}

static void end_transaction(sim_client *client, sim_transaction *transaction) {
    for (unsigned i = 0; i < ATTEMPTS_TO_END && is_inside(client) && !sim_one_in(40); i++)
        (void)submit_one(client, transaction, sim_one_in(3) ? &sim_rollback : &sim_commit);
    if (is_inside(client)) {
        sim_client_disconnect(client);
        sim_tally("transactions ended by hanging up");
    }
}

static void run_transaction(sim_client *client) {
    sim_transaction *transaction = new_transaction(client);
    (void)submit_one(client, transaction, sim_one_in(3) ? &sim_begin_immediate : &sim_begin);
    unsigned savepoints = 0;
    for (uint64_t left = 1 + sim_below(6); left > 0 && is_inside(client); left--)
        continue_transaction(client, transaction, &savepoints);
    end_transaction(client, transaction);
    sim_oracle_judge(transaction);
    if (client->cursor && !client->options.native) /* it has ended with its transaction */
        end_cursor(client);
    sim_tally("explicit transactions");
}

/* --- Clients --- */

static void connect_anew(sim_client *client) {
    sim_options *options = &client->options;
    options->native = sim_one_in(2);
    options->guarded = options->native && sim_one_in(2);
    options->atomic = !options->native && sim_one_in(2);
    options->fresh_reads = sim_one_in(6);
    options->impatient = sim_one_in(8);
    sim_tally(options->native ? "connections, native" : "connections, PostgreSQL");
    sim_client_connect(client);
    /* With few pages in SQLite's cache, changes and sorts spill before their end. */
    if (client->status == 'I' && sim_one_in(2))
        sim_client_command(client, "PRAGMA cache_size = 5");
}

static void act(sim_client *client) {
    const uint64_t choice = sim_below(100);
    if (client->status != 'I') {
        sim_client_disconnect(client);
        if (client->cursor)
            end_cursor(client);
        connect_anew(client);
    } else if (choice < 22) {
        run_transaction(client);
    } else if (choice < 36) {
        (client->options.atomic ? run_atomic_request : run_pipeline)(client);
    } else if (client->options.native && choice < (client->cursor ? 66 : 42)) {
        use_cursor(client, sim_oracle_known());
    } else {
        run_alone(client, choose(client, ANY));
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
        end_cursor(client);
    clients_at_work--;
}

void sim_run_clients(void) {
    sim_client clients[SIM_CLIENTS_MAX] = {0};
    sim_task *tasks[SIM_CLIENTS_MAX];
    const size_t count = clients_at_work = 2 + sim_below(SIM_CLIENTS_MAX - 1);
    sim_causes_watch(clients, count);
    for (size_t i = 0; i < count; i++)
        tasks[i] = sim_spawn(run_client, &clients[i]);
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
    sim_transaction *transaction = new_transaction(client);
    (void)submit_one(client, transaction, &sim_begin);
    for (; statements->sql; statements++)
        if (submit_one(client, transaction, statements) != SIM_DONE)
            sim_condemn(transaction, "a statement failed on a server without faults");
    (void)submit_one(client, transaction, &sim_commit);
    sim_oracle_judge(transaction);
}

static void define_procedure(sim_client *client, const sim_statement *call) {
    sl_writer definition = {0};
    sl_writer command = {0};
    sim_put_definition(&definition, call);
    sl_put_text(&command, "SEALITE PROCEDURE DEFINE ");
    sl_put_hex(&command, definition.data, definition.size);
    sl_put_u8(&command, 0);
    sim_client_command(client, (const char *)command.data);
    sl_writer_free(&definition);
    sl_writer_free(&command);
}

void sim_create_schema(void) {
    sim_client client = {0};
    run_together(&client, sim_schema);
    for (const sim_statement *each = sim_statements; each->sql; each++)
        if (each->kind == SIM_CALL)
            define_procedure(&client, each);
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
