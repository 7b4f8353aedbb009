/* A shadow: the virtual table that stands in front of a pinned one, and shows it unsealed. It can
 * only be read.
 *
 * A plan is two queries on the stored table. The first has those of the statement's conditions that
 * can be tested there, and the second has none. SQLite tests them all again on the shadow's rows,
 * so a query may give too many, and must only never give too few. */
#include "server/keyed/keyring.h"
#include "server/limits/meter.h"
#include "server/sql/command.h"
#include "server/wire/native.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_QUERIES 8
#define ASSUMED_ROWS 1e6

typedef struct {
    sl_own_table base;
    sl_pin *pin;
    sqlite3_stmt *kept[KEPT_QUERIES]; /* that no cursor is using */
    unsigned next_kept;
} shadow;

typedef struct {
    sqlite3_vtab_cursor base;
    sqlite3_stmt *query;
    sl_writer scratch;
} cursor;

static char *declaration_of(const sl_table *table) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (int i = 0; i < table->count; i++) {
        const sl_column *column = &table->columns[i];
        sqlite3_str_appendf(sql, "%s\"%w\"", i ? "," : "CREATE TABLE x(", column->name);
        sl_put_column_type(sql, table, column);
        sqlite3_str_appendf(sql, " COLLATE \"%w\"", column->collation);
    }
    for (int i = 0, found = 0; !table->has_rowid && i < table->count; i++)
        if (table->columns[i].in_primary_key)
            sqlite3_str_appendf(sql, "%s\"%w\"", found++ ? "," : ", PRIMARY KEY (",
                                table->columns[i].name);
    sqlite3_str_appendall(sql, table->has_rowid ? ")" : ")) WITHOUT ROWID");
    return sqlite3_str_finish(sql);
}

static int connect_table(sqlite3 *db, void *keyring, int count, const char *const *arguments,
                         sqlite3_vtab **out, char **error) {
    (void)count, (void)error;
    sl_pin *pin = sl_keyring_pin(keyring, sl_token_of(arguments[2]));
    if (!pin || pin->stored.count == 0)
        return SQLITE_AUTH;
    char *declaration = declaration_of(&pin->stored);
    const int code =
        sl_own_table_open(db, keyring, arguments, pin->name, declaration, sizeof(shadow), out);
    sqlite3_free(declaration);
    if (code == SQLITE_OK)
        ((shadow *)*out)->pin = pin;
    return code;
}

static int close_table(sqlite3_vtab *table) {
    for (size_t i = 0; i < KEPT_QUERIES; i++)
        sqlite3_finalize(((shadow *)table)->kept[i]);
    return sl_own_table_close(table);
}

/* --- Planning --- */

static const sl_column *column_at(const shadow *table, int index) {
    static const sl_column rowid = {.name = SL_ROWID, .affinity = SL_AFFINITY_INTEGER};
    return index < 0 ? &rowid : &table->pin->stored.columns[index];
}

/* Returns whether a keyed column is among them. */
static bool put_select(const shadow *table, sqlite3_uint64 used, sqlite3_str *sql) {
    const sl_table *stored = &table->pin->stored;
    bool unseals = false;
    for (int i = 0; i < stored->count; i++) {
        /* For an OR, SQLite 3.40 tells rows apart by their key without saying that it reads it. */
        const bool is_used = (used >> SL_MIN(i, 63) & 1) ||
                             (!stored->has_rowid && stored->columns[i].in_primary_key);
        unseals |= is_used && stored->columns[i].number;
        sqlite3_str_appendall(sql, i ? ", " : "SELECT ");
        sqlite3_str_appendf(sql, is_used ? "t.\"%w\"" : "0", stored->columns[i].name);
    }
    sqlite3_str_appendf(sql, "%s FROM main.\"%w\" t", stored->has_rowid ? ", " SL_ROWID : "",
                        stored->name);
    return unseals;
}

