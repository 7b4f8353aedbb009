/* Views and triggers act with the rights of whoever uses them: SQLite names the one that an action
 * comes from, but a user's own WITH clause can take the same name. Only a procedure has more. */
#include "server/access/authorizer.h"

#include "server/sql/tokens.h"

#include <string.h>

/* The sandbox, for everybody: whatever would reach a file, load code or affect other sessions. */
#define DENIED_FUNCTIONS "load_extension fts3_tokenizer"
#define DENIED_PRAGMAS "temp_store_directory data_store_directory"
#define PROCESS_PRAGMAS "soft_heap_limit hard_heap_limit threads"

/* For those who are not owners. */
#define OPEN_PRAGMAS                                                                          \
    "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list "   \
    "foreign_keys defer_foreign_keys busy_timeout query_only case_sensitive_like cache_size " \
    "read_uncommitted automatic_index reverse_unordered_selects sealite_budget "              \
    "sealite_reply_budget"
#define READABLE_PRAGMAS                                                                        \
    "user_version schema_version application_id data_version encoding page_size database_list " \
    "journal_mode synchronous collation_list function_list module_list pragma_list "            \
    "compile_options recursive_triggers auto_vacuum writable_schema sealite_error"
#define WHOLE_DATABASE_PRAGMAS \
    "integrity_check quick_check foreign_key_check page_count freelist_count sealite_accesses"
#define SCHEMA_TABLES "sqlite_master sqlite_schema sqlite_temp_master sqlite_temp_schema"
#define TABLE_FUNCTIONS "json_each json_tree generate_series"
#define PRAGMA_FUNCTION "pragma_"
#define RAW_TABLES "sqlite_dbpage sqlite_dbdata sqlite_dbptr" /* they show deleted rows too */
#define OWN_TABLES "sealite_cipher sealite_host"
#define RTREE_SUFFIXES "_node _parent _rowid"

/* For the role `migrate`. A module that is not listed could give a raw table another name. */
#define MIGRATION_PRAGMAS \
    "user_version application_id legacy_alter_table recursive_triggers optimize analysis_limit"
#define MIGRATION_MODULES \
    "fts3 fts4 fts4aux fts3tokenize fts5 fts5vocab rtree rtree_i32 geopoly dbstat"

static bool is_one_of(const char *name, const char *words) {
    return name && sl_token_is(sl_token_of(name), words);
}

static bool in_sandbox(int action, const char *first, const char *second) {
    switch (action) {
    case SQLITE_ATTACH: /* also VACUUM, with "", and VACUUM INTO; NULL is a computed name */
        return first && (!*first || strcmp(first, ":memory:") == 0);
    case SQLITE_FUNCTION:
        return !is_one_of(second, DENIED_FUNCTIONS);
    case SQLITE_PRAGMA:
        return !is_one_of(first, DENIED_PRAGMAS) && !(second && is_one_of(first, PROCESS_PRAGMAS));
    default:
        return true;
    }
}

static bool may_use_pragma(const sl_user *user, const char *name, bool has_value) {
    return is_one_of(name, OPEN_PRAGMAS) || (!has_value && is_one_of(name, READABLE_PRAGMAS)) ||
           (sl_user_reads_all(user) && is_one_of(name, WHOLE_DATABASE_PRAGMAS)) ||
           (user->role == SL_ROLE_MIGRATE && is_one_of(name, MIGRATION_PRAGMAS));
}

/* Whether a stored table has this name. It only looks at the
 * schema that SQLite has in memory. A failure counts as yes. */
static bool is_stored(const sl_access *access, const char *table) {
    return sqlite3_table_column_metadata(access->db, "main", table, NULL, NULL, NULL, NULL, NULL,
                                         NULL) != SQLITE_ERROR;
}

/* SQLite gives an empty name if a statement reads no column, which any grant on the table allows,
 * and ROWID for the key. If some other column has that name, only the whole table's grant will do.
 */
