#include "server/dialect/dialect.h"

#include "server/dialect/psql.h"
#include "server/limits/meter.h"

#include <string.h>
#include <strings.h>

#define SERIAL_TYPES "serial bigserial smallserial serial2 serial4 serial8"
#define TRANSACTION_MODES                                                                        \
    "work transaction isolation level serializable repeatable read committed uncommitted write " \
    "not deferrable ,"

/* What the definitions in a CREATE TABLE say about its SERIAL columns and its primary key. */
typedef struct {
    unsigned serial_count;
    sl_token serial_name;
    sl_token serial_type;
    sl_token key_name; /* if the key is a single column */
} table_shape;

static bool is_same_name(sl_token a, sl_token b) {
    a = sl_token_unquoted(a);
    b = sl_token_unquoted(b);
    return a.size > 0 && a.size == b.size && strncasecmp(a.text, b.text, a.size) == 0;
}

static void note_key(table_shape *shape, sl_token column, sl_token primary) {
    const sl_token next = sl_token_after(sl_token_after(primary));
    if (sl_token_is(next, "desc")) /* which SQLite does not number */
        return;
    if (!sl_token_is(next, "("))
        shape->key_name = column;
    else if (sl_token_is(sl_token_after(sl_token_after(next)), ")"))
        shape->key_name = sl_token_after(next);
}

/* Reads one column or constraint, and returns the token that ends it. */
static sl_token read_definition(table_shape *shape, sl_token name) {
    const sl_token type = sl_token_after(name);
    if (!sl_token_is(name, "constraint") && sl_token_is(type, SERIAL_TYPES)) {
        shape->serial_count++;
        shape->serial_name = name;
        shape->serial_type = type;
    }
    sl_token token = name;
    for (size_t depth = 0; !sl_token_ends_statement(token); token = sl_token_after(token)) {
        if (depth == 0 && sl_token_is(token, ", )"))
            break;
        if (depth == 0 && sl_token_is(token, "primary"))
            note_key(shape, name, token);
        depth += sl_token_is(token, "(");
        depth -= sl_token_is(token, ")");
    }
    return token;
}

static sl_status refuse_serial(void) {
    return sl_fail(SL_INVALID, "SQLite numbers only a primary key by itself, so a SERIAL column "
                               "must be the table's whole primary key");
}

/* The client's own text, from one token up to another. */
static void put_span(sl_adapted *out, sl_token from, sl_token to) {
    sl_put_bytes(&out->sql, from.text, (size_t)(to.text - from.text));
}

/* Passes `count` tokens that must be, in turn, one of each of `words`. */
static bool skip(sl_token *token, const char *const *words, size_t count) {
    sl_token at = *token;
    for (size_t i = 0; i < count; i++, at = sl_token_after(at))
        if (!sl_token_is(at, words[i]))
            return false;
    *token = at;
    return true;
}

#define SKIP(token, ...) \
    skip(token, (const char *[]){__VA_ARGS__}, SL_COUNT(((const char *[]){__VA_ARGS__})))

static bool skip_table_name(sl_token *token) {
    do {
        if (!sl_token_is_name(*token))
            return false;
        *token = sl_token_after(*token);
    } while (SKIP(token, "."));
    return true;
}

static sl_status adapt_alter(sl_token token, sl_adapted *out) {
    if (!SKIP(&token, "table"))
        return SL_OK;
    const sl_token table = token;
    if (!skip_table_name(&token) || !sl_token_is(token, "add"))
        return SL_OK;
    const sl_token add = token;
    if (SKIP(&token, "add", "primary", "key") && sl_token_after(table).text == add.text) {
        const size_t quote = sl_token_unquoted(table).size < table.size;
        sl_put_text(&out->sql, "CREATE UNIQUE INDEX ");
        sl_put_bytes(&out->sql, table.text, table.size - quote);
        sl_put_text(&out->sql, "_pkey");
        sl_put_bytes(&out->sql, table.text + table.size - quote, quote);
        sl_put_text(&out->sql, " ON ");
        put_span(out, table, add);
        put_span(out, token, sl_token_find(token, ""));
        return SL_OK;
    }
    token = sl_token_after(add);
    (void)SKIP(&token, "column");
    return skip_table_name(&token) && sl_token_is(token, SERIAL_TYPES) ? refuse_serial() : SL_OK;
}

static sl_token without_fill_factor(sl_token closing) {
    sl_token token = closing;
    if (SKIP(&token, ")", "with", "(", "fillfactor", "=") && sl_token_is_name(token)) {
        token = sl_token_after(token);
        if (SKIP(&token, ")") && sl_token_ends_statement(token))
            return sl_token_after(closing);
    }
    return sl_token_find(closing, "");
}

