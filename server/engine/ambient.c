#include "server/engine/ambient.h"

#include "common/bytes.h"

#include <sodium.h>

static int (*read_clock)(sqlite3_vfs *, sqlite3_int64 *);
static _Thread_local sl_occasion *current; /* SQLite does not say which connection asks the time */

static int tell_time(sqlite3_vfs *vfs, sqlite3_int64 *now) {
    if (!current)
        return read_clock(vfs, now);
    const int code = current->now ? SQLITE_OK : read_clock(vfs, &current->now);
    *now = current->now;
    return code;
}

void sl_ambient_init(sqlite3_vfs *vfs) {
    read_clock = vfs->xCurrentTimeInt64;
    vfs->xCurrentTimeInt64 = tell_time;
}

void sl_ambient_enter(sl_ambient *ambient, sl_occasion *occasion) {
    ambient->occasion = current = occasion;
}

static void draw(sl_ambient *ambient, void *out, int size) {
    if (!ambient->occasion) {
        sqlite3_randomness(size, out);
        return;
    }
    const uint64_t nonce[crypto_stream_xchacha20_NONCEBYTES / 8] = {ambient->occasion->number,
                                                                    ambient->draws++};
    (void)crypto_stream_xchacha20(out, (unsigned)size, (const uint8_t *)nonce, ambient->key);
}

static void random_integer(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    sqlite3_int64 value = 0;
    draw(sqlite3_user_data(context), &value, sizeof value);
    sqlite3_result_int64(context, SL_MAX(value, -INT64_MAX)); /* which abs() can take */
}

static void random_blob(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count;
    sl_ambient *ambient = sqlite3_user_data(context);
    const sqlite3_int64 size = SL_MAX(sqlite3_value_int64(arguments[0]), 1);
    if (size > sqlite3_limit(ambient->db, SQLITE_LIMIT_LENGTH, -1)) {
        sqlite3_result_error_toobig(context);
        return;
    }
    void *blob = sqlite3_malloc((int)size);
    if (!blob) {
        sqlite3_result_error_nomem(context);
        return;
    }
    draw(ambient, blob, (int)size);
    sqlite3_result_blob(context, blob, (int)size, sqlite3_free);
}

sl_counts sl_ambient_counts(const sl_ambient *ambient) {
    return (sl_counts){
        .changes =
            ambient->overrides_changes ? ambient->set.changes : sqlite3_changes64(ambient->db),
        .total_changes = sqlite3_total_changes64(ambient->db) - ambient->total_offset,
        .last_rowid = sqlite3_last_insert_rowid(ambient->db),
    };
}

/* Within a write, other statements set SQLite's count too. A virtual table's show in the total, and
 * SQLite counts each trigger as one more run of the statement. */
static bool may_have_counted(const sl_ambient *ambient) {
    return sl_ambient_counts(ambient).total_changes != ambient->set.total_changes ||
           sqlite3_stmt_status(ambient->running, SQLITE_STMTSTATUS_RUN, 0) > 1;
}

static void changes(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    const sl_ambient *ambient = sqlite3_user_data(context);
    if (ambient->overrides_changes && ambient->running && may_have_counted(ambient))
        sqlite3_result_error_code(context, SQLITE_BUSY_SNAPSHOT);
    else
        sqlite3_result_int64(context, sl_ambient_counts(ambient).changes);
}

static void total_changes(sqlite3_context *context, int count, sqlite3_value **arguments) {
    (void)count, (void)arguments;
    sqlite3_result_int64(context, sl_ambient_counts(sqlite3_user_data(context)).total_changes);
}

void sl_ambient_set_counts(sl_ambient *ambient, sl_counts counts) {
    sqlite3_set_last_insert_rowid(ambient->db, counts.last_rowid);
    ambient->total_offset = sqlite3_total_changes64(ambient->db) - counts.total_changes;
    ambient->overrides_changes = counts.changes != sqlite3_changes64(ambient->db);
    ambient->set = counts;
}

void sl_ambient_watch(sl_ambient *ambient, sqlite3_stmt *compiled) {
    ambient->running = compiled;
    if (ambient->overrides_changes && compiled)
        (void)sqlite3_stmt_status(compiled, SQLITE_STMTSTATUS_RUN, true);
}

void sl_ambient_release(sl_ambient *ambient) {
    ambient->overrides_changes = false;
}

bool sl_ambient_register(sl_ambient *ambient, sqlite3 *db) {
    static const struct {
        const char *name;
        int count;
        void (*call)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {{"random", 0, random_integer},
                     {"randomblob", 1, random_blob},
                     {"changes", 0, changes},
                     {"total_changes", 0, total_changes}};
    *ambient = (sl_ambient){.db = db};
    sl_random(ambient->key, sizeof ambient->key);
    for (size_t i = 0; i < SL_COUNT(functions); i++)
        if (sqlite3_create_function(db, functions[i].name, functions[i].count,
                                    SQLITE_UTF8 | SQLITE_INNOCUOUS, ambient, functions[i].call,
                                    NULL, NULL) != SQLITE_OK)
            return false;
    return true;
}
