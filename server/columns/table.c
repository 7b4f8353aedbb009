/* Real pragmas are used, and not their functions, for which a table of that name would stand in. */
#include "server/columns/table.h"

#include "common/crypto.h"
#include "server/limits/meter.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define TEXT_QUERY \
    "SELECT sql, name FROM main.sqlite_schema WHERE type = 'table' AND name = %Q COLLATE NOCASE"

typedef struct {
    sqlite3 *db;
    sl_table *table;
    sl_scan definitions;
    bool has_key_index;
    bool is_in_key; /* the index that is being read tells the rows apart */
} reading;

static sl_status copy(char **out, const char *text) {
    sl_meter_free(*out);
    *out = sl_meter_copy(text ? text : "");
    return *out ? SL_OK : sl_fail_nomem();
}

/* SQLite never stores IF NOT EXISTS. With that, a planted text could lie beside the one in use. */
static bool is_ordinary(const char *sql) {
    sl_scan scan = sl_scan_of(sql ? sql : "");
    return SL_SCAN_ALL(&scan, "create", "table") && !SL_SCAN_ALL(&scan, "if", "not", "exists");
}

static sl_status take_text(void *context, char **values) {
    sl_table *table = context;
    SL_TRY(copy(&table->sql, values[0]));
    return copy(&table->name, values[1]);
}

/* schema, name, type, ncol, wr, strict */
static sl_status take_kind(void *context, char **values) {
    sl_table *table = context;
    if (strcmp(values[2], "table") != 0 || table->columns)
        return SL_OK;
    table->has_rowid = *values[4] == '0';
    table->is_strict = *values[5] != '0';
    table->columns = sl_meter_zeroed(strtoul(values[3], NULL, 10) * sizeof(sl_column));
    return table->columns ? SL_OK : sl_fail_nomem();
}

static sl_affinity affinity_of(const char *type, bool is_strict) {
    if (strcasestr(type, "int"))
        return SL_AFFINITY_INTEGER;
    if (strcasestr(type, "char") || strcasestr(type, "clob") || strcasestr(type, "text"))
        return SL_AFFINITY_TEXT;
    if (!*type || strcasestr(type, "blob") || (is_strict && strcasecmp(type, "any") == 0))
        return SL_AFFINITY_BLOB;
    return strcasestr(type, "real") || strcasestr(type, "floa") || strcasestr(type, "doub")
               ? SL_AFFINITY_REAL
               : SL_AFFINITY_NUMERIC;
}

/* Takes the next column's definition. */
static sl_token find_keyed_constraint(sl_scan *scan) {
    sl_token found = {0};
    sl_token last = sl_scan_take(scan);
    while (!scan->failed && !sl_token_is(scan->at, ", )")) {
        const sl_token first = scan->at;
        const sl_token name = sl_token_after(first);
        const bool is_ours =
            sl_token_is(first, "constraint") && sl_token_is(sl_token_after(name), "check") &&
            strncmp(name.text, "\"" SL_KEYED_CONSTRAINT, sizeof SL_KEYED_CONSTRAINT) == 0;
        if (is_ours)
            scan->at = sl_token_find(first, "(");
        last = sl_scan_take(scan);
        if (sl_token_is(last, "("))
            last = sl_scan_close(scan);
        if (is_ours)
            found = (sl_token){first.text, (size_t)(last.text + last.size - first.text)};
    }
    return found.size ? found : (sl_token){.text = last.text + last.size};
}

/* cid, name, type, notnull, dflt_value, pk, hidden */
static sl_status take_column(void *context, char **values) {
    reading *in = context;
    sl_table *table = in->table;
    sl_column *column = &table->columns[table->count++];
    *column = (sl_column){.affinity = affinity_of(values[2], table->is_strict),
                          .is_generated = *values[6] != '0',
                          .in_primary_key = *values[5] != '0',
                          .keyed = find_keyed_constraint(&in->definitions)};
    if (strcasecmp(values[1], SL_ROWID) == 0 || strcasestr(values[1], "sealite_") == values[1])
        return sl_fail(SL_INVALID, "%s cannot have a column called %s, which is reserved",
                       table->name, values[1]);
    const char *collation = NULL;
    SL_TRY(
        sl_sql_result(in->db, sqlite3_table_column_metadata(in->db, "main", table->name, values[1],
                                                            NULL, &collation, NULL, NULL, NULL)));
    SL_TRY(copy(&column->name, values[1]));
    SL_TRY(copy(&column->type, values[2]));
    SL_TRY(copy(&column->collation, collation));
    return copy(&column->default_sql, values[4]);
}

