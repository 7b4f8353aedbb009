/* Two fences stand between SQL and the host. The authorizer refuses, by name, whatever would reach
 * a file, load code or affect other connections. Behind it, ours is the only VFS, and it opens
 * only one database. */
#include "server/engine/database.h"

#include "server/engine/ambient.h"
#include "server/engine/changes.h"
#include "server/engine/expression_depth.h"
#include "server/engine/fts5_depth.h"
#include "server/engine/series.h"
#include "server/limits/mark.h"
#include "server/limits/meter.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DATABASE_NAME "sealite"
#define PARAMETERS_MAX 65535        /* the protocol counts them in 16 bits */
#define LIKE_PATTERN_MAX_BYTES 8000 /* matching recurses, and allocates nothing */

static sl_attachment served;
static atomic_bool expects_classes;

static sl_status attach(const char *name, int flags, sl_attachment *out) {
    (void)flags;
    if (!served.store || strcmp(name, DATABASE_NAME) != 0)
        return sl_fail(SL_INVALID, "the server has no other database");
    *out = served;
    return SL_OK;
}

static void detach(sl_store *store) {
    (void)store;
}

static sl_vfs vfs = {.attach = attach,
                     .detach = detach,
                     .meter_temp_file = sl_meter_temp_file,
                     .on_fault = sl_mark_fault};

/* The host must not be asked about a name that came from SQL. */
static int full_pathname(sqlite3_vfs *base, const char *name, int size, char *out) {
    (void)base;
    return snprintf(out, (size_t)size, "%s", name) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void *allocate(int size) {
    return sl_meter_resize(NULL, (size_t)size);
}

static void *reallocate(void *data, int size) {
    return sl_meter_resize(data, (size_t)size);
}

static int size_of(void *data) {
    return (int)malloc_usable_size(data);
}

static int round_up(int size) {
    return (size + 7) & ~7;
}

static int no_set_up(void *context) {
    (void)context;
    return SQLITE_OK;
}

/* SQLite's own statistics would put a lock around every allocation. Its lookaside would hide the
 * small ones, by which the meter learns how deep the stack is. And pages that it allocates in bulk
 * would look like one large value. */
static bool meter_memory(void) {
    static const sqlite3_mem_methods methods = {.xMalloc = allocate,
                                                .xFree = sl_meter_free,
                                                .xRealloc = reallocate,
                                                .xSize = size_of,
                                                .xRoundup = round_up,
                                                .xInit = no_set_up};
    return sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0) == SQLITE_OK &&
           sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0) == SQLITE_OK &&
           sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0) == SQLITE_OK &&
           sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) == SQLITE_OK;
}

sl_status sl_database_init(const char *spill_directory) {
    vfs.spill_directory = spill_directory;
    if (sqlite3_libversion_number() < 3040000 || !sqlite3_threadsafe())
        return sl_fail(SL_INVALID, "a thread-safe SQLite 3.40 or later is needed, not this %s",
                       sqlite3_libversion());
    if (!meter_memory())
        return sl_fail(SL_INVALID, "this SQLite does not let its memory be limited");
    SL_TRY(sl_vfs_init(&vfs, "sealite"));
    vfs.base.xFullPathname = full_pathname;
    sl_ambient_init(&vfs.base);
    while (sqlite3_vfs_find(NULL))
        sqlite3_vfs_unregister(sqlite3_vfs_find(NULL));
    sqlite3_vfs_register(&vfs.base, 1);
    return sl_fts5_depth_init();
}

void sl_database_serve(sl_store *store, sl_oram *oram) {
    served = (sl_attachment){.store = store, .oram = oram};
    sl_snapshot *snapshot = NULL;
    if (store && sl_store_snapshot(store, &snapshot) == SL_OK)
        expects_classes = sl_snapshot_size(snapshot, SL_VOLUME_CLASSES) > 0;
    sl_snapshot_release(snapshot);
}