static const char *column_of(const sl_access *access, const char *table, const char *column) {
    if (!column || (*column && strcmp(column, "ROWID") != 0))
        return column;
    int is_key = 0;
    const int code = sqlite3_table_column_metadata(access->db, "main", table, column, NULL, NULL,
                                                   NULL, &is_key, NULL);
    return code == SQLITE_ERROR || (*column && is_key) ? column : NULL;
}

static bool may_read(const sl_access *access, const sl_user *user, const char *table,
                     const char *column) {
    if (is_one_of(table, RAW_TABLES))
        return false;
    if (sl_user_reads_all(user) || is_one_of(table, SCHEMA_TABLES))
        return true;
    const size_t prefix = strlen(PRAGMA_FUNCTION);
    const bool is_function = is_one_of(table, TABLE_FUNCTIONS) ||
                             (sqlite3_strnicmp(table, PRAGMA_FUNCTION, (int)prefix) == 0 &&
                              may_use_pragma(user, table + prefix, false));
    return (is_function && !is_stored(access, table)) ||
           sl_user_may(user, SL_SELECT, table, column_of(access, table, column));
}

static bool may_write(const sl_access *access, const sl_user *user, sl_privilege privilege,
                      const char *table, const char *column) {
    /* SQLite asks this as it sets up any virtual table. Defensive mode refuses real writes. */
    if (is_one_of(table, SCHEMA_TABLES))
        return true;
    /* An R*Tree compiles its writes at first use. Such a user's connection is read-only. */
    if (!sl_user_writes_any(user) && is_one_of(strrchr(table, '_'), RTREE_SUFFIXES))
        return true;
    return !is_one_of(table, RAW_TABLES) && sl_user_may(user, privilege, table, column) &&
           (!access->screened.replaces || sl_user_may(user, SL_DELETE, table, NULL)) &&
           (!access->screened.returns || sl_user_may(user, SL_SELECT, table, NULL));
}

static bool is_permitted(const sl_access *access, const sl_user *user, int action,
                         const char *first, const char *second) {
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_FUNCTION:
    case SQLITE_RECURSIVE:
    case SQLITE_TRANSACTION:
    case SQLITE_SAVEPOINT:
        return true;
    case SQLITE_PRAGMA:
        return may_use_pragma(user, first, second != NULL);
    case SQLITE_READ:
        return may_read(access, user, first, second);
    case SQLITE_INSERT:
        return may_write(access, user, SL_INSERT, first, NULL);
    case SQLITE_UPDATE:
        return may_write(access, user, SL_UPDATE, first, column_of(access, first, second));
    case SQLITE_DELETE:
        return may_write(access, user, SL_DELETE, first, NULL);
    case SQLITE_CREATE_VTABLE:
        return user->role == SL_ROLE_MIGRATE && is_one_of(second, MIGRATION_MODULES);
    case SQLITE_ALTER_TABLE:
    case SQLITE_ANALYZE:
    case SQLITE_REINDEX:
    case SQLITE_DROP_VTABLE:
        return user->role == SL_ROLE_MIGRATE;
    default: /* SQLite numbers every other CREATE and DROP within this range */
        return user->role == SL_ROLE_MIGRATE && action >= SQLITE_CREATE_INDEX &&
               action <= SQLITE_DROP_VIEW;
    }
}

/* Not every action has a database there: DROP COLUMN has the column, which may be called temp. */
static bool is_own_temporary(int action, const char *database) {
    switch (action) {
    case SQLITE_READ:
    case SQLITE_INSERT:
    case SQLITE_UPDATE:
    case SQLITE_DELETE:
    case SQLITE_CREATE_TEMP_TABLE:
    case SQLITE_CREATE_TEMP_INDEX:
    case SQLITE_CREATE_TEMP_VIEW:
    case SQLITE_DROP_TEMP_TABLE:
    case SQLITE_DROP_TEMP_INDEX:
    case SQLITE_DROP_TEMP_VIEW:
    case SQLITE_REINDEX:
        return is_one_of(database, "temp");
    default:
        return false;
    }
}

