/* Runs whole sessions of the production server on a simulated disk, counter and allocator.
 * docs/internals/testing.md describes it. */
#include "tests/sessions/host.h"
#include "tests/sessions/oracle.h"
#include "tests/sessions/scheduler.h"
#include "tests/sessions/workload.h"
#include "tests/simulator/chance.h"
#include "tests/simulator/memory.h"
#include "tests/simulator/tally.h"

#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#define LIVES 3 /* of the server in one run, each until a crash or a restart */

/* Each kind of fault is often absent, so that it cannot excuse the errors of another. */
static sim_faults choose_faults(void) {
    static const unsigned step_odds[] = {0, 0, 20, 60, 200};
    static const unsigned allocation_odds[] = {0, 0, 1000, 4000};
    static const unsigned crash_odds[] = {0, 100, 400};
    sim_faults faults = {0};
    faults.step_odds = step_odds[sim_below(SL_COUNT(step_odds))];
    faults.allocation_odds = allocation_odds[sim_below(SL_COUNT(allocation_odds))];
    faults.crash_odds = crash_odds[sim_below(SL_COUNT(crash_odds))];
    faults.small_values = sim_one_in(5);
    faults.little_memory = sim_one_in(8);
    if (sim_host_is_oblivious()) /* each statement allocates many more blocks */
        faults.allocation_odds *= 8;
    return faults;
}

static void run(uint64_t seed, bool oblivious) {
    sim_seed(seed);
    sim_rewind(0);
    sqlite3_randomness(0, NULL); /* SQLite takes a new seed from the VFS */
    sim_scheduler_reset();
    sim_oracle_start();
    sim_host_reset(oblivious);
    sim_host_start();
    sim_create_schema();
    for (unsigned life = 0; life < LIVES; life++) {
        sim_host_set_faults(choose_faults());
        sim_run_clients();
        sim_host_stop();
        sim_host_start();
        sim_read_everything();
    }
    sim_host_stop();
    sim_oracle_stop();
}

int main(int argc, char **argv) {
    unsigned long first_seed = 0;
    unsigned long runs = 0;
    const bool oblivious = argc == 4 && strcmp(argv[1], "oblivious") == 0;
    if (argc != 4 || !(oblivious || strcmp(argv[1], "ordinary") == 0) ||
        !sim_parse_number(argv[2], &first_seed) || !sim_parse_number(argv[3], &runs)) {
        (void)fputs("usage: sessions ordinary|oblivious FIRST_SEED RUNS\n", stderr);
        return 2;
    }
    /* glibc would map each large reply afresh, page fault by page fault. */
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_ARENA_MAX, 1);
    sim_chance_install();
    sim_host_init();
    for (unsigned long i = 0; i < runs; i++)
        run(first_seed + i, oblivious);
    sim_print_totals();
    return 0;
}
