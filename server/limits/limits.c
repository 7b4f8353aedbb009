#include "server/limits/limits.h"

#include "common/bytes.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define SECOND UINT64_C(1000)
#define MINUTE (60 * SECOND)
#define NONE (UINT64_C(1) << 62)
#define TEXT_BYTES 32

/* Largest first. */
typedef struct {
    const char *suffix;
    uint64_t factor;
} unit;

static const unit counts[] = {{"", 1}};
static const unit sizes[] = {{"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"", 1}};
static const unit times[] = {{"min", MINUTE}, {"s", SECOND}, {"ms", 1}};

typedef struct {
    const char *name;
    const unit *units;
    uint64_t value;
    uint64_t owners_value; /* 0 if it is the same */
    uint64_t least;
    uint64_t most;
    const char *sqlstate;
    const char *cause;
    const char *next_step;
} entry;

static entry entries[SL_LIMITS] = {
    [SL_LIMIT_CONNECTIONS] = {"connections", counts, 256, 0, 1, SL_SEATS_MAX, "53300",
                              "too many connections", "try again later"},
    [SL_LIMIT_USER_CONNECTIONS] = {"user_connections", counts, 64, NONE, 1, NONE, "53300",
                                   "too many connections of this user", "close some"},
    [SL_LIMIT_HANDSHAKES] = {"handshakes", counts, 64, 0, 1, SL_SEATS_MAX, "53300",
                             "too many connections are starting", "try again"},
    [SL_LIMIT_MESSAGE_SIZE] = {"message_size", sizes, 64 * MIB, SL_MESSAGE_MAX_BYTES, 64 * KIB,
                               SL_MESSAGE_MAX_BYTES, "54000", "a message is too large",
                               "send it in parts"},
    [SL_LIMIT_VALUE_SIZE] = {"value_size", sizes, 64 * MIB, SL_VALUE_MAX_BYTES, 64 * KIB,
                             SL_VALUE_MAX_BYTES, "54000", "string or blob too big",
                             "split the value or its row"},
    [SL_LIMIT_CALL_RESULT_SIZE] = {"call_result_size", sizes, 16 * MIB, 0, KIB, GIB, "54000",
                                   "the procedure's result is too large", "ask for fewer rows"},
    [SL_LIMIT_PREPARED_STATEMENTS] = {"prepared_statements", counts, 1000, NONE, 1, NONE, "53400",
                                      "too many prepared statements", "close some"},
    [SL_LIMIT_PORTALS] = {"portals", counts, 256, NONE, 1, NONE, "53400", "too many open portals",
                          "close some cursors"},
    [SL_LIMIT_SESSION_MEMORY] = {"session_memory", sizes, 256 * MIB, NONE, MIB, NONE, "53200",
                                 "out of memory for this session", "do less at once"},
    [SL_LIMIT_USER_MEMORY] = {"user_memory", sizes, 512 * MIB, NONE, MIB, NONE, "53200",
                              "out of memory for this user", "do less at once"},
    [SL_LIMIT_MEMORY] = {"memory", sizes, 4 * GIB, 0, 4 * MIB, NONE, "53200",
                         "out of memory for all sessions", "do less at once, or try again later"},
    [SL_LIMIT_STACK_SIZE] = {"stack_size", sizes, 512 * KIB, 0, 192 * KIB, 512 * KIB, "54001",
                             "the statement nests too deeply", "simplify it"},
    [SL_LIMIT_TEMP_SPACE] = {"temp_space", sizes, 4 * GIB, NONE, MIB, NONE, "53400",
                             "this user's temporary files are too large",
                             "sort or change less at once"},
    [SL_LIMIT_PINNED_SPACE] = {"pinned_space", sizes, GIB, 0, MIB, NONE, "72000",
                               "this session's snapshot was too old", "start again"},
    [SL_LIMIT_HANDSHAKE_TIME] = {"handshake_time", times, 30 * SECOND, 0, 100, NONE, "08006",
                                 "the connection took too long to start", "try again"},
    [SL_LIMIT_STATEMENT_TIME] = {"statement_time", times, 5 * MINUTE, NONE, 100, NONE, "57014",
                                 "the statement took too long",
                                 "do less at once, or have the host raise the limit"},
    [SL_LIMIT_IDLE_TRANSACTION_TIME] = {"idle_transaction_time", times, 5 * MINUTE, NONE, 100, NONE,
                                        "25P03", "the client stalled in a transaction",
                                        "start it again"},
    [SL_LIMIT_TURN_TIME] = {"turn_time", times, 10 * SECOND, NONE, 100, NONE, "25P04",
                            "the transaction kept other writers waiting", "write less at once"},
    [SL_LIMIT_IDLE_TURN_TIME] = {"idle_turn_time", times, 10 * SECOND, 0, 100, NONE, "25P03",
                                 "the client stalled in a transaction while others waited",
                                 "start it again"},
    [SL_LIMIT_UNKNOWN_CLIENT] = {"unknown_client", .sqlstate = "28000",
                                 .cause = "the client's certificate is not known to this "
                                          "database, or was revoked",
                                 .next_step = "ask an owner for a profile"},
    [SL_LIMIT_SHUTDOWN] = {"shutdown", .sqlstate = "57P01", .cause = "the server is shutting down",
                           .next_step = "connect again later"},
    [SL_LIMIT_CACHE_SIZE] = {"cache_size", sizes, 64 * MIB, .least = MIB, .most = 1024 * GIB},
    [SL_LIMIT_REPORT_TIME] = {"report_time", times, NONE, .least = 100, .most = NONE},
};

static atomic_uint_fast64_t refusals[SL_REFUSALS];

static const char *spell(const unit *units, uint64_t value, char text[TEXT_BYTES]) {
    while (value % units->factor != 0)
        units++;
    (void)snprintf(text, TEXT_BYTES, "%" PRIu64 "%s", value / units->factor, units->suffix);
    return value == NONE ? "none" : text;
}

static bool is(const char *text, size_t size, const char *word) {
    return word && strlen(word) == size && memcmp(text, word, size) == 0;
}

/* 0 if it is no value. */
static uint64_t read_value(const unit *units, const char *text, const char *end) {
    if (!isdigit((unsigned char)*text))
        return is(text, (size_t)(end - text), "none") ? NONE : 0;
    char *suffix = NULL;
    const uint64_t number = strtoull(text, &suffix, 10);
    for (; !is(suffix, (size_t)(end - suffix), units->suffix); units++)
        if (units->factor == 1)
            return 0;
    return number < NONE / units->factor ? number * units->factor : 0;
}

static sl_status apply(const char *text, size_t size, bool *given) {
    const size_t name_size = strcspn(text, "=,");
    sl_limit limit = SL_LIMIT_NONE;
    while (limit < SL_LIMITS && !(entries[limit].units && is(text, name_size, entries[limit].name)))
        limit++;
    if (limit == SL_LIMITS)
        return sl_fail(SL_INVALID, "there is no limit '%.*s'; docs/reference/limits.md lists them",
                       (int)name_size, text);
    entry *set = &entries[limit];
    const uint64_t value =
        name_size < size ? read_value(set->units, text + name_size + 1, text + size) : 0;
    char least[TEXT_BYTES];
    char most[TEXT_BYTES];
    if (value < set->least || value > set->most)
        return sl_fail(SL_INVALID, "the limit '%.*s' is not valid; give a value from %s to %s",
                       (int)size, text, spell(set->units, set->least, least),
                       spell(set->units, set->most, most));
    set->value = set->owners_value = value;
    given[limit] = true;
    return SL_OK;
}

static sl_status fit_enclave(bool memory_given) {
    entry *memory = &entries[SL_LIMIT_MEMORY];
    const uint64_t cache = sl_limit_value(SL_LIMIT_CACHE_SIZE);
    if (cache + (memory_given ? memory->value : memory->least) > SL_ENCLAVE_HEAP_BYTES)
        return sl_fail(SL_INVALID,
                       "the enclave has %" PRIu64 "MiB for memory and cache_size; lower them",
                       SL_ENCLAVE_HEAP_BYTES / MIB);
    if (!memory_given)
        memory->value = SL_ENCLAVE_HEAP_BYTES - cache;
    return SL_OK;
}

sl_status sl_limits_configure(const char *settings, bool in_enclave) {
    bool given[SL_LIMITS] = {0};
    for (const char *at = settings; at && *at;) {
        const size_t size = strcspn(at, ",");
        SL_TRY(apply(at, size, given));
        at += size + (at[size] == ',');
    }
    const uint64_t seats = SL_SEATS_MAX - SL_SPARE_SEATS;
    if (sl_limit_value(SL_LIMIT_CONNECTIONS) + sl_limit_value(SL_LIMIT_HANDSHAKES) > seats)
        return sl_fail(SL_INVALID,
                       "there are %" PRIu64 " threads for connections and handshakes; lower them",
                       seats);
    return in_enclave ? fit_enclave(given[SL_LIMIT_MEMORY]) : SL_OK;
}

uint64_t sl_limit_for(sl_limit limit, bool owner) {
    const entry *found = &entries[limit];
    return owner && found->owners_value ? found->owners_value : found->value;
}

const char *sl_limit_name(sl_limit limit) {
    return entries[limit].name;
}

sl_refusal sl_limit_refuse(sl_limit limit, bool owner) {
    const entry *found = &entries[limit];
    sl_refusal refusal = {.sqlstate = found->sqlstate};
    char value[TEXT_BYTES];
    char setting[3 * TEXT_BYTES] = "";
    if (found->units)
        (void)snprintf(setting, sizeof setting, " (limit %s=%s)", found->name,
                       spell(found->units, sl_limit_for(limit, owner), value));
    (void)snprintf(refusal.message, sizeof refusal.message, "%s%s; %s", found->cause, setting,
                   found->next_step);
    refusals[limit]++;
    return refusal;
}

uint64_t sl_limit_refusals(sl_limit limit) {
    return refusals[limit];
}
