#include "server/dialect/dialect.h"

#include "server/dialect/psql.h"
#include "server/limits/meter.h"
#include "server/sql/command.h"

#define SERIAL_TYPES "serial bigserial smallserial serial2 serial4 serial8"

/* What the definitions in a CREATE TABLE say about its SERIAL columns and its primary key. */
typedef struct {
    unsigned serial_count;
    sl_token serial_name;
    sl_token key_name; /* if the key is a single column */
    sl_token uncopied; /* the start of the text that has yet to be put out */
} table_shape;

/* The client's own text, from one token up to another. */
static void put_span(sl_adapted *out, sl_token from, sl_token to) {
    sl_put_bytes(&out->sql, from.text, (size_t)(to.text - from.text));
}

static void replace(table_shape *shape, sl_adapted *out, sl_token token, const char *text) {
    put_span(out, shape->uncopied, token);
    sl_put_text(&out->sql, text);
    shape->uncopied = (sl_token){.text = token.text + token.size};
}

/* Reads one column or constraint, up to the token that ends it. */
static void read_definition(table_shape *shape, sl_scan *scan, sl_adapted *out) {
    const sl_token name = scan->at;
    const sl_token type = sl_token_after(name);
    if (!sl_token_is(name, "constraint") && sl_token_is(type, SERIAL_TYPES)) {
        shape->serial_count++;
        shape->serial_name = name;
        replace(shape, out, type, "INTEGER");
    }
    /* A parameter of this type is stored with its offset, and must equal the default's spelling. */
    const bool zoned =
        sl_token_is(type, "timestamptz") ||
        (sl_token_is(type, "timestamp") && sl_token_is(sl_token_after(type), "with"));
    while (!scan->failed && !sl_token_is(scan->at, ", )")) {
        if (SL_SCAN_ALL(scan, "primary", "key")) {
            const sl_token first = sl_token_after(scan->at);
            if (!sl_token_is(scan->at, "( desc")) /* SQLite does not number a descending key */
                shape->key_name = name;
            else if (sl_token_is(scan->at, "(") && sl_token_is(sl_token_after(first), ")"))
                shape->key_name = first;
        } else if (zoned && sl_scan_accept(scan, "default")) {
            if (sl_token_is(scan->at, "current_timestamp"))
                replace(shape, out, scan->at, "(CURRENT_TIMESTAMP || '+00:00')");
        } else if (sl_token_is(sl_scan_take(scan), "(")) {
            (void)sl_scan_close(scan);
        }
    }
}

static sl_status refuse_serial(void) {
    return sl_fail(SL_INVALID, "SQLite numbers only a primary key by itself, so a SERIAL column "
                               "must be the table's whole primary key");
}

static bool take_table_name(sl_scan *scan) {
    do
        (void)sl_scan_name(scan);
    while (sl_scan_accept(scan, "."));
    return !scan->failed;
}

static sl_status adapt_alter(sl_scan *scan, sl_adapted *out) {
    const sl_token table = scan->at;
    if (!take_table_name(scan) || !sl_token_is(scan->at, "add"))
        return SL_OK;
    const sl_token add = sl_scan_take(scan);
    if (sl_token_after(table).text == add.text && SL_SCAN_ALL(scan, "primary", "key")) {
        const size_t quote = sl_token_unquoted(table).size < table.size;
        sl_put_text(&out->sql, "CREATE UNIQUE INDEX ");
        sl_put_bytes(&out->sql, table.text, table.size - quote);
        sl_put_text(&out->sql, "_pkey");
        sl_put_bytes(&out->sql, table.text + table.size - quote, quote);
        sl_put_text(&out->sql, " ON ");
        put_span(out, table, add);
        put_span(out, scan->at, sl_token_find(scan->at, ""));
        return SL_OK;
    }
    (void)sl_scan_accept(scan, "column");
    return take_table_name(scan) && sl_token_is(scan->at, SERIAL_TYPES) ? refuse_serial() : SL_OK;
}

static sl_token without_fill_factor(sl_scan *scan) {
    const sl_token closing = scan->at;
    if (SL_SCAN_ALL(scan, ")", "with", "(", "fillfactor", "=")) {
        (void)sl_scan_name(scan);
        if (sl_scan_accept(scan, ")") && sl_scan_done(scan))
            return sl_token_after(closing);
    }
    return sl_token_find(closing, "");
}

