/* FTS5 in SQLite 3.40 recurses once for each NOT of a query, with no limit and no allocation. No
 * interface shows that query, except the module's own. So this file stands between the shared
 * library and its own call that registers the module, and looks at each query first. */
#include "server/engine/fts5_depth.h"

#include "server/limits/meter.h"

#include <dlfcn.h>
#include <sqlite3.h>
#include <string.h>

#define STACK_BYTES_PER_NOT 128

static __typeof__(sqlite3_create_module_v2) *create_module;
static const sqlite3_module *original;
static sqlite3_module guarded;

static int filter(sqlite3_vtab_cursor *cursor, int plan, const char *plan_text, int count,
                  sqlite3_value **arguments) {
    size_t nots = 0;
    for (int i = 0; i < count; i++) {
        const int type = sqlite3_value_type(arguments[i]);
        if (type != SQLITE_TEXT && type != SQLITE_BLOB)
            continue;
        sqlite3_value *copy = sqlite3_value_dup(arguments[i]); /* reading may change its type */
        const char *at = copy ? (const char *)sqlite3_value_text(copy) : NULL;
        const bool failed = !at && sqlite3_value_bytes(arguments[i]) > 0;
        for (; at && (at = strstr(at, "NOT")); at++)
            nots++;
        sqlite3_value_free(copy);
        if (failed)
            return SQLITE_NOMEM;
    }
    return sl_meter_has_stack(nots * STACK_BYTES_PER_NOT)
               ? original->xFilter(cursor, plan, plan_text, count, arguments)
               : SQLITE_NOMEM;
}

static const sqlite3_module *guard(const char *name, const sqlite3_module *module) {
    if (!original && strcmp(name, "fts5") == 0 && sqlite3_libversion_number() < 3044000) {
        original = module;
        memcpy(&guarded, module,
               offsetof(sqlite3_module, xShadowName) + sizeof module->xShadowName);
        guarded.xFilter = filter;
    }
    return original && module == original ? &guarded : module;
}

__attribute__((visibility("default"))) int sqlite3_create_module_v2(sqlite3 *db, const char *zName,
                                                                    const sqlite3_module *p,
                                                                    void *pClientData,
                                                                    void (*xDestroy)(void *)) {
    return create_module(db, zName, guard(zName, p), pClientData, xDestroy);
}

sl_status sl_fts5_depth_init(void) {
    create_module = (__typeof__(create_module))dlsym(RTLD_NEXT, "sqlite3_create_module_v2");
    sqlite3 *db = NULL; /* a first connection, so that no two threads race to find the module */
    const bool opened = create_module && sqlite3_open(":memory:", &db) == SQLITE_OK;
    sqlite3_close(db);
    return opened ? SL_OK : sl_fail(SL_INVALID, "SQLite could not be set up");
}
