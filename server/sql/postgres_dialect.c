#include "server/sql/postgres_dialect.h"

#include "server/sql/tokens.h"

#include <strings.h>

#define SERIAL_TYPES "serial bigserial smallserial serial2 serial4 serial8"
#define TRANSACTION_MODES \
    "work transaction isolation level serializable repeatable read committed uncommitted write ,"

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

static sl_status check_alter(sl_token token) {
    while (!sl_token_ends_statement(token) && !sl_token_is(token, "add"))
        token = sl_token_after(token);
    if (sl_token_ends_statement(token))
        return SL_OK;
    sl_token name = sl_token_after(token);
    if (sl_token_is(name, "column"))
        name = sl_token_after(name);
    const bool serial =
        !sl_token_ends_statement(name) && sl_token_is(sl_token_after(name), SERIAL_TYPES);
    return serial ? refuse_serial() : SL_OK;
}

/* SQLite would take SERIAL for any other type name, and fill the column with NULL. */
static sl_status adapt_create(sl_token create, sl_writer *out, sl_token *end) {
    sl_token token = sl_token_after(create);
    if (sl_token_is(token, "temp temporary"))
        token = sl_token_after(token);
    if (!sl_token_is(token, "table"))
        return SL_OK;
    while (!sl_token_ends_statement(token) && !sl_token_is(token, "( as"))
        token = sl_token_after(token);

    table_shape shape = {0};
    while (sl_token_is(token, "( ,"))
        token = read_definition(&shape, sl_token_after(token));
    if (shape.serial_count == 0)
        return SL_OK;
    if (shape.serial_count > 1 || !is_same_name(shape.serial_name, shape.key_name))
        return refuse_serial();
    *end = sl_token_last(token);
    const char *rest = shape.serial_type.text + shape.serial_type.size;
    sl_put_bytes(out, create.text, (size_t)(shape.serial_type.text - create.text));
    sl_put_bytes(out, "INTEGER", 7);
    sl_put_bytes(out, rest, (size_t)(end->text - rest));
    sl_put_u8(out, 0);
    return SL_OK;
}

static void adapt_begin(sl_token verb, sl_writer *out, sl_token *end) {
    sl_token token = sl_token_after(verb);
    if (sl_token_is(verb, "start") && !sl_token_is(token, "transaction"))
        return;
    while (sl_token_is(token, TRANSACTION_MODES))
        token = sl_token_after(token);
    if (sl_token_ends_statement(token)) {
        *end = token;
        sl_put_string(out, "BEGIN");
    }
}

static void drop_work(sl_token verb, sl_writer *out, sl_token *end) {
    const sl_token work = sl_token_after(verb);
    if (!sl_token_is(work, "work"))
        return;
    *end = sl_token_last(work);
    sl_put_bytes(out, verb.text, verb.size);
    sl_put_bytes(out, work.text + work.size, (size_t)(end->text - work.text) - work.size);
    sl_put_u8(out, 0);
}

sl_status sl_postgres_adapt(const char *sql, sl_writer *out, const char **tail) {
    const sl_token verb = sl_token_first(sql);
    sl_token end = {0};
    if (sl_token_is(verb, "create")) {
        SL_TRY(adapt_create(verb, out, &end));
    } else if (sl_token_is(verb, "alter")) {
        SL_TRY(check_alter(verb));
    } else if (sl_token_is(verb, "commit end rollback")) {
        drop_work(verb, out, &end);
    } else if (sl_token_is(verb, "begin start")) {
        adapt_begin(verb, out, &end);
    } else if (sl_token_is(verb, "deallocate")) {
        end = sl_token_last(verb);
        sl_put_string(out, "");
    }
    if (end.text)
        *tail = end.text + end.size;
    return out->failed ? sl_fail_nomem() : SL_OK;
}
