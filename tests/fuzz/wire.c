/* All that an authenticated client can send, from its start-up message on, to a real instance in
 * the current directory. Every reply must be well framed. FUZZ_MODE may be `oblivious`. */
#include "server/admin/admin.h"
#include "tests/fuzz/fuzz.h"

#include <sys/stat.h>

static sl_instance *instance;
static sl_charter charter = {.owners = {{.name = "owner", .recovery_key = {9}}},
                             .owner_count = 1,
                             .threshold = 1,
                             .counter_kind = "file"};

static sl_status no_quote(const sl_platform *platform, const uint8_t *data, sl_writer *out) {
    (void)platform;
    sl_put_bytes(out, data, SL_REPORT_DATA_BYTES);
    return SL_OK;
}

static void no_announcement(sl_state state) {
    (void)state;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    static const sl_platform platform = {.quote = no_quote};
    static const char *const files[] = {"fuzzed/root", "fuzzed/blocks", "fuzzed/counter"};
    const char *mode = getenv("FUZZ_MODE");
    charter.oblivious = mode && strcmp(mode, "oblivious") == 0;
    (void)mkdir("fuzzed", 0700);
    for (size_t i = 0; i < SL_COUNT(files); i++) {
        FILE *file = fopen(files[i], "w");
        CHECK(file && fclose(file) == 0);
    }
    const sl_instance_setup setup = {
        .platform = &platform,
        .charter = &charter,
        .data_directory = "fuzzed",
        .counter_location = "file:fuzzed/counter",
        .on_state = no_announcement,
    };
    CHECK_OK(sl_database_init("fuzzed"));
    CHECK_OK(sl_instance_open(&setup, &instance));
    CHECK_OK(sl_instance_create(instance, &charter.owners[0], ""));
    return 0;
}

static sl_status receive(void *input, void *out, size_t size) {
    sl_get_bytes(input, out, size);
    return ((sl_reader *)input)->failed ? SL_IO : SL_OK;
}

static bool await_input(void *input, int timeout_ms) {
    (void)input, (void)timeout_ms;
    return true;
}

static sl_status check_framing(void *input, const void *data, size_t size) {
    (void)input;
    for (sl_reader reader = sl_reader_of(data, size); reader.left > 0;) {
        const uint8_t type = sl_get_u8(&reader);
        (void)sl_get_slice(&reader, sl_get_u32(&reader) - 4);
        CHECK(!reader.failed && type != 0 && strchr("123CDEGHIKNRSTZcdnstu", type));
    }
    return SL_OK;
}

static int out_of_patience(void *steps) {
    return ++*(int *)steps > 20;
}

static void evict_nobody(const uint8_t *key_hash) {
    (void)key_hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sl_reader input = sl_reader_of(data, size);
    sl_wire wire = {
        .receive = receive, .send = check_framing, .await_input = await_input, .stream = &input};
    sl_session session = {
        .wire = &wire,
        .instance = instance,
        .user = {.name = "owner", .role = SL_ROLE_OWNER, .owner = &charter.owners[0]},
        .evict = evict_nobody,
        .administer = sl_admin_run,
        .store = sl_instance_standing(instance).store,
    };
    sl_reader parameters;
    int steps = 0;
    if (sl_wire_receive_startup(&wire, &parameters) == SL_OK &&
        sl_session_start(&session, parameters)) {
        sqlite3_progress_handler(session.own.db, 1000, out_of_patience, &steps);
        sqlite3_limit(session.own.db, SQLITE_LIMIT_LENGTH, 100000);
        sl_session_run(&session);
    }
    sl_session_end(&session);
    sl_wire_free(&wire);

    sl_txn *txn = NULL; /* whatever the session did, it has given up the writer's turn */
    CHECK_OK(sl_txn_begin(session.store, (sl_patience){0}, &txn));
    sl_txn_end(txn);
    return 0;
}
