/* Power cuts at every step of a restore, and of a rekey. */
#pragma once

#include <stdint.h>

void sim_run_upkeep(uint64_t seed);
