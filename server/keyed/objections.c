/* What a session with keys may not do: whatever would take ciphertext for a value, store plaintext,
 * or remove a shadow. */
#include "server/keyed/keyring.h"

#include <string.h>
#include <strings.h>

#define NO_DDL "a session with its key cannot change the definition of a keyed table"
#define TABLE_PRAGMAS                                                                       \
    "table_info table_xinfo index_list foreign_key_list foreign_key_check integrity_check " \
    "quick_check"

/* The authorizer's names are never quoted, although they may start with a quote. */
static const sl_pin *pin_of(const sl_access *access, const char *name) {
    const sl_keyring *keyring = access->keyring;
    for (size_t i = 0; name && i < keyring->pin_count; i++)
        if (strcasecmp(name, keyring->pins[i].name) == 0)
            return &keyring->pins[i];
    return NULL;
}

static bool is_keyed(const sl_pin *pin, const char *name) {
    for (int i = 0; name && i < pin->stored.count; i++)
        if (pin->stored.columns[i].number && strcasecmp(name, pin->stored.columns[i].name) == 0)
            return true;
    return false;
}

/* The client's own text never names the stored table. So what reaches it with no view or trigger in
 * between is a rewritten statement, or a foreign key. */
static const char *object_to_rows(const sl_access *access, const sl_pin *pin, int action,
                                  const char *column, const char *database, const char *inner) {
    if (pin->stored.count == 0)
        return "the table is not as it was pinned; see `sealite column list`";
    const bool is_clients = access->screened.sql != NULL;
    if (!database || strcasecmp(database, "main") != 0)
        return is_clients || !database ? NULL : "only the client's own statements see plaintext";
    const bool is_direct = (is_clients || access->described) && !inner && !access->as_definer;
    if (is_direct || (action == SQLITE_READ && !is_keyed(pin, column)))
        return NULL;
    return action == SQLITE_READ
               ? "a view, trigger or procedure would see the keyed column as ciphertext"
               : "in a session with its key, no trigger or procedure may write a keyed table";
}

/* These would let what owners define read the session's temporary tables, which may hold plaintext,
 * or write in the course of a query. */
static bool is_clients_alone(int action, const char *first, const char *second) {
    return action == SQLITE_READ ? strncasecmp(first, "pragma_", strlen("pragma_")) == 0
                                 : action == SQLITE_FUNCTION && strcasecmp(second, "optimize") == 0;
}

const char *sl_keyring_object(sl_access *access, int action, const char *first, const char *second,
                              const char *database, const char *inner) {
    const bool writes =
        action == SQLITE_INSERT || action == SQLITE_UPDATE || action == SQLITE_DELETE;
    const char *schema = action == SQLITE_ALTER_TABLE ? first : database;
    const bool is_temporary = schema && strcasecmp(schema, "temp") == 0;
    /* SQLite asks to change its schema table as it sets up any virtual table. */
    access->screened.stores |=
        !is_temporary && !inner &&
        (writes ? strcmp(first, "sqlite_master") != 0 : action == SQLITE_CREATE_TABLE);
    access->keyring->has_compiled = true;
    access->screened.has_view |= inner != NULL;
    const bool is_indirect =
        access->screened.sql ? inner != NULL : sqlite3_stmt_busy(access->stepping);
    if (is_indirect && is_clients_alone(action, first, second))
        return "in a session with keys, only the client's own statement may use a pragma's table "
               "or optimize()";
    if (schema && !is_temporary && strcasecmp(schema, "main") != 0) /* such as VACUUM's */
        return NULL;
    const sl_pin *pin = pin_of(access, first);
    if (writes || action == SQLITE_READ)
        return pin ? object_to_rows(access, pin, action, second, database, inner) : NULL;
    switch (action) {
    case SQLITE_PRAGMA:
        return !database && pin_of(access, second) && sl_token_is(sl_token_of(first), TABLE_PRAGMAS)
                   ? "give the schema 'main' for a keyed table"
                   : NULL;
    case SQLITE_ALTER_TABLE:
    case SQLITE_CREATE_INDEX:
    case SQLITE_DROP_INDEX:
    case SQLITE_CREATE_TRIGGER:
    case SQLITE_CREATE_TEMP_TRIGGER:
    case SQLITE_DROP_TRIGGER:
        return pin_of(access, second) ? NO_DDL : NULL;
    case SQLITE_CREATE_TEMP_TABLE:
    case SQLITE_CREATE_TEMP_VIEW:
    case SQLITE_DROP_TABLE:
    case SQLITE_DROP_VTABLE:
        return pin ? NO_DDL : NULL;
    default: /* CREATE TABLE IF NOT EXISTS changes nothing */
        return NULL;
    }
}

sl_status sl_keyring_screen(sl_keyring *keyring, const char *sql) {
    const sl_token verb = sl_token_first(sql);
    const char *before_table = sl_token_is(verb, "create")  ? "on"
                               : sl_token_is(verb, "alter") ? "table to"
                                                            : "";
    keyring->has_made_row_in |= sl_token_is(verb, "create") && sl_has_query_after_in(sql, true);
    for (sl_token token = verb; !sl_token_ends_statement(token);) {
        const sl_token next = sl_token_after(token);
        if (sl_token_is(next, ".") && sl_token_names(token, "main") &&
            sl_keyring_pin(keyring, sl_token_after(next)))
            return sl_fail(SL_DENIED, "not authorized: in a session with its key, name a keyed "
                                      "table without `main.`");
        if (*before_table && sl_token_is(token, before_table) && sl_keyring_pin(keyring, next) &&
            !sl_token_is(sl_token_after(next), "."))
            return sl_fail(SL_DENIED, "not authorized: " NO_DDL);
        token = next;
    }
    return SL_OK;
}

sl_status sl_keyring_redirect_pragma(const sl_keyring *keyring, const char *sql, char **out) {
    sl_scan scan = sl_scan_of(sql);
    const sl_token verb = scan.at;
    const char *name = sl_token_after(verb).text;
    const bool takes_table = sl_scan_accept(&scan, "analyze reindex") ||
                             SL_SCAN_ALL(&scan, "pragma", TABLE_PRAGMAS, "( =");
    if (!takes_table || !sl_keyring_pin(keyring, scan.at))
        return SL_OK;
    *out = sqlite3_mprintf("%.*s main.%.*s", (int)verb.size, verb.text,
                           (int)(sl_token_tail(scan.at) - name), name);
    return *out ? SL_OK : sl_fail_nomem();
}