static void caller(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    const sl_access *access = sqlite3_user_data(context);
    sqlite3_result_text(context, access ? access->user->name : NULL, -1, SQLITE_STATIC);
}

/* The one error text that a procedure's caller is always shown. */
static void refuse(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    sl_access *access = sqlite3_user_data(context);
    const char *message = (const char *)sqlite3_value_text(arguments[0]);
    if (access)
        access->refused = true;
    sqlite3_result_error(context, message ? message : "refused", -1);
}

static bool add_functions(sqlite3 *db, sl_access *access) {
    const int flags = SQLITE_UTF8 | SQLITE_INNOCUOUS;
    return sqlite3_create_function(db, "caller", 0, flags, access, caller, NULL, NULL) ==
               SQLITE_OK &&
           sqlite3_create_function(db, "refuse", 1, flags, access, refuse, NULL, NULL) ==
               SQLITE_OK &&
           sl_series_register(db) == SQLITE_OK;
}

/* PRAGMA case_sensitive_like gives the connection a like() of its own, and then sets flags on
 * whichever like() it finds. If the first step fails, because a statement is running or memory is
 * short, that is the one which all connections share. So the connection's own is made here first,
 * for the pragma to overwrite. */
static bool make_own_like(sl_access *access) {
    access->like_was_set = true;
    access->denial = "case_sensitive_like cannot change while a cursor is open";
    for (int count = 2; count <= 3; count++)
        if (sqlite3_create_function(access->db, "like", count, SQLITE_UTF8, NULL, refuse, NULL,
                                    NULL) != SQLITE_OK)
            return false;
    return true;
}

static bool is_named(const char *name, const char *wanted) {
    return sqlite3_stricmp(name, wanted) == 0;
}

/* The first page is always in use, so refuses_commit cannot flush it. SQLite loses it if it is a
 * quarter of the cache. A negative size is in KiB, and a page may have 64. */
static bool is_tiny_temporary_cache(const char *setting, const char *value, const char *database) {
    if (!value || !database || is_named(database, "main") ||
        !(is_named(setting, "cache_size") || is_named(setting, "default_cache_size")))
        return false;
    const long size = strtol(value, NULL, 0);
    return size > -5L * 65 && size < 5;
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *inner) {
    sl_access *access = context;
    const int code = sl_meter_has_stack(0)
                         ? sl_authorize(access, action, first, second, database, inner)
                         : SQLITE_DENY;
    if (code != SQLITE_OK || !access)
        return code;
    const char *setting = action == SQLITE_PRAGMA && second ? first : "";
    if (is_tiny_temporary_cache(setting, second, database))
        return SQLITE_IGNORE;
    access->may_defer_keys |= is_named(setting, "defer_foreign_keys");
    access->has_configured |=
        action == SQLITE_INSERT && access->stepping && sqlite3_strglob("*_config", first) == 0;
    access->never_replays |=
        (action == SQLITE_READ && is_named(first, "sqlite_stmt")) ||
        (action == SQLITE_ATTACH && !access->stepping) || /* VACUUM makes one too */
        (is_named(setting, "journal_mode") && database && !is_named(database, "main"));
    return is_named(setting, "case_sensitive_like") && !make_own_like(access) ? SQLITE_DENY : code;
}

/* If `in_file`, only a database that has outgrown its cache counts. */
static bool writes_beside_main(sqlite3 *db, bool in_file) {
    for (int i = 1; sqlite3_db_name(db, i); i++) {
        const char *name = sqlite3_db_name(db, i);
        sqlite3_file *file = NULL;
        if (sqlite3_txn_state(db, name) == SQLITE_TXN_WRITE &&
            sqlite3_file_control(db, name, SQLITE_FCNTL_FILE_POINTER, (void *)&file) == SQLITE_OK &&
            (!in_file || file->pMethods))
            return true;
    }
    return false;
}

const sl_snapshot *sl_database_snapshot(sqlite3 *db) {
    const sl_snapshot *snapshot = NULL;
    (void)sqlite3_file_control(db, "main", SL_FCNTL_SNAPSHOT, (void *)&snapshot);
    return snapshot;
}

