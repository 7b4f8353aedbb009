/* Turns the server into its own baseline, in benchmark builds only: the linker (--wrap) sends these
 * calls of SQLite here, and the user's database becomes plain.db, in WAL mode with full syncs.
 *
 * Writers queue for the same turn as on the sealed store. Left to SQLite's busy handler they would
 * sleep and abort, and the baseline would lose for a reason that is not its storage. */
#define SQLITE_CORE 1 /* so that SQLite's names are its functions, and not macros */

#include "sqlite-vfs/store/turn.h"
#include "sqlite-vfs/vfs/vfs.h"

#include <stdlib.h>
#include <string.h>

#define PATH "plain.db"
#define CACHE_VARIABLE "BENCH_CACHE_KIB" /* for each connection */
#define BUSY_TIMEOUT_MS 5000

#define WRAPPED(name)                                                               \
    extern __typeof__(sqlite3_##name) real_##name __asm__("__real_sqlite3_" #name); \
    extern __typeof__(sqlite3_##name) plain_##name __asm__("__wrap_sqlite3_" #name)

WRAPPED(vfs_unregister);
WRAPPED(open_v2);
WRAPPED(file_control);
WRAPPED(step);
WRAPPED(close);

static sl_turn turn = {.mutex = PTHREAD_MUTEX_INITIALIZER};
static sqlite3_vfs *unix_vfs;

/* A session has a thread to itself, and up to two connections. */
static _Thread_local struct {
    const sqlite3 *db;
    const sl_vfs_hint *hint;
} hinted[2];
static _Thread_local const sqlite3 *turn_holder;

int plain_vfs_unregister(sqlite3_vfs *vfs) {
    if (strcmp(vfs->zName, "unix") == 0)
        unix_vfs = vfs;
    return real_vfs_unregister(vfs);
}

static int open_plain(sqlite3 **db, int flags) {
    char pragmas[128];
    sqlite3_snprintf(
        sizeof pragmas, pragmas,
        "pragma journal_mode = wal; pragma synchronous = full; pragma cache_size = -%s",
        getenv(CACHE_VARIABLE));
    const int code = real_open_v2(PATH, db, flags, "unix");
    if (code != SQLITE_OK)
        return code;
    sqlite3_busy_timeout(*db, BUSY_TIMEOUT_MS);
    return sqlite3_exec(*db, pragmas, NULL, NULL, NULL);
}

/* The last connection to close would delete the WAL, and the next run would pay to grow it. */
static void keep_open(void) {
    static sqlite3 *db;
    sqlite3_vfs_register(unix_vfs, 0);
    if (open_plain(&db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE) != SQLITE_OK ||
        sqlite3_exec(db, "select * from sqlite_schema", NULL, NULL, NULL) != SQLITE_OK)
        abort();
}

int plain_open_v2(const char *name, sqlite3 **db, int flags, const char *vfs) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strcmp(name, ":memory:") == 0)
        return real_open_v2(name, db, flags, vfs);
    pthread_once(&once, keep_open);
    return open_plain(db, flags);
}

static void give_turn(const sqlite3 *db) {
    if (db && db == turn_holder) {
        sl_turn_give(&turn);
        turn_holder = NULL;
    }
}

int plain_file_control(sqlite3 *db, const char *schema, int operation, void *argument) {
    if (operation == SL_FCNTL_HINT) {
        hinted[1] = hinted[0];
        hinted[0].db = db;
        hinted[0].hint = argument;
    } else if (operation == SL_FCNTL_SETTLE) {
        give_turn(db);
    } else {
        return real_file_control(db, schema, operation, argument);
    }
    return SQLITE_OK;
}

int plain_step(sqlite3_stmt *statement) {
    const sqlite3 *db = sqlite3_db_handle(statement);
    const size_t i = hinted[0].db != db;
    const sl_vfs_hint *hint = hinted[i].db == db ? hinted[i].hint : NULL;
    if (hint && hint->will_write && !turn_holder) {
        if (sl_turn_take(&turn, hint->patience) != SL_OK)
            return SQLITE_BUSY;
        turn_holder = db;
    }
    return real_step(statement);
}

int plain_close(sqlite3 *db) {
    const int code = real_close(db);
    give_turn(db);
    return code;
}
