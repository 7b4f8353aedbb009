#include "tests/simulator/chance.h"

#include "common/bytes.h"

#include <inttypes.h>
#include <signal.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t state;
static char label[32];
static size_t label_size;

/* SplitMix64. */
static uint64_t draw(void) {
    uint64_t mixed = state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

void sim_seed(uint64_t seed) {
    state = seed;
    state = draw();
    label_size = (size_t)snprintf(label, sizeof label, "seed %" PRIu64 ": ", seed);
}

bool sim_parse_number(const char *text, unsigned long *number) {
    char *end = NULL;
    *number = strtoul(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0';
}

uint64_t sim_below(uint64_t limit) {
    return draw() % limit;
}

bool sim_one_in(unsigned odds) {
    return odds != 0 && sim_below(odds) == 0;
}

void sim_fill(void *out, size_t size) {
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        const uint64_t bits = draw();
        memcpy((uint8_t *)out + done, &bits, SL_MIN(sizeof bits, size - done));
    }
}

void sim_fail(const char *format, ...) {
    (void)fputs(label, stderr);
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
    _exit(1);
}

static void report_signal(int number) {
    static const char reason[] = "stopped by a signal\n";
    if (write(STDERR_FILENO, label, label_size) < 0 ||
        write(STDERR_FILENO, reason, sizeof reason - 1) < 0)
        _exit(1);
    _exit(128 + number);
}

static const char *implementation_name(void) {
    return "seeded";
}

static uint32_t draw_u32(void) {
    return (uint32_t)draw();
}

void sim_chance_install(void) {
    static randombytes_implementation seeded = {
        .implementation_name = implementation_name, .random = draw_u32, .buf = sim_fill};
    randombytes_set_implementation(&seeded);
    const int fatal[] = {SIGABRT, SIGSEGV, SIGFPE, SIGINT, SIGTERM};
    for (size_t i = 0; i < SL_COUNT(fatal); i++)
        (void)signal(fatal[i], report_signal);
}