/* seqno, cid, name, desc, coll, key */
static sl_status take_index_column(void *context, char **values) {
    const reading *in = context;
    const long index = strtol(values[1], NULL, 10);
    if (index < 0 || index >= in->table->count || *values[5] == '0')
        return SL_OK;
    sl_column *column = &in->table->columns[index];
    column->leads_index |= *values[0] == '0';
    if (in->is_in_key && strcasecmp(values[4], column->collation) != 0)
        return sl_fail(SL_INVALID, "the primary key of %s has another collation than its column %s",
                       in->table->name, column->name);
    return SL_OK;
}

/* seq, name, unique, origin, partial */
static sl_status take_index(void *context, char **values) {
    reading *in = context;
    const bool is_key = strcmp(values[3], "pk") == 0;
    in->has_key_index |= is_key;
    in->is_in_key = is_key && !in->table->has_rowid;
    return sl_sql_each(in->db, take_index_column, in, "PRAGMA main.index_xinfo(%Q)", values[1]);
}

sl_status sl_table_read(sqlite3 *db, const char *name, sl_table *table) {
    *table = (sl_table){0};
    SL_TRY(sl_sql_each(db, take_text, table, TEXT_QUERY, name));
    if (is_ordinary(table->sql))
        SL_TRY(sl_sql_each(db, take_kind, table, "PRAGMA main.table_list(%Q)", name));
    if (!table->columns || strncasecmp(name, "sqlite_", strlen("sqlite_")) == 0)
        return sl_fail(SL_INVALID, "there is no ordinary table %s", name);
    reading in = {db, table, {.at = sl_token_find(sl_token_at(table->sql), "(")}, false, false};
    SL_TRY(sl_sql_each(db, take_column, &in, "PRAGMA main.table_xinfo(%Q)", name));
    SL_TRY(sl_sql_each(db, take_index, &in, "PRAGMA main.index_list(%Q)", name));
    for (int i = 0; i < table->count && table->has_rowid && !in.has_key_index; i++)
        if (table->columns[i].in_primary_key)
            table->rowid = &table->columns[i];
    return SL_OK;
}

void sl_table_free(sl_table *table) {
    for (int i = 0; i < table->count; i++) {
        sl_meter_free(table->columns[i].name);
        sl_meter_free(table->columns[i].type);
        sl_meter_free(table->columns[i].collation);
        sl_meter_free(table->columns[i].default_sql);
    }
    sl_meter_free(table->columns);
    sl_meter_free(table->sql);
    sl_meter_free(table->name);
    *table = (sl_table){0};
}

sl_status sl_table_column(const sl_table *table, const char *name, sl_column **out) {
    for (*out = table->columns; *out < table->columns + table->count; ++*out)
        if (strcasecmp((*out)->name, name) == 0)
            return SL_OK;
    return sl_fail(SL_INVALID, "the table %s has no column %s", table->name, name);
}

static sl_status take_digest(void *digest, char **values) {
    if (is_ordinary(values[0]))
        sl_digest(digest, values[0], strlen(values[0]));
    return SL_OK;
}

sl_status sl_table_matches(sqlite3 *db, const char *name, const uint8_t *digest, bool *matches) {
    uint8_t found[SL_DIGEST_BYTES] = {(uint8_t) ~*digest};
    SL_TRY(sl_sql_each(db, take_digest, found, TEXT_QUERY, name));
    *matches = memcmp(found, digest, sizeof found) == 0;
    return SL_OK;
}

void sl_put_column_type(sqlite3_str *sql, const sl_table *table, const sl_column *column) {
    if (*column->type && !(table->is_strict && strcasecmp(column->type, "any") == 0))
        sqlite3_str_appendf(sql, " \"%w\"", column->type);
}

bool sl_is_binary_collation(const char *name) {
    return strcasecmp(name, "binary") == 0;
}
