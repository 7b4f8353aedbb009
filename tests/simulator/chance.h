/* The one source of chance, keys and salts included, so that a seed replays a run exactly.
 * Draw once per statement: compilers differ in the order in which they evaluate operands. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes over libsodium's randomness, and makes fatal signals print the seed. */
void sim_chance_install(void);
void sim_seed(uint64_t seed);

/* Reads a seed, or a number of runs, from the command line. */
bool sim_parse_number(const char *text, unsigned long *number);

uint64_t sim_below(uint64_t limit);
void sim_fill(void *out, size_t size);

/* Never true for 0. */
bool sim_one_in(unsigned odds);

/* Prints the seed and the reason, and exits. */
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
