/* A run fills a database, fills another in its place, and then replaces that one's keys. Before
 * each step a copy of the machine loses its power, and must be able to go on. */
#include "tests/simulator/upkeep.h"

#include "sqlite-vfs/store/link.h"
#include "sqlite-vfs/store/store.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/machine.h"
#include "tests/simulator/memory.h"
#include "tests/simulator/tally.h"

#include <string.h>

#define MUST(call) SIM_REQUIRE((call) == SL_OK, "%s: %s", #call, sl_message())
#define LARGE_BLOCKS 80 /* past one node, and past one step of a sweep */

typedef struct {
    uint8_t id[SL_ID_BYTES];
    uint8_t key[SL_KEY_BYTES];
    uint64_t blocks[SL_VOLUMES];
} database;

typedef struct {
    sim_machine machine;
    sim_service service;
} host;

typedef struct {
    database made;
    const database *replaced; /* or NULL */
    const sim_machine *replaced_host;
    bool repeated;
} birth;

typedef struct {
    database before;
    database after;
    bool replaced; /* the change of key has been acknowledged */
} rotation;

static sl_store_options options;

static database invent(void) {
    database out = {0};
    sim_fill(out.id, sizeof out.id);
    sim_fill(out.key, sizeof out.key);
    out.blocks[SL_VOLUME_DATABASE] = sim_below(LARGE_BLOCKS);
    out.blocks[SL_VOLUMES - 1] = 1 + sim_below(3);
    return out;
}

static void make_block(const database *db, unsigned volume, uint64_t index, uint8_t *out) {
    memset(out, (int)volume, SL_BLOCK_BYTES);
    memcpy(out, db->id, SL_ID_BYTES);
    memcpy(out + SL_ID_BYTES, &index, sizeof index);
}

static sl_status write_block(sl_txn *txn, const database *db, unsigned volume, uint64_t index) {
    uint8_t block[SL_BLOCK_BYTES];
    make_block(db, volume, index, block);
    return sl_txn_write(txn, volume, index * SL_BLOCK_BYTES, block, sizeof block);
}

static sl_status fill(void *db, sl_txn *txn) {
    for (unsigned v = SL_VOLUME_SPACE + 1; v < SL_VOLUMES; v++)
        for (uint64_t i = 0; i < ((const database *)db)->blocks[v]; i++)
            SL_TRY(write_block(txn, db, v, i));
    return SL_OK;
}

/* NULL if the key does not fit. */
static sl_store *open_whole(sim_machine *machine, const database *db) {
    sl_store *store = NULL;
    sl_snapshot *snapshot = NULL;
    const sl_status opened = sl_store_open(machine->storage, options, db->key, &store);
    if (opened == SL_LOCKED)
        return NULL;
    MUST(opened);
    MUST(sl_store_snapshot(store, &snapshot));
    for (unsigned v = SL_VOLUME_SPACE + 1; v < SL_VOLUMES; v++) {
        SIM_REQUIRE(sl_snapshot_size(snapshot, v) == db->blocks[v] * SL_BLOCK_BYTES, "wrong size");
        for (uint64_t i = 0; i < db->blocks[v]; i++) {
            uint8_t expected[SL_BLOCK_BYTES];
            uint8_t found[SL_BLOCK_BYTES];
            make_block(db, v, i, expected);
            MUST(sl_snapshot_read(snapshot, v, i * SL_BLOCK_BYTES, found, sizeof found));
            SIM_REQUIRE(memcmp(expected, found, sizeof found) == 0, "wrong content");
        }
    }
    sl_snapshot_release(snapshot);
    return store;
}

static void check_whole(sim_machine *machine, const database *db) {
    sl_store *store = open_whole(machine, db);
    SIM_REQUIRE(store, "the key does not open the database");
    sl_store_close(store);
}

static void start_after_cut(host *copy, const sim_machine *original) {
    sim_machine_fork(&copy->machine, original, &copy->service);
    sim_machine_cut_power(&copy->machine);
    sim_machine_start(&copy->machine);
}

static void cut_birth(sim_machine *machine, const sim_step *step);

static void give_birth(sim_machine *machine, birth *plan, bool with_cuts) {
    const sl_filling filling = {fill, &plan->made, plan->replaced ? plan->replaced->id : NULL};
    machine->observe = with_cuts ? cut_birth : NULL;
    machine->context = plan;
    MUST(sl_store_create_filled(machine->storage, options, plan->made.id, plan->made.key, NULL,
                                &filling));
    check_whole(machine, &plan->made);
    machine->observe = NULL;
}

static void check_replaced(const sim_machine *with_counter, const birth *plan) {
    host old;
    sim_machine_fork(&old.machine, with_counter, &old.service);
    old.machine.files[SIM_ROOT] = plan->replaced_host->files[SIM_ROOT];
    old.machine.files[SIM_BLOCKS] = plan->replaced_host->files[SIM_BLOCKS];
    sim_machine_start(&old.machine);
    check_whole(&old.machine, plan->replaced);
    sim_machine_stop(&old.machine);
    sim_tally("cuts after which the old database opened");
}

static void cut_birth(sim_machine *machine, const sim_step *step) {
    if (step->kind == SIM_READ)
        return;
    const birth *plan = machine->context;
    const size_t mark = sim_mark();
    host copy;
    start_after_cut(&copy, machine);
    sl_counter_value value;
    bool present = false;
    MUST(sl_counter_read(copy.machine.storage.counter, &value, &present));
    if (present && memcmp(value.database_id, plan->made.id, SL_ID_BYTES) == 0) {
        bool vacant = true;
        MUST(sl_store_is_vacant(copy.machine.storage, &vacant));
        SIM_REQUIRE(!vacant, "an anchored database could be overwritten");
        check_whole(&copy.machine, &plan->made);
        sim_tally("cuts after which the new database opened");
    } else {
        if (plan->replaced)
            check_replaced(&copy.machine, plan);
        birth again = {invent(), plan->replaced, plan->replaced_host, true};
        again.made.blocks[SL_VOLUME_DATABASE] %= 4;
        give_birth(&copy.machine, &again, !plan->repeated && sim_one_in(16));
    }
    if (plan->repeated)
        sim_tally("cuts in a repeated filling");
    sim_machine_stop(&copy.machine);
    sim_rewind(mark);
}

