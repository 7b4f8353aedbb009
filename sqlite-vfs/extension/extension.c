/* libsealite_vfs.so: registers the VFS "sealite", and lets all of a process's connections to one
 * directory share one store. */
#include "sqlite-vfs/extension/directory.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

SQLITE_EXTENSION_INIT1

#define EXPOSURE \
    "the main database is not sealed, so temporary files may get this one's content in plaintext"

typedef struct shared_store {
    struct shared_store *next;
    sl_directory directory;
    uint8_t key[SL_KEY_BYTES];
    unsigned connections;
    bool writable;
} shared_store;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static shared_store *stores;
static int (*resolve_path)(sqlite3_vfs *vfs, const char *name, int size, char *out);

/* The name of the file that this thread opened last, until that file's first lock. */
static _Thread_local const char *just_opened;

static void lock_stores(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock_stores(void) {
    pthread_mutex_unlock(&mutex);
}

static bool is_same_file(int fd, const char *path) {
    struct stat held;
    struct stat named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static sl_status open_new(const sl_settings *settings, bool may_create, shared_store **out) {
    shared_store *shared = calloc(1, sizeof *shared);
    if (!shared)
        return sl_fail_nomem();
    const sl_status status = sl_directory_open(settings, may_create, &shared->directory);
    if (status != SL_OK) {
        sl_free(shared);
        return status;
    }
    memcpy(shared->key, settings->key, SL_KEY_BYTES);
    shared->next = stores;
    *out = stores = shared;
    sqlite3_log(SQLITE_NOTICE,
                "sealite: the counter %s protects against rollback only while it "
                "is out of the adversary's reach",
                settings->counter_path);
    return SL_OK;
}

static sl_status find_or_open(const sl_settings *settings, int flags, sl_attachment *out) {
    shared_store *shared = stores;
    while (shared && !is_same_file(shared->directory.directory_fd, settings->directory))
        shared = shared->next;
    if (!shared)
        SL_TRY(open_new(settings, flags & SQLITE_OPEN_CREATE, &shared));
    else if (sodium_memcmp(shared->key, settings->key, SL_KEY_BYTES) != 0)
        return sl_fail(SL_LOCKED, "the key does not open this database");
    else if (!is_same_file(shared->directory.counter_fd, settings->counter_path))
        return sl_fail(SL_COUNTER, "%s is not the counter that the database is open with",
                       settings->counter_path);
    shared->connections++;
    shared->writable |= (flags & SQLITE_OPEN_READWRITE) != 0;
    *out = (sl_attachment){shared->directory.store, shared->directory.oram, settings->budget};
    return SL_OK;
}

static void detach(sl_store *store) {
    lock_stores();
    shared_store **link = &stores;
    while ((*link)->directory.store != store)
        link = &(*link)->next;
    shared_store *shared = *link;
    if (--shared->connections == 0) {
        *link = shared->next;
        if (shared->writable)
            sl_ignore(sl_store_compact(store, (sl_patience){0})); /* the next close can do it */
        sl_directory_close(&shared->directory);
        sl_free(shared);
    }
    unlock_stores();
}

static sl_status check_mode(sl_mode wanted, const sl_attachment *found) {
    if (wanted == SL_MODE_UNSAID || (wanted == SL_MODE_OBLIVIOUS) == (found->oram != NULL))
        return SL_OK;
    detach(found->store);
    return sl_fail(SL_INVALID,
                   "the database is %s, and its mode is chosen at creation; to change it, "
                   "copy the data to a new one with VACUUM INTO",
                   found->oram ? "oblivious" : "not oblivious");
}

static sl_status attach(const char *name, int flags, sl_attachment *out) {
    just_opened = name;
    sl_settings settings;
    sl_status status = sl_settings_read(name, &settings);
    if (status == SL_OK) {
        lock_stores();
        status = find_or_open(&settings, flags, out);
        unlock_stores();
    }
    if (status == SL_OK)
        status = check_mode(settings.mode, out);
    sl_wipe(&settings, sizeof settings);
    return status;
}

static bool has_sealed_main(const char *name, sqlite3 *db) {
    sqlite3_vfs *vfs = NULL;
    if (!db || sqlite3_db_filename(db, "main") == name)
        return true;
    (void)sqlite3_file_control(db, "main", SQLITE_FCNTL_VFS_POINTER, (void *)&vfs);
    return vfs == sqlite3_vfs_find("sealite");
}

/* SQLite opens the files for sorts, temporary tables and VACUUM through the VFS of the connection's
 * main database, and gives an extension no way to change that.
 *
 * Only a file's first lock is looked at. An ATTACH takes that at once, to read the schema, and
 * holds the mutexes of all the connection's databases meanwhile, so that it is safe to ask about
 * them. */
static sl_status admit(const char *name, sqlite3 *db) {
    if (name != just_opened)
        return SL_OK;
    if (!has_sealed_main(name, db)) {
        if (sqlite3_uri_boolean(name, "strict_temp", 0))
            return sl_fail(SL_INVALID, "strict_temp=1 refuses the ATTACH: " EXPOSURE);
        sqlite3_log(SQLITE_WARNING, "sealite: " EXPOSURE);
    }
    just_opened = NULL;
    return SL_OK;
}

/* A forked child is a second process: it neither shares the stores nor keeps their locks alive. */
static void forget_stores_in_child(void) {
    for (; stores; stores = stores->next) {
        close(stores->directory.directory_fd);
        close(stores->directory.counter_fd);
    }
    unlock_stores();
}

/* Opening must not fail, so a path that cannot be resolved is left for `attach` to refuse. */
static int full_pathname(sqlite3_vfs *vfs, const char *name, int size, char *out) {
    const int code = resolve_path(vfs, name, size, out);
    if (code != SQLITE_CANTOPEN || strlen(name) >= (size_t)size)
        return code;
    memcpy(out, name, strlen(name) + 1);
    return SQLITE_OK;
}

/* Where SQLite itself would put temporary files. */
static const char *spill_directory(void) {
    const char *candidates[] = {getenv("SQLITE_TMPDIR"), getenv("TMPDIR"), "/var/tmp"};
    for (size_t i = 0; i < SL_COUNT(candidates); i++) {
        const char *copy =
            candidates[i] && access(candidates[i], W_OK | X_OK) == 0 ? strdup(candidates[i]) : NULL;
        if (copy)
            return copy;
    }
    return "/tmp";
}

static int register_vfs(char **error) {
    static sl_vfs vfs = {.attach = attach, .detach = detach, .admit = admit};
    if (vfs.spill_directory)
        return SQLITE_OK;
    if (sl_vfs_init(&vfs, "sealite") != SL_OK) {
        *error = sqlite3_mprintf("sealite: %s", sl_message());
        return SQLITE_ERROR;
    }
    if (pthread_atfork(lock_stores, unlock_stores, forget_stores_in_child) != 0)
        return SQLITE_NOMEM;
    resolve_path = vfs.base.xFullPathname;
    vfs.base.xFullPathname = full_pathname;
    vfs.spill_directory = spill_directory();
    return sqlite3_vfs_register(&vfs.base, 0);
}

__attribute__((visibility("default"))) int sqlite3_extension_init(sqlite3 *db, char **error,
                                                                  const sqlite3_api_routines *api);

int sqlite3_extension_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    (void)db;
    lock_stores();
    int code = SQLITE_ERROR;
    if (!sqlite3_api || sqlite3_api == api) {
        if (!sqlite3_api)
            SQLITE_EXTENSION_INIT2(api)
        code = register_vfs(error);
    } else {
        *error = api->mprintf("sealite: already loaded into another SQLite in this process");
    }
    unlock_stores();
    return code == SQLITE_OK ? SQLITE_OK_LOAD_PERMANENTLY : code;
}