bool sl_has_query_after_in(const char *sql, bool after_row) {
    sl_token before = sl_token_first(sql ? sql : "");
    for (sl_token token = before; !sl_token_ends_statement(token);
         before = token, token = sl_token_after(token)) {
        if (!sl_token_is(token, "in") || (after_row && !sl_token_is(before, ")")))
            continue;
        sl_scan list = {.at = sl_token_after(token)};
        bool is_listed = false;
        while (sl_scan_accept(&list, "("))
            is_listed = !sl_token_is(list.at, "select values with");
        if (!is_listed && strncmp(token.text, SL_OWN_IN, strlen(SL_OWN_IN)) != 0)
            return true;
    }
    return false;
}

/* SQLite does not say that a condition comes from an IN if it has a row on its left. */
static bool may_come_from_query(const sl_keyring *keyring, sqlite3_index_info *plan, int i) {
    const sl_screened *statement = &keyring->access->screened;
    const bool is_in = sqlite3_vtab_in(plan, i, -1);
    return plan->aConstraint[i].op == SQLITE_INDEX_CONSTRAINT_EQ &&
           ((statement->has_view && (is_in || keyring->has_made_row_in)) ||
            sl_has_query_after_in(statement->sql, !is_in));
}

/* NULL if the stored table cannot test it. SQLite tests an IN again only as `column = value`, which
 * for text is not how it compares with a query's column. */
static const char *operator_of(const shadow *table, sqlite3_index_info *plan, int i) {
    static const char *const operators[UINT8_MAX + 1] = {
        [SQLITE_INDEX_CONSTRAINT_EQ] = "=", [SQLITE_INDEX_CONSTRAINT_IS] = "IS",
        [SQLITE_INDEX_CONSTRAINT_LT] = "<", [SQLITE_INDEX_CONSTRAINT_LE] = "<=",
        [SQLITE_INDEX_CONSTRAINT_GT] = ">", [SQLITE_INDEX_CONSTRAINT_GE] = ">=",
    };
    const struct sqlite3_index_constraint *term = &plan->aConstraint[i];
    const char *text = term->usable ? operators[term->op] : NULL;
    const sl_keyring *keyring = table->base.context;
    if (!text || (column_at(table, term->iColumn)->affinity < SL_AFFINITY_NUMERIC &&
                  may_come_from_query(keyring, plan, i)))
        return NULL;
    const sl_column_cipher *cipher = sl_keyring_cipher(keyring, column_at(table, term->iColumn));
    return !cipher || (sl_cipher_is_deterministic(cipher) && strchr("=I", *text) &&
                       sl_is_binary_collation(sqlite3_vtab_collation(plan, i)))
               ? text
               : NULL;
}

/* A parameter's name has its column's number plus one, then `u` if it is an upper bound. */
static void put_conditions(const shadow *table, sqlite3_index_info *plan, sqlite3_str *sql) {
    double read = ASSUMED_ROWS;
    double given = ASSUMED_ROWS;
    for (int i = 0, count = 0; i < plan->nConstraint; i++) {
        const char *text = operator_of(table, plan, i);
        if (!text)
            continue;
        const int index = plan->aConstraint[i].iColumn;
        const sl_column *column = column_at(table, index);
        sqlite3_str_appendf(sql, " %s t.\"%w\" %s :%d%c%d COLLATE \"%w\"", count ? "AND" : "WHERE",
                            column->name, text, index + 1, *text == '<' ? 'u' : '_', count,
                            sqlite3_vtab_collation(plan, i));
        plan->aConstraintUsage[i].argvIndex = ++count;
        const bool is_rowid = index < 0 || column == table->pin->stored.rowid;
        const double share = strchr("<>", *text) ? 0.25 : (is_rowid ? 1 : 10) / ASSUMED_ROWS;
        given *= share;
        read *= is_rowid || column->leads_index ? share : 1;
    }
    plan->estimatedCost = 10 + read + given;
    plan->estimatedRows = 1 + (sqlite3_int64)given;
}

static void put_order(const shadow *table, sqlite3_index_info *plan, sqlite3_str *sql) {
    for (int i = 0; i < plan->nOrderBy; i++)
        if (column_at(table, plan->aOrderBy[i].iColumn)->number)
            return;
    for (int i = 0; i < plan->nOrderBy; i++)
        sqlite3_str_appendf(sql, "%s t.\"%w\"%s", i ? "," : " ORDER BY",
                            column_at(table, plan->aOrderBy[i].iColumn)->name,
                            plan->aOrderBy[i].desc ? " DESC" : "");
    plan->orderByConsumed = plan->nOrderBy > 0;
}

