#include "tests/sessions/host.h"

#include "common/host_file.h"
#include "server/engine/database.h"
#include "server/limits/limits.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/scheduler.h"
#include "tests/sessions/wrap.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/memory.h"
#include "tests/simulator/tally.h"

#include <stdio.h>
#include <string.h>

#define TEMP_FILES_MAX 16
#define LARGE_ALLOCATION_BYTES 4500 /* more than a page: a value, or a function's own memory */

/* A temporary file is the one file of a machine of its own, whose steps count as the host's. */
typedef struct {
    bool open;
    sim_machine machine;
} temp_file;

static struct {
    sl_charter charter;
    sl_store_options options;
    sl_instance *instance;
    uint8_t key[SL_KEY_BYTES];

    sim_faults faults;
    unsigned shortage; /* how many more allocations fail */
    sim_service service;
    sim_machine machine;
    bool superseded;
    sim_machine rival; /* the files of the copy that took over */
} host;

static temp_file temp_files[TEMP_FILES_MAX];

static _Thread_local sim_transaction *const *thread_writer; /* NULL but on a session's thread */
static _Thread_local bool in_oblivious_commit;

/* --- Faults --- */

/* Most allocations are small ones of SQLite's parser, and the large ones matter more. */
static bool allocation_fails(size_t size) {
    if (!thread_writer)
        return false;
    if (host.shortage == 0 &&
        sim_one_in(host.faults.allocation_odds / (size > LARGE_ALLOCATION_BYTES ? 40 : 1)))
        host.shortage = sim_one_in(4) ? 1 + (unsigned)sim_below(20) : 1;
    if (host.shortage == 0)
        return false;
    host.shortage--;
    host.machine.excuses |= SIM_STATUS(SL_NOMEM);
    sim_tally("failed allocations");
    return true;
}

/* Syncs and the counter are slow, so that other sessions get far while a commit is unanchored. */
static void observe(sim_machine *machine, const sim_step *step) {
    const bool quick = step->kind == SIM_READ || step->kind == SIM_WRITE;
    if (!quick)
        sim_sleep(sim_below(sim_one_in(8) ? 20000 : 2000));
    else if (sim_one_in(32))
        sim_sleep(sim_below(200));
    if (!host.machine.dead && sim_one_in(host.faults.crash_odds * (quick ? 256 : 1))) {
        host.machine.dead = true;
        sim_tally("crashes");
    }
    machine->dead = host.machine.dead;
    machine->full = host.machine.full;
    /* Reads and writes are many, above all in the oblivious mode, and the other steps matter more.
     */
    machine->fault_odds = host.faults.step_odds * (!quick ? 1 : host.charter.oblivious ? 100 : 4);
}

void sim_host_set_faults(sim_faults faults) {
    host.faults = faults;
    host.shortage = 0;
    char limits[80];
    (void)snprintf(limits, sizeof limits, "value_size=%s,session_memory=%s",
                   faults.small_values ? "64KiB" : "64MiB",
                   faults.little_memory ? "2MiB" : "256MiB");
    SIM_REQUIRE(sl_limits_configure(limits, false) == SL_OK, "%s", sl_message());
}

static void collect_excuses(sim_machine *machine) {
    if (machine->excuses)
        sim_tally("faults in temporary files");
    host.machine.excuses |= machine->excuses;
    machine->excuses = 0;
}

unsigned sim_host_take_excuses(void) {
    for (size_t i = 0; i < TEMP_FILES_MAX; i++)
        collect_excuses(&temp_files[i].machine);
    const unsigned excuses = host.machine.excuses;
    host.machine.excuses = 0;
    return excuses | (host.machine.sync_failed ? SIM_STATUS(SL_IO) | SIM_STATUS(SL_TAMPER) : 0) |
           (host.superseded ? SIM_STATUS(SL_SUPERSEDED) : 0) |
           (host.faults.little_memory ? SIM_STATUS(SL_NOMEM) : 0) |
           (host.faults.small_values ? SIM_TOO_BIG : 0);
}

/* --- The server's files and counter --- */

SIM_WRAP(sl_host_file_open_watched);
SIM_WRAP(sl_storage_open);
SIM_WRAP(sl_host_file_temporary);

sl_status wrap_sl_host_file_open_watched(const char *path, sl_file **out) {
    (void)path;
    *out = &host.machine.file_handles[SIM_COUNTER].base;
    return SL_OK;
}

/* The simulated service takes the place of the charter's file counter, which is never read. */
sl_status wrap_sl_storage_open(const char *directory, sl_counter *counter, sl_storage *storage) {
    (void)directory;
    sl_counter_close(counter);
    *storage = host.machine.storage;
    return SL_OK;
}

static void close_temp_file(sl_file *file) {
    ((temp_file *)((sim_file_handle *)file)->machine->context)->open = false;
}

sl_status wrap_sl_host_file_temporary(const char *directory, sl_file **out) {
    (void)directory;
    if (sim_one_in(host.faults.step_odds)) {
        host.machine.excuses |= SIM_STATUS(SL_IO);
        return sl_fail(SL_IO, "simulated failure to make a temporary file");
    }
    temp_file *file = temp_files;
    while (file->open)
        SIM_REQUIRE(++file < temp_files + TEMP_FILES_MAX, "too many temporary files are open");
    collect_excuses(&file->machine);
    *file = (temp_file){.open = true,
                        .machine = {.service = &host.service, .observe = observe, .context = file}};
    sim_machine_start(&file->machine);
    static sl_file_ops ops;
    ops = sim_file_ops;
    ops.close = close_temp_file;
    *out = file->machine.storage.blocks;
    (*out)->ops = &ops;
    sim_tally("temporary files");
    return SL_OK;
}

