#include "tests/sessions/client.h"

#include "tests/sessions/causes.h"
#include "tests/sessions/messages.h"
#include "tests/sessions/oracle.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CURSOR "cursor"

/* The reading of the replies to one request. */
typedef struct {
    sim_client *client;
    const sim_request *request;
    size_t index;                    /* of the exchange that the next reply is for */
    bool *prepares[SIM_REQUEST_MAX]; /* what each exchange's ParseComplete confirms, or NULL */
    uint8_t status_before;
    sim_exchange *failed;
    sim_exchange *last_answered;
    uint64_t last_answered_at;
} reading;

static sim_exchange *current(const reading *state) {
    return state->request->exchanges[SL_MIN(state->index, state->request->count - 1)];
}

static void tell(sim_transaction *transaction, uint64_t left_at) {
    transaction->told_at = SL_MIN(transaction->told_at, left_at);
}

/* Inside a transaction that the client has begun all is provisional, until the reply that ends it.
 */
static void note_content(const reading *state, const sim_message *message) {
    sim_transaction *transaction = current(state)->transaction;
    if (state->status_before == 'I' &&
        (!sim_is_explicit(transaction) || transaction->exchanges[0]->implied))
        tell(transaction, message->left_at);
}

static void note_end(const reading *state, const sim_message *message) {
    sim_exchange *exchange = current(state);
    exchange->reply.newest_state = sim_oracle_newest();
    exchange->reply.left_at = message->left_at;
}

static void note_answer(reading *state, const sim_message *message) {
    note_content(state, message);
    note_end(state, message);
    if (state->client->options.native && sim_is_counted(current(state)->transaction))
        memcpy(current(state)->reply.counts, state->client->counts, SIM_TEXT_BYTES);
    state->last_answered = current(state);
    state->last_answered_at = message->left_at;
}

static void on_complete(reading *state, sim_message *message) {
    SIM_REQUIRE(state->index < state->request->count && !state->failed,
                "the server completed a statement that it should not have run");
    sim_exchange *exchange = current(state);
    const char *tag = sl_get_string(&message->body);
    const char *last_word = strrchr(tag, ' ');
    exchange->reply.outcome = SIM_DONE;
    exchange->reply.count = last_word ? strtoll(last_word, NULL, 10) : -1;
    if (strcmp(tag, "ROLLBACK") == 0 && exchange->statement->kind == SIM_COMMIT &&
        state->status_before == 'E')
        exchange->statement = &sim_rollback;
    const sim_kind kind = exchange->statement->kind;
    if (state->status_before == 'E' && kind != SIM_ROLLBACK && kind != SIM_ROLLBACK_TO)
        sim_condemn(exchange->transaction, "a failed transaction went on");
    note_answer(state, message);
    state->index++;
}

static void on_error(reading *state, const sim_message *message) {
    sim_exchange *exchange = current(state);
    if (state->failed || exchange->reply.outcome == SIM_DONE) {
        sim_reply extra = {0};
        sim_get_error(message->body, &extra);
        printf("then %s %s\n", extra.sqlstate, extra.message);
        sim_condemn(exchange->transaction, "a statement was answered twice");
    }
    state->failed = exchange;
    state->last_answered = NULL;
    sim_get_error(message->body, &exchange->reply);
    note_end(state, message);
    sim_explain_error(state->client, exchange);
    if (exchange->reply.outcome == SIM_REFUSED)
        note_answer(state, message);
}

static void on_parameter(const reading *state, sim_message *message) {
    const char *name = sl_get_string(&message->body);
    const char *value = sl_get_string(&message->body);
    const char *sequence = strrchr(value, ':');
    if (strcmp(name, "sealite.changes") == 0)
        (void)snprintf(state->client->counts, SIM_TEXT_BYTES, "%s", value);
    /* A write that has failed counts no changes, and other statements repeat an earlier count. */
    if (strcmp(name, "sealite.changes") == 0 && *value != '0' &&
        current(state)->statement->kind == SIM_CHANGE)
        note_content(state, message);
    if (strcmp(name, "sealite.position") == 0 &&
        (!sequence || strtoull(sequence + 1, NULL, 10) > message->left_at))
        sim_condemn(current(state)->transaction, "a client was told of an unanchored position");
}

static void on_ready(reading *state, sim_message *message) {
    sim_client *client = state->client;
    client->status = sl_get_u8(&message->body);
    if (!state->failed && current(state)->implied) { /* only silence tells of that commit */
        current(state)->reply.outcome = SIM_DONE;
        note_answer(state, message);
    }
    if (client->status == 'I' && state->last_answered)
        tell(state->last_answered->transaction, state->last_answered_at);
    if (state->failed)
        sim_check_status(client, state->failed, state->status_before);
}

static void load(const reading *state) {
    sl_writer out = {0};
    sim_put_copy_data(&out, current(state));
    sim_send(state->client->connection, &out);
}

