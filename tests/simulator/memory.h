/* The simulator's own memory, and the failure of the product's allocations. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A copy that lasts until a rewind. Nothing kept is ever changed or freed singly, so copying a
 * disk or a state copies pointers only. */
void *sim_keep(const void *data, size_t size);

size_t sim_mark(void);

/* Drops all that was kept since `mark`. */
void sim_rewind(size_t mark);

/* Asked before each allocation, if set. */
extern bool (*sim_allocation_fails)(size_t size);
