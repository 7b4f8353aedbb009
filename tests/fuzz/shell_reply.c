/* What the server sends to the shell's library, through libpq. The input is a list of changes to a
 * good conversation: how many messages to keep, a type byte, a size, and a body to put in. */
#include "client/shell/launch.h"
#include "client/shell/report.h"
#include "tests/fuzz/fuzz.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sqlite3.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PORT "1"
#define MESSAGE(type, body) \
    { type, body, sizeof(body) - 1 }
/* The column x of type text. */
#define COLUMNS MESSAGE('T', "\0\1xtext\0\0\0\0\0\0\0\0\0\0\x11\xff\xff\0\0\0\1\0\1")
#define DESCRIPTION                                                 \
    MESSAGE('1', ""), MESSAGE('N', "SNOTICE\0CSL001\0M1 0 :a\0\0"), \
        MESSAGE('t', "\0\1\0\0\0\x11"), COLUMNS, MESSAGE('Z', "I")

typedef struct {
    uint8_t type;
    const void *body;
    size_t size;
} packet;

static const packet good[] = {
    MESSAGE('R', "\0\0\0\0"),
    MESSAGE('Z', "I"),
    DESCRIPTION,
    MESSAGE('2', ""),
    COLUMNS,
    MESSAGE('D', "\0\1\0\0\0\3\3hi"),
    MESSAGE('D', "\0\1\0\0\0\x09\1\0\0\0\0\0\0\0\7"),
    MESSAGE('S', "sealite.changes\0001 2 3\0"),
    MESSAGE('C', "SELECT 2\0"),
    MESSAGE('Z', "T"),
    DESCRIPTION,
    MESSAGE('2', ""),
    COLUMNS,
    MESSAGE('E', "SERROR\0CSL010\0Mdamaged\0e266\0o3\0\0"),
    MESSAGE('Z', "E"),
};

static char host[32];
static int listener, server = -1;
static sl_writer replies;
static sl_reader unsent;

/* In place of launch.c and report.c, which belong to the shell's process. */
const char *sh_remote_name(void) {
    return "remote";
}
bool sh_safe_mode(void) {
    return false;
}
void sh_report_refusal(const char *message) {
    CHECK(strlen(message) > 0);
}
void sh_report_failure(sl_status status, const char *message) {
    CHECK(status != SL_OK && message);
}
void sh_report_shown(const char *message) {
    CHECK(message);
}
void sh_report_next_statement(void) {
}
void sh_report_cut_short(void) {
}
bool sh_is_cut_short(void) {
    return false;
}
void sh_report_commit_in_flight(bool in_flight) {
    (void)in_flight;
}

PGconn *connect_here(const char *const *keys, const char *const *values, int expand)
    WRAP(PQconnectStartParams);
PGconn *connect_here(const char *const *keys, const char *const *values, int expand) {
    (void)keys, (void)values, (void)expand;
    char settings[128];
    (void)snprintf(settings, sizeof settings,
                   "host=%s port=" PORT " user=u sslmode=disable gssencmode=disable", host);
    PGconn *connection = PQconnectStart(settings);
    CHECK(PQstatus(connection) != CONNECTION_BAD);
    server = accept(listener, NULL, NULL);
    return connection;
}

/* Whenever the library waits, the server sends up to its next ReadyForQuery, or hangs up. */
int serve(struct pollfd *socket, nfds_t count, int timeout_ms) WRAP(poll);
int serve(struct pollfd *socket, nfds_t count, int timeout_ms) {
    (void)count, (void)timeout_ms;
    if (socket->events != POLLIN)
        return 1;
    const sl_reader start = unsent;
    for (uint8_t type = 0; unsent.left > 0 && type != 'Z';) {
        type = sl_get_u8(&unsent);
        sl_get_slice(&unsent, sl_get_u32(&unsent) - 4);
    }
    if (start.left > 0)
        (void)send(server, start.at, start.left - unsent.left, MSG_NOSIGNAL);
    else
        shutdown(server, SHUT_WR);
    return 1;
}

/* Nobody would answer. */
int cancel_nothing(void) WRAP(PQcancel);
int cancel_nothing(void) {
    return 0;
}

static void put(packet next) {
    sl_put_u8(&replies, next.type);
    sl_put_u32(&replies, (uint32_t)next.size + 4);
    sl_put_bytes(&replies, next.body, next.size);
}

/* Type 0 overwrites part of the next good message, 1 drops it, and any other adds a message. */
static void compose(sl_reader changes) {
    size_t next = 0;
    while (changes.left > 0 && next < SL_COUNT(good)) {
        for (size_t keep = sl_get_u8(&changes) % SL_COUNT(good); keep && next + 1 < SL_COUNT(good);
             keep--)
            put(good[next++]);
        const uint8_t type = sl_get_u8(&changes);
        const size_t size = sl_get_u8(&changes);
        sl_reader body = sl_get_slice(&changes, SL_MIN(size, changes.left));
        if (type > 1) {
            put((packet){type, body.at, body.left});
        } else if (type == 1) {
            next++;
        } else {
            put(good[next]);
            for (size_t back = sl_get_u8(&body) % (good[next++].size + 1); back && body.left;
                 back--)
                replies.data[replies.size - back] = sl_get_u8(&body);
        }
    }
    while (next < SL_COUNT(good))
        put(good[next++]);
}

static int read_row(void *rows, int count, char **values, char **names) {
    for (int i = 0; i < count; i++)
        CHECK(names[i] &&
              strlen(names[i]) + (values[i] ? strlen(values[i]) : 0) <= replies.size + 32);
    ++*(int *)rows;
    return 0;
}

/* The number of rows in two statements, and how the second ended. */
static int converse(sl_reader changes, int *code) {
    compose(changes);
    unsent = sl_reader_of(replies.data, replies.size);
    sqlite3 *db;
    int rows = 0;
    CHECK(sqlite3_open(sh_remote_name(), &db) == SQLITE_OK);
    for (int i = 0; i < 2; i++) {
        *code = sqlite3_exec(db, "SELECT :a", read_row, &rows, NULL);
        CHECK(sqlite3_errmsg(db));
        (void)sqlite3_total_changes64(db);
    }
    CHECK(sqlite3_close(db) == SQLITE_OK);
    close(server);
    sl_writer_free(&replies);
    return rows;
}

/* libpq itself loses a result when messages come out of order. */
__attribute__((visibility("default"))) const char *
suppressions(void) __asm__("__lsan_default_suppressions");
const char *suppressions(void) {
    return "leak:libpq.so";
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    (void)snprintf(host, sizeof host, "@sealite-fuzz-%d", getpid());
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int size =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s/.s.PGSQL." PORT, host + 1);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address,
               (socklen_t)(sizeof address.sun_family + 1 + (size_t)size)) == 0);
    CHECK(listen(listener, 1) == 0);

    /* No PG* variable of the developer's may send libpq elsewhere. */
    unsetenv("PGHOSTADDR");
    unsetenv("PGSERVICE");
    int code;
    CHECK(converse(sl_reader_of("", 0), &code) == 2 && code == SQLITE_IOERR);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int code;
    converse(sl_reader_of(data, SL_MIN(size, 4096)), &code); /* that much fits in the socket */
    return 0;
}