/* SQLite would take SERIAL for any other type name, and fill the column with NULL. */
static sl_status adapt_create(sl_token create, sl_adapted *out) {
    sl_token token = sl_token_after(create);
    (void)SKIP(&token, "temp temporary");
    if (!sl_token_is(token, "table"))
        return SL_OK;
    table_shape shape = {0};
    for (token = sl_token_find(token, "( as"); sl_token_is(token, "( ,");)
        token = read_definition(&shape, sl_token_after(token));
    const sl_token end = without_fill_factor(token);
    if (shape.serial_count == 0) {
        if (!sl_token_ends_statement(end))
            put_span(out, create, end);
        return SL_OK;
    }
    if (shape.serial_count > 1 || !is_same_name(shape.serial_name, shape.key_name))
        return refuse_serial();
    put_span(out, create, shape.serial_type);
    sl_put_text(&out->sql, "INTEGER");
    put_span(out, (sl_token){.text = shape.serial_type.text + shape.serial_type.size}, end);
    return SL_OK;
}

/* A statement for each table of a list that has at least `least`. */
static void adapt_each(sl_token token, size_t least, const char *before, const char *after,
                       sl_adapted *out) {
    size_t count = 0;
    bool valid = true;
    do {
        const sl_token name = token;
        valid = skip_table_name(&token);
        sl_put_text(&out->sql, before);
        put_span(out, name, token);
        sl_put_text(&out->sql, after);
        count++;
    } while (valid && SKIP(&token, ","));
    out->script = valid && count >= least && sl_token_ends_statement(token);
    if (!out->script)
        out->sql.size = 0;
}

static void adapt_vacuum(sl_token token, sl_adapted *out) {
    const bool analyze = SKIP(&token, "analyze");
    if (analyze && sl_token_ends_statement(token))
        sl_put_text(&out->sql, "ANALYZE");
    else if (analyze)
        adapt_each(token, 1, "ANALYZE ", "\n;", out);
    else if (!sl_token_is(sl_token_unquoted(token), "main temp"))
        adapt_each(token, 1, "SELECT 1 FROM ", "\nWHERE 0;", out);
}

static bool has_only(sl_token token, const char *words) {
    while (sl_token_is(token, words))
        token = sl_token_after(token);
    return sl_token_ends_statement(token);
}

static sl_status adapt(sl_token verb, sl_adapted *out) {
    sl_token token = verb;
    if (sl_token_is(verb, "select"))
        return sl_psql_adapt(verb, &out->sql);
    if (sl_token_is(verb, "create"))
        return adapt_create(verb, out);
    if (SKIP(&token, "alter"))
        return adapt_alter(token, out);
    if (SKIP(&token, "drop", "table")) {
        const bool optional = SKIP(&token, "if", "exists");
        adapt_each(token, 2, optional ? "DROP TABLE IF EXISTS " : "DROP TABLE ", "\n;", out);
    } else if (SKIP(&token, "truncate", "table") || SKIP(&token, "truncate")) {
        adapt_each(token, 1, "DELETE FROM ", "\n;", out);
    } else if (SKIP(&token, "vacuum")) {
        adapt_vacuum(token, out);
    } else if (SKIP(&token, "commit end rollback", "work")) {
        put_span(out, verb, sl_token_after(verb));
        put_span(out, token, sl_token_find(token, ""));
    } else if (SKIP(&token, "begin") || SKIP(&token, "start", "transaction")) {
        sl_put_text(&out->sql, has_only(token, TRANSACTION_MODES " only") ? "BEGIN" : "");
    } else if (SKIP(&token, "deallocate") ||
               (SKIP(&token, "set", "transaction") && has_only(token, TRANSACTION_MODES))) {
        sl_put_text(&out->sql, " ");
    }
    return SL_OK;
}

sl_status sl_dialect_adapt(const char *sql, sl_adapted *out) {
    *out = (sl_adapted){.sql = sl_meter_writer()};
    const sl_token verb = sl_token_first(sql);
    SL_TRY(adapt(verb, out));
    if (out->sql.size > 0) {
        const sl_token end = sl_token_find(verb, "");
        out->tail = end.text + end.size;
        sl_put_u8(&out->sql, 0);
    }
    return out->sql.failed ? sl_fail_nomem() : SL_OK;
}

bool sl_dialect_is_open_trigger(const char *sql) {
    sl_token token = sl_token_first(sql);
    if (!SKIP(&token, "create", "trigger") && !SKIP(&token, "create", "temp temporary", "trigger"))
        return false;
    token = sl_token_find(token, "begin");
    if (sl_token_ends_statement(token))
        return false;
    while (sl_token_is(token = sl_token_find(token, ""), ";")) {
        token = sl_token_after(token);
        if (token.size == 0 || sl_token_is(token, "end"))
            return token.size == 0;
    }
    return false;
}
