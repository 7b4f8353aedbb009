/* The layout is that of SQLite's "Database File Format". */
#include "server/admin/btree.h"

#include <stdlib.h>

#define FILE_HEADER_BYTES 100
#define PAGE_SIZE_OFFSET 16
#define DEPTH_MAX 20 /* SQLite's own limit */

enum {
    PAGE_HAS_ROWIDS = 1,
    PAGE_IS_LEAF = 8,
};

sl_status sl_btree_prepare(sl_btree_walker *walker) {
    uint8_t bytes[5];
    SL_TRY(sl_snapshot_read(walker->snapshot, SL_VOLUME_DATABASE, PAGE_SIZE_OFFSET, bytes,
                            sizeof bytes));
    sl_reader reader = sl_reader_of(bytes, sizeof bytes);
    const uint32_t size = sl_get_u16(&reader);
    (void)sl_get_u16(&reader);
    walker->page_size = size == 1 ? 65536 : size;
    if (walker->page_size < 512)
        return sl_fail(SL_TAMPER, "the database has no header");
    walker->usable_size = walker->page_size - sl_get_u8(&reader);
    walker->pages_left = sl_snapshot_size(walker->snapshot, SL_VOLUME_DATABASE) / walker->page_size;
    return SL_OK;
}

static uint64_t get_varint(sl_reader *reader) {
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) {
        const uint8_t byte = sl_get_u8(reader);
        value = value << 7 | (byte & 0x7f);
        if (byte < 0x80)
            return value;
    }
    return value << 8 | sl_get_u8(reader);
}

/* Visits a page, and reads its first `size` bytes. If that is not possible they are zeros. */
static sl_status enter(sl_btree_walker *walker, uint32_t page, uint8_t *out, size_t size) {
    sl_status status = SL_TAMPER;
    if (page != 0 && walker->pages_left > 0) {
        walker->pages_left--;
        SL_TRY(walker->visit(walker->context, page));
        status = sl_snapshot_read(walker->snapshot, SL_VOLUME_DATABASE,
                                  (uint64_t)(page - 1) * walker->page_size, out, size);
    }
    if (status == SL_TAMPER)
        sl_wipe(out, size);
    return status == SL_TAMPER ? SL_OK : status;
}

static sl_status walk_overflow(sl_btree_walker *walker, sl_reader cell, bool has_rowid) {
    const uint64_t payload = get_varint(&cell);
    if (has_rowid)
        (void)get_varint(&cell);
    const uint32_t usable = walker->usable_size;
    const uint32_t most = has_rowid ? usable - 35 : (usable - 12) * 64 / 255 - 23;
    const uint32_t least = (usable - 12) * 32 / 255 - 23;
    if (payload <= most)
        return SL_OK;
    const uint64_t local = least + (payload - least) % (usable - 4);
    (void)sl_get_slice(&cell, local <= most ? local : least);
    for (uint32_t page = sl_get_u32(&cell); page != 0;) {
        uint8_t bytes[4];
        SL_TRY(enter(walker, page, bytes, sizeof bytes));
        sl_reader next = sl_reader_of(bytes, sizeof bytes);
        page = sl_get_u32(&next);
    }
    return SL_OK;
}

/* `buffers` has room for a page at each remaining level. */
static sl_status walk_page(sl_btree_walker *walker, uint32_t page, uint8_t *buffers, int depth) {
    if (depth == DEPTH_MAX)
        return SL_OK;
    SL_TRY(enter(walker, page, buffers, walker->usable_size));
    sl_reader header = sl_reader_of(buffers, walker->usable_size);
    (void)sl_get_slice(&header, page == 1 ? FILE_HEADER_BYTES : 0);
    const uint8_t kind = sl_get_u8(&header);
    (void)sl_get_u16(&header);
    const unsigned cell_count = sl_get_u16(&header);
    (void)sl_get_slice(&header, 3);
    if (kind == 0)
        return SL_OK;

    const bool leaf = kind & PAGE_IS_LEAF;
    uint8_t *below = buffers + walker->page_size;
    if (!leaf)
        SL_TRY(walk_page(walker, sl_get_u32(&header), below, depth + 1));
    for (unsigned i = 0; i < cell_count && !header.failed; i++) {
        sl_reader cell = sl_reader_of(buffers, walker->usable_size);
        (void)sl_get_slice(&cell, sl_get_u16(&header));
        if (!leaf)
            SL_TRY(walk_page(walker, sl_get_u32(&cell), below, depth + 1));
        if (leaf || !(kind & PAGE_HAS_ROWIDS))
            SL_TRY(walk_overflow(walker, cell, kind & PAGE_HAS_ROWIDS));
    }
    return SL_OK;
}

sl_status sl_btree_walk(sl_btree_walker *walker, uint32_t root_page) {
    uint8_t *buffers = malloc((size_t)DEPTH_MAX * walker->page_size);
    if (!buffers)
        return sl_fail_nomem();
    const sl_status status = walk_page(walker, root_page, buffers, 0);
    sl_free(buffers);
    return status;
}