/* SQLite would take SERIAL for any other type name, and fill the column with NULL. */
static sl_status adapt_create(sl_token create, sl_scan *scan, sl_adapted *out) {
    table_shape shape = {.uncopied = create};
    for (scan->at = sl_token_find(scan->at, "( as"); sl_scan_accept(scan, "( ,");)
        read_definition(&shape, scan, out);
    const sl_token end = without_fill_factor(scan);
    if (shape.serial_count > 1 ||
        (shape.serial_count && !sl_token_same(shape.serial_name, shape.key_name)))
        return refuse_serial();
    if (shape.uncopied.text != create.text || !sl_token_ends_statement(end))
        put_span(out, shape.uncopied, end);
    return SL_OK;
}

/* A statement for each table of a list that has at least `least`. */
static void adapt_each(sl_scan *scan, size_t least, const char *before, const char *after,
                       sl_adapted *out) {
    size_t count = 0;
    do {
        const sl_token name = scan->at;
        count += take_table_name(scan);
        sl_put_text(&out->sql, before);
        put_span(out, name, scan->at);
        sl_put_text(&out->sql, after);
    } while (sl_scan_accept(scan, ","));
    out->script = count >= least && sl_scan_done(scan);
    if (!out->script)
        out->sql.size = 0;
}

static void adapt_vacuum(sl_scan *scan, sl_adapted *out) {
    const bool analyze = sl_scan_accept(scan, "analyze");
    if (analyze && sl_scan_done(scan))
        sl_put_text(&out->sql, "ANALYZE");
    else if (analyze)
        adapt_each(scan, 1, "ANALYZE ", "\n;", out);
    else if (!sl_token_is(sl_token_unquoted(scan->at), "main temp"))
        adapt_each(scan, 1, "SELECT 1 FROM ", "\nWHERE 0;", out);
}

static bool has_only(sl_scan *scan, const char *words) {
    while (sl_scan_accept(scan, words)) {
    }
    return sl_scan_done(scan);
}

static bool accept_create(sl_scan *scan, const char *what) {
    return SL_SCAN_ALL(scan, "create", what) || SL_SCAN_ALL(scan, "create", "temp temporary", what);
}

static sl_status adapt(sl_token verb, const sl_values *values, sl_adapted *out) {
    sl_scan *scan = &(sl_scan){.at = verb};
    if (sl_token_is(verb, "select"))
        return sl_variables_select(verb, &out->sql) ? SL_OK : sl_psql_adapt(verb, &out->sql);
    if (sl_scan_accept(scan, "show"))
        return sl_variables_show(values, scan, &out->sql);
    if (accept_create(scan, "table"))
        return adapt_create(verb, scan, out);
    if (SL_SCAN_ALL(scan, "alter", "table"))
        return adapt_alter(scan, out);
    if (SL_SCAN_ALL(scan, "drop", "table")) {
        const bool optional = SL_SCAN_ALL(scan, "if", "exists");
        adapt_each(scan, 2, optional ? "DROP TABLE IF EXISTS " : "DROP TABLE ", "\n;", out);
    } else if (SL_SCAN_ALL(scan, "truncate", "table") || sl_scan_accept(scan, "truncate")) {
        adapt_each(scan, 1, "DELETE FROM ", "\n;", out);
    } else if (sl_scan_accept(scan, "vacuum")) {
        adapt_vacuum(scan, out);
    } else if (SL_SCAN_ALL(scan, "commit end rollback", "work")) {
        put_span(out, verb, sl_token_after(verb));
        put_span(out, scan->at, sl_token_find(scan->at, ""));
    } else if (sl_scan_accept(scan, "begin") || SL_SCAN_ALL(scan, "start", "transaction")) {
        sl_put_text(&out->sql, has_only(scan, "concurrent " SL_TRANSACTION_MODES) ? "BEGIN" : "");
    } else if (sl_scan_accept(scan, "deallocate " SL_POOLING_VERBS)) {
        sl_put_text(&out->sql, " ");
    }
    return SL_OK;
}

sl_status sl_dialect_adapt(const char *sql, const sl_values *values, sl_adapted *out) {
    *out = (sl_adapted){.sql = sl_meter_writer()};
    const sl_token verb = sl_token_first(sql);
    SL_TRY(adapt(verb, values, out));
    if (out->sql.size > 0) {
        out->tail = sl_token_tail(verb);
        sl_put_u8(&out->sql, 0);
    }
    return out->sql.failed ? sl_fail_nomem() : SL_OK;
}

bool sl_dialect_is_open_trigger(const char *sql) {
    sl_scan scan = sl_scan_of(sql);
    if (!accept_create(&scan, "trigger"))
        return false;
    sl_token token = sl_token_find(scan.at, "begin");
    if (sl_token_ends_statement(token))
        return false;
    while (sl_token_is(token = sl_token_find(token, ""), ";")) {
        token = sl_token_after(token);
        if (token.size == 0 || sl_token_is(token, "end"))
            return token.size == 0;
    }
    return false;
}