/* --- What the oracle learns of the store --- */

SIM_WRAP(sl_store_open);
SIM_WRAP(sl_txn_commit);
SIM_WRAP(sl_oram_commit);

sl_status wrap_sl_store_open(sl_storage storage, sl_store_options options,
                             const uint8_t key[SL_KEY_BYTES], sl_store **out) {
    SL_TRY(real_sl_store_open(storage, options, key, out));
    memcpy(host.key, key, SL_KEY_BYTES);
    sim_oracle_reopened(sim_host_anchored());
    return SL_OK;
}

static uint64_t database_version(sl_txn *txn) {
    sl_snapshot *base = sl_txn_base(txn);
    const uint64_t version = sl_snapshot_version(base, SL_VOLUME_DATABASE);
    sl_snapshot_release(base);
    return version;
}

/* Other commits change only the catalog, or where blocks are kept. */
sl_status wrap_sl_txn_commit(sl_txn *txn, uint64_t *sequence) {
    const uint64_t before = database_version(txn);
    SL_TRY(real_sl_txn_commit(txn, sequence));
    if (thread_writer &&
        (host.charter.oblivious ? in_oblivious_commit : database_version(txn) != before))
        sim_oracle_commit(*thread_writer, *sequence);
    else if (thread_writer && *thread_writer && (*thread_writer)->revokes)
        sim_oracle_revoke((*thread_writer)->revokes, *sequence);
    return SL_OK;
}

sl_status wrap_sl_oram_commit(sl_oram *oram) {
    in_oblivious_commit = sl_oram_has_changes(oram);
    const sl_status status = real_sl_oram_commit(oram);
    in_oblivious_commit = false;
    return status;
}

void sim_host_adopt_thread(sim_transaction *const *writer) {
    thread_writer = writer;
}

/* --- Starting and stopping --- */

static sl_status no_quote(const sl_platform *platform, const uint8_t *data, sl_writer *out) {
    (void)platform;
    sl_put_bytes(out, data, SL_REPORT_DATA_BYTES);
    return SL_OK;
}

static void no_announcement(sl_state state) {
    (void)state;
}

void sim_host_init(void) {
    SIM_REQUIRE(sl_database_init("simulated") == SL_OK, "%s", sl_message());
    sim_allocation_fails = allocation_fails;
}

void sim_host_reset(bool oblivious) {
    static const size_t cache_bytes[] = {64 << 10, 64 << 10, 4 << 20};
    memset(&host, 0, sizeof host);
    host.charter = (sl_charter){.owners = {{.name = "owner", .recovery_key = {9}}},
                                .owner_count = 1,
                                .threshold = 1,
                                .counter_kind = "file",
                                .oblivious = oblivious};
    host.options.cache_bytes = cache_bytes[sim_below(SL_COUNT(cache_bytes))];
    host.options.log_records = 4 + (uint32_t)sim_below(28);
    host.machine.service = &host.service;
    host.machine.observe = observe;
}

void sim_host_start(void) {
    static const sl_platform platform = {.quote = no_quote};
    const sl_instance_setup setup = {
        .platform = &platform,
        .charter = &host.charter,
        .data_directory = "simulated",
        .counter_location = "file:simulated",
        .store_options = host.options,
        .on_state = no_announcement,
    };
    sim_host_set_faults((sim_faults){0});
    host.machine.outage = 0;
    host.machine.full = false;
    sim_machine_start(&host.machine);
    const bool exists = host.service.present;
    SIM_REQUIRE(
        sl_instance_open(&setup, &host.instance) == SL_OK &&
            (exists || sl_instance_create(host.instance, &host.charter.owners[0], "") == SL_OK) &&
            sl_instance_standing(host.instance).store,
        "the database does not open: %s", sl_message());
}

/* The second copy only opens, which fences the first off. The next start uses its files. */
static void take_over(void) {
    sim_machine_fork(&host.rival, &host.machine, NULL);
    sim_machine_start(&host.rival);
    sl_store *store = NULL;
    SIM_REQUIRE(real_sl_store_open(host.rival.storage, host.options, host.key, &store) == SL_OK,
                "a second copy does not open: %s", sl_message());
    sl_store_close(store);
    sim_machine_stop(&host.rival);
    host.superseded = true;
    sim_tally("takeovers");
}

void sim_host_meddle(void) {
    if (host.faults.step_odds == 0 || host.machine.dead)
        return;
    if (sim_one_in(host.machine.full ? 5 : 12))
        host.machine.full = !host.machine.full;
    if (!host.superseded && sim_one_in(150))
        take_over();
}

void sim_host_stop(void) {
    sl_instance_close(host.instance);
    host.instance = NULL;
    for (size_t i = 0; i < TEMP_FILES_MAX; i++)
        SIM_REQUIRE(!temp_files[i].open, "a temporary file was never closed");
    (void)sim_host_take_excuses();
    if (host.superseded)
        memcpy(host.machine.files, host.rival.files, sizeof host.machine.files);
    host.superseded = false;
    if (sim_one_in(2))
        sim_machine_cut_power(&host.machine);
}

sl_instance *sim_host_instance(void) {
    return host.instance;
}

bool sim_host_is_oblivious(void) {
    return host.charter.oblivious;
}

bool sim_host_has_crashed(void) {
    return host.machine.dead;
}

bool sim_host_has_halted(void) {
    return host.machine.sync_failed || host.superseded;
}

uint64_t sim_host_anchored(void) {
    return host.service.value.sequence;
}
