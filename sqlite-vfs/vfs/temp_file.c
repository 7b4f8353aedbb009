/* Journals and temporary files, as SQLite sees a spill.
 *
 * While an oblivious database is open they stay in memory instead: the host would see which parts
 * of a spill are read, and SQLite does not say whose a temporary file is. */
#include "sqlite-vfs/oram/draft.h"
#include "sqlite-vfs/vfs/files.h"
#include "sqlite-vfs/vfs/spill.h"

typedef struct {
    sqlite3_file base;
    const sl_vfs *vfs;
    sl_spill *spill; /* NULL if the content is in `memory` */
    sl_draft memory;
    uint64_t metered_size; /* the most that it has held: truncating frees no memory */
} temp_file;

_Static_assert(sizeof(temp_file) <= sizeof(sl_database_file), "szOsFile covers both");

static sl_spill *spill_of(sqlite3_file *file) {
    return ((temp_file *)file)->spill;
}

static sl_draft *memory_of(sqlite3_file *file) {
    return &((temp_file *)file)->memory;
}

static uint64_t size_of(sqlite3_file *file) {
    return spill_of(file) ? sl_spill_size(spill_of(file)) : memory_of(file)->size_bytes;
}

static int report(sqlite3_file *file, sl_status status) {
    if (status != SL_OK)
        sqlite3_log(sl_sqlite_code(status), "sealite: %s", sl_message());
    return sl_vfs_result(((temp_file *)file)->vfs, status);
}

static sl_status meter(sqlite3_file *base, uint64_t size) {
    temp_file *file = (temp_file *)base;
    if (file->vfs->meter_temp_file)
        SL_TRY(file->vfs->meter_temp_file(file->metered_size, size));
    file->metered_size = size;
    return SL_OK;
}

static int temp_close(sqlite3_file *file) {
    sl_ignore(meter(file, 0)); /* only growth is refused */
    sl_spill_destroy(spill_of(file));
    sl_draft_reset(memory_of(file), 0);
    return SQLITE_OK;
}

static int temp_read(sqlite3_file *file, void *out, int size, sqlite3_int64 offset) {
    const int code = report(
        file, spill_of(file) ? sl_spill_read(spill_of(file), (uint64_t)offset, out, (size_t)size)
                             : sl_draft_read(memory_of(file), (uint64_t)offset, out, (size_t)size));
    if (code == SQLITE_OK && (uint64_t)(offset + size) > size_of(file))
        return SQLITE_IOERR_SHORT_READ;
    return code;
}

static int temp_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    if (!spill_of(file))
        return report(file, sl_draft_write(memory_of(file), (uint64_t)offset, data, (size_t)size));
    const uint64_t end = sl_blocks_for((uint64_t)(offset + size)) * SL_BLOCK_BYTES;
    const sl_status status = end > ((temp_file *)file)->metered_size ? meter(file, end) : SL_OK;
    if (status != SL_OK)
        return report(file, status);
    return report(file, sl_spill_write(spill_of(file), (uint64_t)offset, data, (size_t)size));
}

static int temp_truncate(sqlite3_file *file, sqlite3_int64 size) {
    return report(file, spill_of(file) ? sl_spill_truncate(spill_of(file), (uint64_t)size)
                                       : sl_draft_resize(memory_of(file), (uint64_t)size));
}

static int temp_size(sqlite3_file *file, sqlite3_int64 *size) {
    *size = (sqlite3_int64)size_of(file);
    return SQLITE_OK;
}

static int temp_lock(sqlite3_file *file, int level) {
    (void)file, (void)level;
    return SQLITE_OK;
}

static int temp_control(sqlite3_file *file, int operation, void *argument) {
    (void)file, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

int sl_temp_file_open(const sl_vfs *vfs, sqlite3_file *file) {
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = temp_close,
        .xRead = temp_read,
        .xWrite = temp_write,
        .xTruncate = temp_truncate,
        .xSync = sl_sync_nothing,
        .xFileSize = temp_size,
        .xLock = temp_lock,
        .xUnlock = temp_lock,
        .xCheckReservedLock = sl_nobody_reserved,
        .xFileControl = temp_control,
        .xSectorSize = sl_sector_size,
        .xDeviceCharacteristics = sl_device_characteristics,
    };
    *(temp_file *)file = (temp_file){.vfs = vfs, .memory.blocks.heap = sl_sqlite_heap()};
    if (!sl_open_files_any_oblivious() &&
        sl_spill_create(vfs->spill_directory, &((temp_file *)file)->spill) != SL_OK)
        return report(file, SL_NOMEM);
    file->pMethods = &methods;
    return SQLITE_OK;
}
