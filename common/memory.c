#include "common/memory.h"

#include <assert.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void sl_wipe(void *secret, size_t size) {
    if (secret)
        explicit_bzero(secret, size);
}

void sl_free_used(void *data, size_t used_bytes) {
    assert(used_bytes <= malloc_usable_size(data));
    sl_wipe(data, used_bytes);
    free(data);
}

void sl_free(void *data) {
    sl_free_used(data, malloc_usable_size(data));
}

void *sl_resize(void *data, size_t size) {
    const size_t held = malloc_usable_size(data);
    if (data && size <= held && size >= held / 2)
        return data;
    void *moved = malloc(size);
    if (moved && data) {
        memcpy(moved, data, held < size ? held : size);
        sl_free(data);
    }
    return moved;
}