/* The authorizer is not asked about the columns of USING, so this is decided here. */
static bool would_store_plaintext(const sl_screened *statement) {
    return !statement->sql || (statement->stores && !sl_is_rewritten(statement->sql) &&
                               sl_command_of(statement->sql).kind != SL_COMMAND_SELECT);
}

static int plan_use(sqlite3_vtab *base, sqlite3_index_info *plan) {
    const shadow *table = (shadow *)base;
    const sl_keyring *keyring = table->base.context;
    sqlite3_str *sql = sqlite3_str_new(NULL);
    const bool unseals = put_select(table, plan->colUsed, sql);
    put_conditions(table, plan, sql);
    put_order(table, plan, sql);
    sqlite3_str_appendall(sql, ";");
    plan->idxNum = sqlite3_str_length(sql);
    (void)put_select(table, plan->colUsed, sql);
    put_order(table, plan, sql);
    plan->idxStr = sqlite3_str_finish(sql);
    plan->needToFreeIdxStr = true;
    if (!unseals || !would_store_plaintext(&keyring->access->screened))
        return plan->idxStr ? SQLITE_OK : SQLITE_NOMEM;
    base->zErrMsg = sqlite3_mprintf("not authorized: a statement that reads a keyed column may "
                                    "write only pinned and temporary tables");
    return SQLITE_ERROR;
}

/* --- Reading --- */

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    cursor *rows = sl_meter_zeroed(sizeof *rows);
    if (!rows)
        return SQLITE_NOMEM;
    rows->scratch = sl_meter_writer();
    *out = &rows->base;
    return SQLITE_OK;
}

static void put_back(cursor *rows) {
    shadow *table = (shadow *)rows->base.pVtab;
    sqlite3_stmt **place = table->kept;
    if (!rows->query)
        return;
    sqlite3_reset(rows->query);
    sqlite3_clear_bindings(rows->query);
    while (place < table->kept + KEPT_QUERIES && *place)
        place++;
    if (place == table->kept + KEPT_QUERIES)
        place = &table->kept[table->next_kept++ % KEPT_QUERIES];
    sqlite3_finalize(*place);
    *place = rows->query;
    rows->query = NULL;
}

static sl_status take_query(cursor *rows, sl_token sql) {
    shadow *table = (shadow *)rows->base.pVtab;
    sl_access *access = ((sl_keyring *)table->base.context)->access;
    put_back(rows);
    for (size_t i = 0; i < KEPT_QUERIES; i++) {
        const char *kept = sqlite3_sql(table->kept[i]);
        if (kept && strncmp(kept, sql.text, sql.size) == 0 && !kept[sql.size]) {
            rows->query = table->kept[i];
            table->kept[i] = NULL;
            return SL_OK;
        }
    }
    access->runs_own_sql = true;
    const int code = sqlite3_prepare_v2(access->db, sql.text, -1, &rows->query, NULL);
    access->runs_own_sql = false;
    return sl_sql_result(access->db, code);
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    put_back((cursor *)base);
    sl_writer_free(&((cursor *)base)->scratch);
    sl_meter_free(base);
    return SQLITE_OK;
}

/* Compared with a numeric column, text that spells a number counts as one. Nothing says where a
 * value comes from, so such rows must not be lost: they would be below any text, and could equal
 * any number. */
