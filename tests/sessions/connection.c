#include "tests/sessions/connection.h"

#include "server/admin/admin.h"
#include "tests/sessions/host.h"
#include "tests/sessions/scheduler.h"
#include "tests/sessions/users.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/memory.h"

#include <string.h>

#define HEADER_BYTES 5

/* One direction. It holds one send at a time, and its sender waits until that has been read. */
typedef struct {
    sl_reader unread;
    uint64_t left_at;
} stream;

struct sim_connection {
    sim_task *session;
    unsigned user;
    sl_session *running;  /* while an eviction can find it */
    sim_connection *next; /* among those that are being served */
    sim_transaction *const *writer;
    bool closed; /* by either end */
    stream requests;
    stream replies;
    sl_writer sent;     /* what `requests` points into */
    sl_writer received; /* the latest message's body */
};

static sim_connection *served;

static bool await_bytes(sim_connection *connection, const stream *from) {
    while (from->unread.left == 0 && !connection->closed)
        sim_wait(connection);
    return from->unread.left > 0;
}

static bool read_bytes(sim_connection *connection, stream *from, void *out, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        if (!await_bytes(connection, from))
            return false;
        part = SL_MIN(size - done, from->unread.left);
        sl_get_bytes(&from->unread, (uint8_t *)out + done, part);
        sim_wake(connection);
    }
    return true;
}

static void hang_up(sim_connection *connection) {
    connection->closed = true;
    sim_wake(connection);
}

/* --- The server's end. After a crash it only unwinds, and no byte passes. --- */

static sl_status server_receive(void *context, void *out, size_t size) {
    sim_connection *connection = context;
    if (sim_one_in(8))
        sim_sleep(sim_below(500));
    const bool read = read_bytes(connection, &connection->requests, out, size);
    return read && !sim_host_has_crashed() ? SL_OK : SL_IO;
}

/* Only a session that stays awake asks. Its client cannot run meanwhile, so chance answers. */
static bool server_has_input(void *context, int timeout_ms) {
    (void)context, (void)timeout_ms;
    return sim_one_in(4);
}

static sl_status server_send(void *context, const void *data, size_t size) {
    sim_connection *connection = context;
    if (connection->closed || sim_host_has_crashed())
        return SL_IO;
    connection->replies = (stream){sl_reader_of(data, size), sim_host_anchored()};
    sim_wake(connection);
    while (connection->replies.unread.left > 0 && !connection->closed)
        sim_wait(connection);
    connection->replies = (stream){0};
    return SL_OK;
}

/* As the listener does, it closes the connection too. */
static void evict(const uint8_t *key_hash) {
    for (sim_connection *each = served; each; each = each->next) {
        const sl_user *user = &each->running->user;
        if (key_hash ? memcmp(user->key_hash, key_hash, SL_KEY_HASH_BYTES) == 0 : !user->owner) {
            sl_session_evict(each->running);
            hang_up(each);
        }
    }
}

static void run_session(sim_connection *connection, sl_session *session) {
    connection->running = session;
    connection->next = served;
    served = connection;
    sl_session_run(session);
    sim_connection **link = &served;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
}

static bool identify(sl_session *session, unsigned user) {
    uint8_t key_hash[SL_KEY_HASH_BYTES];
    sim_user_key(user, key_hash);
    const sl_status status = sl_user_find(sl_instance_charter(session->instance), session->store,
                                          key_hash, &session->user);
    return status == SL_OK ? session->user.role != SL_ROLE_NOBODY
                           : sl_fatal_status(session, status);
}

static void serve(void *context) {
    sim_connection *connection = context;
    sl_instance *instance = sim_host_instance();
    sl_usage usage = {0};
    sl_meter_start(&usage, true);
    sim_host_adopt_thread(connection->writer);
    sl_wire wire = {.receive = server_receive,
                    .await_input = server_has_input,
                    .send = server_send,
                    .stream = connection,
                    .in = sl_meter_writer(),
                    .out = sl_meter_writer()};
    sl_session session = {
        .wire = &wire,
        .instance = instance,
        .store = sl_instance_standing(instance).store,
        .evict = evict,
        .administer = sl_admin_run,
    };
    sl_reader parameters;
    if (sl_wire_receive_startup(&wire, &parameters) == SL_OK &&
        identify(&session, connection->user) && sl_session_start(&session, parameters))
        run_session(connection, &session);
    sl_session_end(&session);
    sl_wire_free(&wire);
    sl_meter_stop();
    sim_host_adopt_thread(NULL);
    hang_up(connection);
}

/* --- The client's end --- */

sim_connection *sim_connect(unsigned user, sim_transaction *const *writer) {
    sim_connection *connection =
        sim_keep(&(sim_connection){.user = user, .writer = writer}, sizeof *connection);
    connection->session = sim_spawn(serve, connection);
    return connection;
}

void sim_disconnect(sim_connection *connection) {
    hang_up(connection);
    sim_join(connection->session);
    sl_writer_free(&connection->sent);
    sl_writer_free(&connection->received);
}

/* The client does not wait, since the server may answer before it has read everything. */
void sim_send(sim_connection *connection, sl_writer *messages) {
    sl_reader *unread = &connection->requests.unread;
    sl_writer all = {0};
    if (unread->left > 0)
        sl_put_bytes(&all, unread->at, unread->left);
    sl_put_bytes(&all, messages->data, messages->size);
    sl_writer_free(messages);
    sl_writer_free(&connection->sent);
    connection->sent = all;
    *unread = sl_reader_of(all.data, all.size);
    sim_wake(connection);
}

bool sim_receive(sim_connection *connection, sim_message *message) {
    uint8_t bytes[HEADER_BYTES];
    if (!await_bytes(connection, &connection->replies))
        return false;
    message->left_at = connection->replies.left_at;
    if (!read_bytes(connection, &connection->replies, bytes, sizeof bytes))
        return false;
    sl_reader header = sl_reader_of(bytes, sizeof bytes);
    message->type = sl_get_u8(&header);
    const uint32_t size = sl_get_u32(&header) - 4;
    SIM_REQUIRE(size < 1 << 24, "a reply is not well framed");
    connection->received.size = 0;
    uint8_t *body = sl_put_space(&connection->received, size + 1);
    message->body = sl_reader_of(body, size);
    return read_bytes(connection, &connection->replies, body, size);
}
