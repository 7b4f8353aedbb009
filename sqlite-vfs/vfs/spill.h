/* A private temporary file: a journal, a sort or a temporary table.
 *
 * The first megabyte stays in memory. The rest goes to the host, sealed under a key that dies with
 * the file, and comes back only if it is the latest version written. For one thread at a time. */
#pragma once

#include "common/status.h"

#include <stddef.h>
#include <stdint.h>

#define SL_SPILL_MEMORY_BYTES ((uint64_t)1 << 20)

typedef struct sl_spill sl_spill;

/* `directory` must outlive the spill. Nothing is made there until memory overflows. */
SL_RESULT sl_spill_create(const char *directory, sl_spill **out);
void sl_spill_destroy(sl_spill *spill);

uint64_t sl_spill_size(const sl_spill *spill);

/* Bytes past the end read as zeros. */
SL_RESULT sl_spill_read(sl_spill *spill, uint64_t offset, void *out, size_t size);
SL_RESULT sl_spill_write(sl_spill *spill, uint64_t offset, const void *data, size_t size);
SL_RESULT sl_spill_truncate(sl_spill *spill, uint64_t size);
