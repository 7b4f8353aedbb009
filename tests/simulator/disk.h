/* A simulated file: what reads see, what is durable, and the writes in between. It is a plain
 * value, so assigning it forks it. */
#pragma once

#include "sqlite-vfs/store/format.h"

#ifndef SIM_PAGES /* the most that a file can hold */
#define SIM_PAGES 512
#endif

typedef struct {
    uint8_t bytes[SL_BLOCK_BYTES];
} sim_page;

typedef struct {
    uint64_t size;
    const sim_page *pages[SIM_PAGES]; /* NULL is a hole */
} sim_image;

typedef struct sim_change sim_change;

typedef struct {
    sim_image cached;
    sim_image durable;
    const sim_change *unsynced; /* newest first */
} sim_file;

/* The content of `page`, which may be a hole. */
const sim_page *sim_content(const sim_page *page);

/* A copy of `page` with some bytes replaced. */
const sim_page *sim_patched(const sim_page *page, size_t offset, const void *data, size_t size);

void sim_image_resize(sim_image *image, uint64_t size);

/* Both stop at the end of the page that holds `offset`, and return how far they got. */
size_t sim_file_read(const sim_file *file, uint64_t offset, void *out, size_t size);
size_t sim_file_write(sim_file *file, uint64_t offset, const void *data, size_t size);

void sim_file_truncate(sim_file *file, uint64_t size);
void sim_file_sync(sim_file *file);

/* Keeps, drops or tears each unsynced change, and forgets them all: no later sync makes up for
 * it. Reads go on seeing the lost data until the cache is dropped, as on Linux. */
void sim_file_lose_unsynced(sim_file *file);
void sim_file_drop_cache(sim_file *file);