static int deny(sl_access *access, const char *reason) {
    if (access)
        access->denial = reason;
    return SQLITE_DENY;
}

/* sqlite_stmt shows the SQL of the connection's statements, which nothing in the schema and no
 * procedure may see. So only the user's own statement reads it, and only by name. */
static bool may_list_statements(const sl_access *access, const char *inner) {
    if (!access || inner || !access->screened.sql)
        return false;
    sl_token token = sl_token_first(access->screened.sql);
    while (!sl_token_ends_statement(token) && !sl_token_names(token, "sqlite_stmt"))
        token = sl_token_after(token);
    return !sl_token_ends_statement(token);
}

/* A statement that SQLite compiles again has not started. If it has, a virtual table is asking. */
static void screen_again(sl_access *access) {
    if (sqlite3_stmt_busy(access->stepping))
        access->screened = (sl_screened){0};
    else if (!access->screened.sql) /* it has passed before */
        sl_ignore(sl_access_screen(access, sqlite3_sql(access->stepping)));
}

static bool is_outdated(sl_access *access) {
    if (!access || !access->watched)
        return false;
    access->outdated |= !sqlite3_stmt_busy(access->stepping) &&
                        sqlite3_stmt_status(access->stepping, SQLITE_STMTSTATUS_REPREPARE, 0) >=
                            access->compilations;
    return access->outdated;
}

/* Whoever may change the schema could drop a key, and has to turn them off to rebuild a table. */
static bool is_held_to_keys(const sl_access *access) {
    return access->keys_enforced && access->user->role != SL_ROLE_MIGRATE;
}

/* Turning `defer_foreign_keys` on lifts RESTRICT, and turning it off forgets violations. */
static bool weakens_keys(const char *pragma, const char *value) {
    return value && (is_one_of(pragma, "defer_foreign_keys") ||
                     (is_one_of(pragma, "foreign_keys") && !is_one_of(value, "1 on yes true")));
}

bool sl_is_rewritten(const char *sql) {
    return sql && strncmp(sql, SL_REWRITTEN, strlen(SL_REWRITTEN)) == 0;
}

/* Whether the action is on one of the server's virtual tables, or would drop them all. */
static bool reaches_own_table(int action, const char *first, const char *second) {
    if (action == SQLITE_PRAGMA)
        return second && is_one_of(first, "temp_store");
    return is_one_of(action == SQLITE_ALTER_TABLE ? second : first, OWN_TABLES);
}

/* Why not even an owner may do this, or NULL. */
static const char *denial_for_all(const sl_access *access, int action, const char *first,
                                  const char *second, const char *inner) {
    if (!in_sandbox(action, first, second))
        return "SQL cannot reach the server's files, code or other sessions";
    if (action == SQLITE_FUNCTION && access && access->functions && !access->screened.sql &&
        is_one_of(second, access->functions))
        return "only a client's own statement may call its functions";
    if (action == SQLITE_READ && is_one_of(first, "sqlite_stmt") &&
        !may_list_statements(access, inner))
        return "only a statement that names sqlite_stmt itself may read it";
    /* SQLite keeps views and triggers from them, but not a full-text table that an owner reads. */
    if (action == SQLITE_READ && is_one_of(first, RAW_TABLES) && access && !access->screened.sql)
        return "a virtual table may not read raw pages";
    if (action == SQLITE_PRAGMA && access && access->heeds_classes && second &&
        is_one_of(first, "ignore_check_constraints"))
        return "constraints cannot be ignored while a column is keyed or public";
    return NULL;
}