static bool may_do_damage(const sl_access *access) {
    return access->user && access->user->role == SL_ROLE_OWNER && !access->as_definer &&
           !access->heeds_classes;
}

/* The connection may have begun before the first column got a class. */
static void commit_under_classes(sl_access *access) {
    const sl_snapshot *base = sl_database_snapshot(access->db);
    if (!base || sl_snapshot_size(base, SL_VOLUME_CLASSES) == 0 ||
        sqlite3_txn_state(access->db, "main") != SQLITE_TXN_WRITE)
        return;
    expects_classes = true;
    if (may_do_damage(access))
        sl_mark_fault(sl_fail(SL_BUSY, "database is locked: a column has just become keyed or "
                                       "public; run the transaction again"));
    else
        sl_changes_announce(access->heeds_classes ? &access->changes : NULL,
                            sl_snapshot_version(base, SL_VOLUME_DATABASE));
}

/* SQLite turns a commit that this refuses into a rollback. The store does not order the commits of
 * a temporary or attached database, so those wait here for whatever they may have copied. */
static int refuses_commit(void *context) {
    sl_access *access = context;
    /* If a commit changes nothing in a temporary file, SQLite may take the pages that earlier ones
     * changed for written, and lose them with its cache. A failure to write them leaves a mark. */
    if (access && writes_beside_main(access->db, true))
        (void)sqlite3_db_cacheflush(access->db);
    if (access && writes_beside_main(access->db, false) && !sl_marked())
        sl_database_settle(access);
    if (access && access->cancelled && *access->cancelled)
        sl_mark_cancellation();
    if (access) {
        sl_database_notice_failure(access);
        commit_under_classes(access);
    }
    return sl_marked() || (access && (*access->evicted || access->replaying));
}

static bool configure(sqlite3 *db, sl_vfs_hint *hint, sl_access *access) {
    const bool defensive = access && !may_do_damage(access);
    (void)sqlite3_file_control(db, "main", SL_FCNTL_HINT, hint); /* in memory there is no VFS */
    if (access)
        access->db = db;
    sqlite3_commit_hook(db, refuses_commit, access);
    sqlite3_limit(db, SQLITE_LIMIT_COLUMN, SL_COLUMNS_MAX);
    sqlite3_limit(db, SQLITE_LIMIT_VARIABLE_NUMBER, PARAMETERS_MAX);
    sqlite3_limit(db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, LIKE_PATTERN_MAX_BYTES);
    sqlite3_limit(db, SQLITE_LIMIT_EXPR_DEPTH, SL_EXPRESSION_DEPTH_MAX);
    sqlite3_limit(db, SQLITE_LIMIT_WORKER_THREADS, 0); /* an enclave's threads are counted */
    return sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, NULL) == SQLITE_OK &&
           sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL) == SQLITE_OK &&
           sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, defensive, NULL) == SQLITE_OK &&
           sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_FKEY, access && access->as_definer ? 1 : -1,
                             NULL) == SQLITE_OK &&
           sqlite3_set_authorizer(db, authorize, access) == SQLITE_OK && add_functions(db, access);
}

sl_status sl_database_connect(sl_vfs_hint *hint, sl_access *access, sqlite3 **out) {
    const sl_user *user = access && !access->as_definer ? access->user : NULL;
    /* Whoever has no SQL gets an empty database, for their drivers' BEGIN and COMMIT. And a reader
     * must not be able to take the writer's turn. */
    const char *name = user && !sl_user_has_sql(user) ? ":memory:" : DATABASE_NAME;
    const int mode = user && !sl_user_writes_any(user) ? SQLITE_OPEN_READONLY
                                                       : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    const int flags = mode | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE | SQLITE_OPEN_EXRESCODE;
    if (sqlite3_open_v2(name, out, flags, NULL) == SQLITE_OK && configure(*out, hint, access))
        return SL_OK;
    const sl_status kind = sqlite3_errcode(*out) == SQLITE_NOMEM ? SL_NOMEM : SL_IO;
    const sl_status status = sl_fail(kind, "SQLite could not connect: %s", sqlite3_errmsg(*out));
    sqlite3_close(*out);
    *out = NULL;
    return status;
}

