#include "tests/simulator/tally.h"

#include "common/bytes.h"
#include "tests/simulator/chance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    unsigned long count;
} total;

static total totals[128];
static size_t total_count;

static total *find(const char *name) {
    for (size_t i = 0; i < total_count; i++)
        if (strcmp(totals[i].name, name) == 0)
            return &totals[i];
    SIM_REQUIRE(total_count < SL_COUNT(totals), "too many kinds of event");
    totals[total_count].name = name;
    return &totals[total_count++];
}

void sim_tally(const char *name) {
    find(name)->count++;
}

unsigned long sim_total(const char *name) {
    return find(name)->count;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const total *)a)->name, ((const total *)b)->name);
}

void sim_print_totals(void) {
    qsort(totals, total_count, sizeof *totals, by_name);
    for (size_t i = 0; i < total_count; i++)
        printf("%9lu %s\n", totals[i].count, totals[i].name);
}