static sl_status bind_condition(cursor *rows, int index, sqlite3_value *value, bool *testable) {
    const shadow *table = (shadow *)rows->base.pVtab;
    char *bound = NULL;
    const sl_column *column = column_at(
        table, (int)strtol(sqlite3_bind_parameter_name(rows->query, index) + 1, &bound, 10) - 1);
    const sl_column_cipher *cipher = sl_keyring_cipher(table->base.context, column);
    const int type = sqlite3_value_type(value);
    const bool holds_text = column->affinity < SL_AFFINITY_NUMERIC;
    *testable = !holds_text || type > SQLITE_FLOAT;
    const unsigned char *text =
        holds_text && *bound == 'u' && type == SQLITE_TEXT ? sqlite3_value_text(value) : NULL;
    int code = SQLITE_OK;
    if (text && *text <= '9') {
        code = sqlite3_bind_zeroblob(rows->query, index, 0);
    } else if (cipher && *testable && type != SQLITE_NULL) {
        SL_TRY(sl_cipher_seal(cipher, value, &rows->scratch));
        code = sqlite3_bind_blob64(rows->query, index, rows->scratch.data, rows->scratch.size,
                                   SQLITE_TRANSIENT);
    } else if (*testable) {
        code = sqlite3_bind_value(rows->query, index, value);
    }
    return sl_sql_result(sqlite3_db_handle(rows->query), code);
}

static int advance(sqlite3_vtab_cursor *base) {
    sl_access *access = ((sl_keyring *)((sl_own_table *)base->pVtab)->context)->access;
    access->runs_own_sql = true; /* SQLite may compile it again */
    const int code = sqlite3_step(((cursor *)base)->query);
    access->runs_own_sql = false;
    return sl_own_table_result(sl_sql_result(access->db, code));
}

static sl_status prepare(cursor *rows, size_t split, const char *queries, int count,
                         sqlite3_value **arguments) {
    const shadow *table = (shadow *)rows->base.pVtab;
    SL_TRY(sl_keyring_check(table->base.context, table->pin));
    SL_TRY(take_query(rows, (sl_token){queries, split}));
    bool testable = true;
    for (int i = 0; testable && i < count; i++)
        SL_TRY(bind_condition(rows, i + 1, arguments[i], &testable));
    return testable ? SL_OK : take_query(rows, sl_token_of(queries + split));
}

static int start(sqlite3_vtab_cursor *base, int split, const char *queries, int count,
                 sqlite3_value **arguments) {
    const sl_status status = prepare((cursor *)base, (size_t)split, queries, count, arguments);
    return status == SL_OK ? advance(base) : sl_own_table_result(status);
}

static int has_ended(sqlite3_vtab_cursor *base) {
    return sqlite3_data_count(((cursor *)base)->query) == 0;
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int index) {
    cursor *rows = (cursor *)base;
    const shadow *table = (shadow *)base->pVtab;
    const sl_column_cipher *cipher =
        sl_keyring_cipher(table->base.context, column_at(table, index));
    sqlite3_value *value = sqlite3_column_value(rows->query, index);
    if (!cipher || sqlite3_value_type(value) == SQLITE_NULL) {
        sqlite3_result_value(context, value);
        return SQLITE_OK;
    }
    const sl_status status = sl_cipher_unseal(cipher, value, &rows->scratch);
    if (status != SL_OK)
        return sl_own_table_result(status);
    return sl_give_native(context, sl_reader_of(rows->scratch.data, rows->scratch.size))
               ? SQLITE_OK
               : SQLITE_MISMATCH;
}

static int give_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid =
        sqlite3_column_int64(((cursor *)base)->query, ((shadow *)base->pVtab)->pin->stored.count);
    return SQLITE_OK;
}

SL_OWN_MODULE(close_table, give_rowid);

sl_status sl_shadows_register(sl_keyring *keyring) {
    sqlite3 *db = keyring->access->db;
    return sl_sql_result(db, sqlite3_create_module(db, SL_SHADOW_MODULE, &module, keyring));
}

sl_status sl_shadows_show(sl_keyring *keyring, bool shown) {
    const char *sql = shown ? "CREATE VIRTUAL TABLE temp.\"%w\" USING " SL_SHADOW_MODULE
                            : "DROP TABLE temp.\"%w\"";
    sl_status status = SL_OK;
    for (size_t i = 0; keyring && i < keyring->pin_count && status == SL_OK; i++) {
        keyring->access->runs_own_sql = true;
        if (keyring->pins[i].stored.count > 0)
            status = sl_sql_run(keyring->access->db, sql, keyring->pins[i].name);
        keyring->access->runs_own_sql = false;
    }
    return status;
}