void sl_database_close(sqlite3 *db, sl_access *access) {
    sqlite3_close(db);
    sl_writer_free(&access->changes);
}

void sl_database_expect_classes(bool used) {
    expects_classes = used;
}

void sl_database_expire(sl_access *access) {
    sqlite3_set_authorizer(access->db, authorize, access);
}

void sl_database_heed_classes(sl_access *access) {
    sqlite3 *db = access->db;
    const bool used = expects_classes;
    if (!db)
        return;
    if (used != access->heeds_classes && sqlite3_get_autocommit(db) &&
        sqlite3_txn_state(db, NULL) == SQLITE_TXN_NONE) {
        /* Setting the authorizer makes SQLite compile each statement again, so that none empties a
         * table without telling of its rows. */
        sqlite3_set_authorizer(db, NULL, NULL);
        if (sqlite3_exec(db, "PRAGMA ignore_check_constraints = OFF", NULL, NULL, NULL) ==
            SQLITE_OK)
            access->heeds_classes = used;
        sqlite3_set_authorizer(db, authorize, access);
        sl_changes_watch(db, access->heeds_classes ? &access->changes : NULL);
    }
    if (access->user->role == SL_ROLE_OWNER) /* this much holds at once, even in a transaction */
        (void)sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, used || !may_do_damage(access),
                                NULL);
}

void sl_database_enforce_keys(sl_access *access) {
    access->keys_enforced = true;
    (void)sqlite3_db_config(access->db, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
}

void sl_database_settle(sl_access *access) {
    const int code = sqlite3_file_control(access->db, NULL, SL_FCNTL_SETTLE, NULL);
    /* An empty database in memory has no VFS. */
    access->misled |= code != SQLITE_OK && code != SQLITE_NOTFOUND;
}

bool sl_database_end_blobs(sqlite3 *db) {
    bool found = false;
    for (sqlite3_stmt *each = sqlite3_next_stmt(db, NULL); each; each = sqlite3_next_stmt(db, each))
        if (sqlite3_stmt_busy(each) && !sqlite3_sql(each)) {
            sqlite3_reset(each);
            found = true;
        }
    return found;
}

static int is_schema_writable(sqlite3 *db) {
    int writable = 0;
    (void)sqlite3_db_config(db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, -1, &writable);
    return writable;
}

void sl_database_notice_failure(sl_access *access) {
    if ((sl_marked() || (access->cancelled && *access->cancelled)) &&
        is_schema_writable(access->db)) {
        access->half_read = true;
        sl_mark_cancellation();
    }
}

bool sl_database_forget_schema(sl_access *access) {
    const int writable = is_schema_writable(access->db);
    access->misled = access->half_read = access->has_configured = false;
    sqlite3_set_authorizer(access->db, NULL, NULL);
    const int code = sqlite3_exec(access->db, "PRAGMA writable_schema = RESET", NULL, NULL, NULL);
    sqlite3_set_authorizer(access->db, authorize, access);
    (void)sqlite3_db_config(access->db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, writable, NULL);
    return code == SQLITE_OK;
}

sqlite3_file *sl_database_open_temporary(void) {
    sqlite3_file *file = sl_meter_zeroed((size_t)vfs.base.szOsFile);
    if (file && vfs.base.xOpen(&vfs.base, NULL, file, SQLITE_OPEN_TEMP_JOURNAL, NULL) == SQLITE_OK)
        return file;
    sl_meter_free(file);
    return NULL;
}

void sl_database_close_temporary(sqlite3_file *file) {
    if (file)
        file->pMethods->xClose(file);
    sl_meter_free(file);
}
