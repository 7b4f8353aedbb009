/* SQLite opens the files for sorts, temporary tables and VACUUM through the VFS that the connection
 * was opened with, and has no call to change that. Setting temp_store to MEMORY for the program
 * would drop its temporary tables, and need memory for a whole sort or VACUUM.
 *
 * So this replaces xOpen in the unix VFSes themselves. SQLite's manual asks programs not to change
 * a registered VFS, but SQLite looks the method up at each call, and the tests show that it does.
 * Named files go to the original method. A nameless one is private to its connection and is lost
 * when it is closed, so no program depends on what it looks like on the disk. */
#include "sqlite-vfs/extension/diversion.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A sealed temporary file, which may be larger than the room that SQLite makes for a unix one. */
typedef struct {
    sl_vfs vfs; /* the sealed VFS, but with this file's directory */
    char directory[PATH_MAX];
    max_align_t file[];
} sealed_file;

typedef struct {
    sqlite3_file base;
    sealed_file *sealed;
} diverted_file;

static _Atomic(const sl_vfs *) sealed_vfs;
static int (*unix_open)(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                        int *out_flags);

static sqlite3_file *inner(sqlite3_file *file) {
    return (sqlite3_file *)((diverted_file *)file)->sealed->file;
}

static int diverted_close(sqlite3_file *file) {
    const int code = inner(file)->pMethods->xClose(inner(file));
    sl_free(((diverted_file *)file)->sealed);
    return code;
}

static int diverted_read(sqlite3_file *file, void *out, int size, sqlite3_int64 offset) {
    return inner(file)->pMethods->xRead(inner(file), out, size, offset);
}

static int diverted_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    return inner(file)->pMethods->xWrite(inner(file), data, size, offset);
}

static int diverted_truncate(sqlite3_file *file, sqlite3_int64 size) {
    return inner(file)->pMethods->xTruncate(inner(file), size);
}

static int diverted_sync(sqlite3_file *file, int flags) {
    return inner(file)->pMethods->xSync(inner(file), flags);
}

static int diverted_size(sqlite3_file *file, sqlite3_int64 *size) {
    return inner(file)->pMethods->xFileSize(inner(file), size);
}

static int diverted_lock(sqlite3_file *file, int level) {
    return inner(file)->pMethods->xLock(inner(file), level);
}

static int diverted_unlock(sqlite3_file *file, int level) {
    return inner(file)->pMethods->xUnlock(inner(file), level);
}

static int diverted_check_reserved(sqlite3_file *file, int *reserved) {
    return inner(file)->pMethods->xCheckReservedLock(inner(file), reserved);
}

static int diverted_control(sqlite3_file *file, int operation, void *argument) {
    return inner(file)->pMethods->xFileControl(inner(file), operation, argument);
}

static int diverted_sector_size(sqlite3_file *file) {
    return inner(file)->pMethods->xSectorSize(inner(file));
}

static int diverted_characteristics(sqlite3_file *file) {
    return inner(file)->pMethods->xDeviceCharacteristics(inner(file));
}

static const sqlite3_io_methods diverted_methods = {
    .iVersion = 1,
    .xClose = diverted_close,
    .xRead = diverted_read,
    .xWrite = diverted_write,
    .xTruncate = diverted_truncate,
    .xSync = diverted_sync,
    .xFileSize = diverted_size,
    .xLock = diverted_lock,
    .xUnlock = diverted_unlock,
    .xCheckReservedLock = diverted_check_reserved,
    .xFileControl = diverted_control,
    .xSectorSize = diverted_sector_size,
    .xDeviceCharacteristics = diverted_characteristics,
};

/* The program may have chosen where temporary files go, which only an open unix file can tell. So
 * one is opened in `file`, asked, and closed again while it is still empty. */
static int find_directory(sqlite3_vfs *vfs, sqlite3_file *file, int flags, char out[PATH_MAX]) {
    int code = unix_open(vfs, NULL, file, flags, NULL);
    if (code != SQLITE_OK)
        return code;
    char *path = NULL;
    (void)file->pMethods->xFileControl(file, SQLITE_FCNTL_TEMPFILENAME, (void *)&path);
    (void)file->pMethods->xClose(file);
    file->pMethods = NULL;
    const char *slash = path ? strrchr(path, '/') : NULL;
    if (slash)
        sqlite3_snprintf(PATH_MAX, out, "%.*s", (int)(slash - path), path);
    else
        code = path ? SQLITE_IOERR_GETTEMPPATH : SQLITE_NOMEM;
    sqlite3_free(path);
    return code;
}

static int diverted_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                         int *out_flags) {
    const sl_vfs *model = sealed_vfs; /* reading it first also makes `unix_open` visible */
    if (name)
        return unix_open(vfs, name, file, flags, out_flags);
    file->pMethods = NULL;
    sealed_file *sealed = calloc(1, sizeof *sealed + (size_t)model->base.szOsFile);
    if (!sealed)
        return SQLITE_NOMEM;
    sealed->vfs = *model;
    sealed->vfs.spill_directory = sealed->directory;
    int code = find_directory(vfs, file, flags, sealed->directory);
    if (code == SQLITE_OK)
        code = model->base.xOpen(&sealed->vfs.base, NULL, (sqlite3_file *)sealed->file, flags,
                                 out_flags);
    if (code == SQLITE_OK)
        *(diverted_file *)file = (diverted_file){{&diverted_methods}, sealed};
    else
        sl_free(sealed);
    return code;
}

void sl_divert_temp_files(const sl_vfs *sealed) {
    static const char *const names[] = {"unix", "unix-none", "unix-dotfile", "unix-excl"};
    const sqlite3_vfs *first = sqlite3_vfs_find(names[0]);
    if (sealed_vfs || !first)
        return;
    unix_open = first->xOpen; /* they all share it */
    sealed_vfs = sealed;
    for (size_t i = 0; i < SL_COUNT(names); i++) {
        sqlite3_vfs *vfs = sqlite3_vfs_find(names[i]);
        if (vfs && vfs->xOpen == unix_open) /* other threads may be calling it */
            __atomic_store_n(&vfs->xOpen, diverted_open, __ATOMIC_RELEASE);
    }
}

bool sl_is_diverted(const sqlite3_vfs *vfs) {
    return vfs->xOpen == diverted_open;
}