static int authorize_role(sl_access *access, int action, const char *first, const char *second,
                          const char *database) {
    static const sl_user definer = {.role = SL_ROLE_READ_WRITE}; /* all that a procedure needs */
    if (access->user->role == SL_ROLE_OWNER && !access->as_definer)
        return SQLITE_OK;
    /* That statement is never run, and tells no more than PRAGMA table_xinfo tells every user. */
    if (action == SQLITE_READ && access->described &&
        sqlite3_stricmp(first, access->described) == 0)
        return SQLITE_OK;
    if (action == SQLITE_PRAGMA && is_held_to_keys(access) && weakens_keys(first, second))
        return deny(access, "the owners enforce foreign keys for everybody");
    const sl_user *user = access->as_definer ? &definer : access->user;
    if ((sl_user_reads_all(user) && is_own_temporary(action, database)) ||
        is_permitted(access, user, action, first, second))
        return SQLITE_OK;
    if (action == SQLITE_PRAGMA && is_one_of(first, "writable_schema")) /* .dump sets it */
        return SQLITE_IGNORE;
    return deny(access, "this user's role and grants do not allow it");
}

int sl_authorize(void *context, int action, const char *first, const char *second,
                 const char *database, const char *inner) {
    sl_access *access = context;
    if (access && access->runs_own_sql)
        return SQLITE_OK;
    if (is_outdated(access))
        return SQLITE_DENY;
    if (access && access->stepping && !access->as_definer)
        screen_again(access);
    /* FTS5 writes the terms that it has kept back as its vocabulary is read, which it begins with a
     * MATCH of its own. */
    if (access && access->stepping &&
        (action == SQLITE_SAVEPOINT ||
         (action == SQLITE_FUNCTION && sqlite3_stmt_busy(access->stepping))))
        access->may_tear = true;
    if (access && access->has_own_tables && reaches_own_table(action, first, second))
        return action == SQLITE_READ && sl_is_rewritten(access->screened.sql)
                   ? SQLITE_OK
                   : deny(access, "the server keeps tables of its own in this session's `temp`");
    const char *reason = denial_for_all(access, action, first, second, inner);
    if (!reason && access && access->keyring)
        reason = access->object(access, action, first, second, database, inner);
    if (reason)
        return deny(access, reason);
    return access ? authorize_role(access, action, first, second, database) : SQLITE_OK;
}

/* SQLite reads without asking in a join by USING or NATURAL, in RETURNING, and where it copies a
 * table by INSERT ... SELECT *. It deletes without asking in REPLACE. And INDEXED BY would sort
 * by columns that the statement does not name. */
sl_status sl_access_screen(sl_access *access, const char *sql) {
    access->screened = (sl_screened){.sql = sql};
    if (access->user->role == SL_ROLE_OWNER)
        return SL_OK;
    const bool limited = !sl_user_reads_all(access->user);
    bool inserts = false;
    sl_token before = {.text = ""};
    for (sl_token token = sl_token_first(sql); !sl_token_ends_statement(token);) {
        const sl_token after = sl_token_after(token);
        inserts |= sl_token_is(token, "into");
        access->screened.replaces |= sl_token_is(token, "replace") &&
                                     (sl_token_is(before, "or") || sl_token_is(after, "into")) &&
                                     !sl_token_is(after, "(");
        access->screened.returns |= sl_token_is(token, "returning");
        access->screened.copies |=
            inserts && sl_token_is(token, "*") && sl_token_is(before, "select all");
        /* SQLite has one count of violations, which a temporary table's could bring back to 0. */
        if (is_held_to_keys(access) && sl_token_is(token, "references"))
            return sl_fail(SL_DENIED, "not authorized: while foreign keys are enforced, only an "
                                      "owner may give one to a temporary table");
        const bool is_ours = sl_token_is(before, "not") && sl_is_rewritten(sql);
        if (limited && sl_token_is(token, is_ours ? "using natural" : "using natural indexed"))
            return sl_fail(SL_DENIED, "not authorized: a user with grants may not write USING, "
                                      "NATURAL or INDEXED BY; join with ON");
        if (limited && access->screened.copies)
            return sl_fail(SL_DENIED, "not authorized: a user with grants must name the columns "
                                      "in INSERT ... SELECT");
        before = token;
        token = after;
    }
    return SL_OK;
}
