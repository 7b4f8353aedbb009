/* Freeing and moving heap memory. Any buffer may have held a key or a row, so both wipe what they
 * give back, and no caller has to know whether its buffer was one of those. */
#pragma once

#include <stddef.h>

/* Overwrites memory that is not on the heap, in a way that the compiler cannot leave out. */
void sl_wipe(void *secret, size_t size);

/* As free and realloc, for memory from malloc or calloc. */
void sl_free(void *data);
void *sl_resize(void *data, size_t size);