static sl_status ignore_progress(void *context, uint64_t done, uint64_t total) {
    (void)context;
    SIM_REQUIRE(done <= total, "more blocks are done than there are");
    return SL_OK;
}

static void cut_rotation(sim_machine *machine, const sim_step *step) {
    if (step->kind == SIM_READ)
        return;
    const rotation *plan = machine->context;
    const size_t mark = sim_mark();
    host copy;
    start_after_cut(&copy, machine);
    sl_store *store = open_whole(&copy.machine, &plan->before);
    SIM_REQUIRE(!(store && plan->replaced), "a replaced key opens the database");
    if (store)
        sim_tally("cuts that kept the old key");
    else
        store = open_whole(&copy.machine, &plan->after);
    SIM_REQUIRE(store, "neither key opens the database");
    if (plan->replaced) {
        sim_tally("cuts in resealing");
        MUST(sl_store_reseal(store, (sl_patience){0}, (sl_progress){ignore_progress, NULL}));
    }
    sl_store_close(store);
    sim_machine_stop(&copy.machine);
    sim_rewind(mark);
}

static unsigned count_opened(sl_file *file, sl_link_kind kind, const uint8_t *key) {
    const size_t size = kind == SL_LINK_ROOT ? SL_ROOT_BYTES : SL_BLOCK_BYTES;
    uint64_t end = 0;
    unsigned count = 0;
    MUST(sl_file_size(file, &end));
    for (uint64_t at = 0; at < end; at += size) {
        uint8_t bytes[SL_ROOT_BYTES];
        sl_link link;
        MUST(sl_file_read(file, at, bytes, size, NULL));
        count += sl_link_inspect(&link, kind, bytes) == SL_LINK_WHOLE &&
                 sl_link_unseal(&link, key, bytes) == SL_OK;
    }
    return count;
}

static unsigned count_links_opened(sl_storage storage, const uint8_t *key) {
    return count_opened(storage.root, SL_LINK_ROOT, key) +
           count_opened(storage.blocks, SL_LINK_RECORD, key);
}

static void rotate(sim_machine *machine, const database *db) {
    static const sl_envelope envelope;
    rotation plan = {.before = *db, .after = *db};
    sim_fill(plan.after.key, SL_KEY_BYTES);
    sl_store *store = open_whole(machine, db);
    sl_txn *txn = NULL;
    uint64_t sequence = 0;
    MUST(sl_txn_begin(store, (sl_patience){0}, &txn));
    MUST(write_block(txn, db, SL_VOLUMES - 1, 0));
    MUST(sl_txn_commit(txn, &sequence));
    MUST(sl_store_await(store, sequence));
    SIM_REQUIRE(count_links_opened(machine->storage, db->key) == 3, "no record is in the log");

    machine->observe = cut_rotation;
    machine->context = &plan;
    MUST(sl_txn_replace_key(txn, plan.after.key, &envelope));
    sl_txn_end(txn);
    plan.replaced = true;
    MUST(sl_store_reseal(store, (sl_patience){0}, (sl_progress){ignore_progress, NULL}));
    machine->observe = NULL;
    sl_store_close(store);

    host copy;
    start_after_cut(&copy, machine);
    SIM_REQUIRE(count_links_opened(copy.machine.storage, db->key) == 0, "the old key opens a link");
    check_whole(&copy.machine, &plan.after);
    sim_machine_stop(&copy.machine);
}

/* As `cp` leaves them, none of the files is durable. Once opened, they are the only ones. */
static void move(const sim_machine *machine, const database *db) {
    host moved;
    sim_machine_fork(&moved.machine, machine, &moved.service);
    for (sim_device device = SIM_ROOT; device <= SIM_BLOCKS; device++) {
        const sim_image *image = &machine->files[device].cached;
        moved.machine.files[device] = (sim_file){0};
        for (uint64_t i = 0; i < image->size / SL_BLOCK_BYTES; i++)
            sim_file_write(&moved.machine.files[device], i * SL_BLOCK_BYTES,
                           sim_content(image->pages[i]), SL_BLOCK_BYTES);
    }
    for (unsigned start = 0; start < 2; start++) {
        sim_machine_start(&moved.machine);
        check_whole(&moved.machine, db);
        sim_machine_stop(&moved.machine);
        sim_machine_cut_power(&moved.machine);
    }
}

void sim_run_upkeep(uint64_t seed) {
    sim_seed(seed);
    const size_t mark = sim_mark();
    options = (sl_store_options){.log_records = 1 + (uint32_t)sim_below(4)};
    sim_service service = {0};
    sim_machine first = {.service = seed % 2 ? &service : NULL};
    if (!first.service)
        sim_tally("runs on the file counter");
    birth creation = {.made = invent()};
    sim_machine_start(&first);
    give_birth(&first, &creation, true);
    sim_machine_stop(&first);

    sim_machine second = {.service = first.service};
    second.files[SIM_COUNTER] = first.files[SIM_COUNTER];
    birth restoration = {invent(), &creation.made, &first, false};
    sim_machine_start(&second);
    give_birth(&second, &restoration, true);
    move(&second, &restoration.made);
    rotate(&second, &restoration.made);
    sim_machine_stop(&second);
    sim_rewind(mark);
}