static void on_message(reading *state, sim_message *message) {
    sim_reply *reply = &current(state)->reply;
    switch (message->type) {
    case 'D':
        sim_get_row(message->body, state->client->options.native, reply);
        note_content(state, message);
        break;
    case 'd':
        sim_reply_add(reply, message->body.at, message->body.left);
        reply->rows++;
        note_content(state, message);
        break;
    case '1':
        if (state->index < SIM_REQUEST_MAX && state->prepares[state->index])
            *state->prepares[state->index] = true;
        break;
    case 'G':
        load(state);
        break;
    case 's':
        note_end(state, message);
        break;
    case 'C':
        on_complete(state, message);
        break;
    case 'E':
        on_error(state, message);
        break;
    case 'S':
        on_parameter(state, message);
        break;
    case 'Z':
        on_ready(state, message);
        break;
    default:
        SIM_REQUIRE(message->type && strchr("23HKNRTcn", message->type),
                    "a message of the unknown type %d", message->type);
    }
}

static void converse(reading *state, sl_writer *out) {
    sim_client *client = state->client;
    state->status_before = client->status;
    if (current(state)->implied)
        state->request->exchanges[state->index++]->reply.outcome = SIM_DONE;
    sim_causes_begin(client);
    sim_send(client->connection, out);
    sim_message message = {0};
    while (message.type != 'Z') {
        if (!sim_receive(client->connection, &message)) {
            sim_explain_loss(client, current(state));
            sim_client_disconnect(client);
            break;
        }
        on_message(state, &message);
    }
    client->witnessed = 0;
}

/* A statement that is prepared by name is compiled again as it runs, if the schema has changed. */
static void put_extended(reading *state, sl_writer *out, size_t index) {
    const sim_exchange *exchange = state->request->exchanges[index];
    const sim_statement *statement = exchange->statement;
    char name[24] = "";
    if (statement->weight > 0 && sim_one_in(2) && state->request->count == 1) {
        (void)snprintf(name, sizeof name, "s%td", statement - sim_statements);
        state->prepares[index] = &state->client->prepared[statement - sim_statements];
    }
    if (!*name || !*state->prepares[index]) {
        sim_put_close(out, 'S', name); /* an error may have taken back a ParseComplete */
        sim_put_parse(out, name, statement);
    }
    sim_put_bind(out, "", name, exchange, state->client->options.native);
    sim_put_execute(out, "", 0);
}

void sim_client_request(sim_client *client, const sim_request *request) {
    reading state = {.client = client, .request = request};
    for (size_t i = 0; i < request->count; i++) {
        const sim_statement *statement = request->exchanges[i]->statement;
        request->exchanges[i]->beside_cursor = client->cursor != NULL;
        if (sim_may_write(statement) || statement->kind == SIM_COMMIT)
            client->writer = request->exchanges[i]->transaction;
    }
    sl_writer out = {0};
    for (size_t i = 0; request->extended && i < request->count; i++)
        if (!request->exchanges[i]->implied)
            put_extended(&state, &out, i);
    if (request->extended)
        sim_put_sync(&out);
    else
        sim_put_simple(&out, request);
    sim_tally(request->extended ? "requests, extended" : "requests, simple");
    converse(&state, &out);
    client->writer = NULL;
}

/* For messages whose reply is not SQL's, and so is not judged. Returns whether there was no error.
 */
static bool converse_aside(sim_client *client, const char *about, sl_writer *out) {
    const sim_statement statement = {.sql = about};
    sim_exchange *exchange =
        sim_transaction_add(sim_transaction_new(sim_oracle_known(), 0), &statement);
    converse(&(reading){.client = client, .request = &(sim_request){{exchange}, .count = 1}}, out);
    if (exchange->reply.outcome == SIM_REFUSED)
        sim_condemn(exchange->transaction, "an error has no cause");
    return exchange->reply.outcome != SIM_FAILED && exchange->reply.outcome != SIM_IN_DOUBT &&
           client->status != SIM_LOST;
}

void sim_client_connect(sim_client *client) {
    memset(client->prepared, 0, sizeof client->prepared);
    client->connection = sim_connect(client->options.user, &client->writer);
    (void)snprintf(client->counts, sizeof client->counts, "0 0 0");
    sl_writer out = {0};
    sim_put_startup(&out, client->options);
    (void)converse_aside(client, "the start-up message", &out);
}

bool sim_client_command(sim_client *client, const char *text) {
    sl_writer out = {0};
    sim_put_query(&out, text);
    return converse_aside(client, text, &out);
}

void sim_client_fetch(sim_client *client, bool first, uint32_t rows) {
    sl_writer out = {0};
    if (first) {
        sim_put_close(&out, 'P', CURSOR);
        sim_put_parse(&out, "", client->cursor->statement);
        sim_put_bind(&out, CURSOR, "", client->cursor, client->options.native);
    }
    sim_put_execute(&out, CURSOR, rows);
    sim_put_sync(&out);
    const sim_request request = {{client->cursor}, .count = 1};
    converse(&(reading){.client = client, .request = &request}, &out);
}

void sim_client_close_cursor(sim_client *client) {
    sl_writer out = {0};
    sim_put_close(&out, 'P', CURSOR);
    sim_put_sync(&out);
    if (!converse_aside(client, "the closing of a cursor", &out))
        sim_client_disconnect(client); /* or it would stay on its snapshot */
}

void sim_client_disconnect(sim_client *client) {
    if (client->connection)
        sim_disconnect(client->connection);
    client->connection = NULL;
    client->status = SIM_LOST;
}
