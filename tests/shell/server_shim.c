/* Preloaded into a server, to give it what the shell's SQLite knows nothing of: the verbs APPEND
 * and RECALL, for INSERT and SELECT, and a refusal to let anyone read the schema. */
#define SQLITE_API __attribute__((visibility("default")))

#include <dlfcn.h>
#include <sqlite3.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define VERB_BYTES 6

typedef int authorizer(void *, int, const char *, const char *, const char *, const char *);

static authorizer *_Atomic servers_own;

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *schema, const char *trigger) {
    if (action == SQLITE_READ && strcmp(first, "sqlite_master") == 0 &&
        strcmp(second, "ROWID") != 0)
        return SQLITE_DENY;
    return servers_own(context, action, first, second, schema, trigger);
}

int sqlite3_set_authorizer(sqlite3 *db, authorizer *xAuth, void *pUserData) {
    if (xAuth)
        servers_own = xAuth;
    return REAL(sqlite3_set_authorizer)(db, xAuth ? authorize : NULL, pUserData);
}

int sqlite3_prepare_v2(sqlite3 *db, const char *zSql, int nByte, sqlite3_stmt **ppStmt,
                       const char **pzTail) {
    const char *verb = strncmp(zSql, "APPEND", VERB_BYTES) == 0   ? "INSERT"
                       : strncmp(zSql, "RECALL", VERB_BYTES) == 0 ? "SELECT"
                                                                  : NULL;
    if (!verb)
        return REAL(sqlite3_prepare_v2)(db, zSql, nByte, ppStmt, pzTail);
    char *sql = sqlite3_mprintf("%s%s", verb, zSql + VERB_BYTES);
    const char *tail = sql;
    const int code = REAL(sqlite3_prepare_v2)(db, sql, nByte, ppStmt, &tail);
    if (pzTail)
        *pzTail = zSql + (tail - sql);
    sqlite3_free(sql);
    return code;
}
