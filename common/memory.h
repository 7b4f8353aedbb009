/* Freeing and moving heap memory. Any buffer may have held a key or a row, so both wipe what they
 * give back, and no caller has to know whether its buffer was one of those. */
#pragma once

#include <stddef.h>

/* Overwrites memory that is not on the heap, in a way that the compiler cannot leave out. */
void sl_wipe(void *secret, size_t size);

/* As free and realloc, for memory from malloc or calloc. */
void sl_free(void *data);
void *sl_resize(void *data, size_t size);

/* As sl_free, for a large array of which only the first `used_bytes` were ever written. Wiping the
 * rest would make the system supply pages for it. */
void sl_free_used(void *data, size_t used_bytes);

typedef struct {
    void *data;
    size_t size;
} sl_local;

static inline void sl_wipe_local(const sl_local *local) {
    sl_wipe(local->data, local->size);
}

/* Wipes a local variable when its scope is left, by whichever way. */
#define SL_WIPE_ON_EXIT(variable)                   \
    __attribute__((cleanup(sl_wipe_local), unused)) \
    const sl_local variable##_wiped = {&(variable), sizeof(variable)}
