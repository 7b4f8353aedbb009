/* Result columns and rows, from SQLite onto the wire. */
#include "server/session/internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FNV_PRIME UINT64_C(0x100000001b3)

/* By SQLite's rules of affinity. A value's own type says nothing of the next row's. */
static uint16_t type_of(const char *declared) {
    static const struct {
        const char *part;
        uint16_t type;
    } rules[] = {
        {"INT", SL_PG_INT8},    {"CHAR", SL_PG_TEXT},   {"CLOB", SL_PG_TEXT},
        {"TEXT", SL_PG_TEXT},   {"BLOB", SL_PG_BYTEA},  {"BYTEA", SL_PG_BYTEA},
        {"REAL", SL_PG_FLOAT8}, {"FLOA", SL_PG_FLOAT8}, {"DOUB", SL_PG_FLOAT8},
    };
    for (size_t i = 0; declared && i < SL_COUNT(rules); i++)
        if (strcasestr(declared, rules[i].part))
            return rules[i].type;
    return SL_PG_TEXT;
}

void sl_columns_of(const sl_session *session, sqlite3_stmt *compiled, const sl_writer *formats,
                   sl_columns *columns) {
    columns->count = SL_MIN(sqlite3_column_count(compiled), SL_COLUMNS_MAX);
    for (int i = 0; i < columns->count; i++) {
        columns->types[i] =
            session->native ? SL_PG_BYTEA : type_of(sqlite3_column_decltype(compiled, i));
        columns->binary[i] =
            session->native || sl_is_binary(sl_reader_of(formats->data, formats->size), (size_t)i);
    }
}

uint64_t sl_shape_of(sqlite3_stmt *compiled, const sl_columns *columns) {
    uint64_t hash = (uint64_t)columns->count; /* FNV-1a: it guards against accidents only */
    for (int i = 0; i < columns->count; i++) {
        hash = (hash ^ (uint64_t)columns->types[i] << 8) * FNV_PRIME;
        for (const char *at = sqlite3_column_name(compiled, i); at && *at; at++)
            hash = (hash ^ (uint8_t)*at) * FNV_PRIME;
    }
    return hash | 1;
}

void sl_put_description(sl_session *session, sqlite3_stmt *compiled, const sl_columns *columns) {
    if (columns->count == 0) {
        sl_wire_put_empty(session->wire, 'n');
        return;
    }
    sl_writer *out = sl_wire_begin(session->wire, 'T');
    sl_put_u16(out, (uint16_t)columns->count);
    for (int i = 0; i < columns->count; i++) {
        const char *name = sqlite3_column_name(compiled, i);
        const char *declared = session->native ? sqlite3_column_decltype(compiled, i) : NULL;
        out->failed |= !name;
        const sl_column_format format = {
            .type = columns->types[i],
            .modifier = session->native && name ? (int32_t)strlen(name) : -1,
            .binary = columns->binary[i],
        };
        sl_put_column(out, name ? name : "", declared ? declared : "", format);
    }
    sl_wire_end(session->wire);
}

static void put_real_bits(sl_writer *out, double real) {
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    sl_put_u64(out, bits);
}

/* SQLite's own text keeps 15 digits, which is not always the same number. */
static void put_real_text(sl_writer *out, double real) {
    char text[32];
    (void)snprintf(text, sizeof text, "%s", real < 0 ? "-Infinity" : "Infinity");
    for (int digits = 15; isfinite(real) && digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    sl_put_bytes(out, text, strlen(text));
}

static void put_content(sl_writer *out, sqlite3_stmt *compiled, int column, bool in_hex) {
    const bool blob = sqlite3_column_type(compiled, column) == SQLITE_BLOB;
    const void *content =
        blob ? sqlite3_column_blob(compiled, column) : sqlite3_column_text(compiled, column);
    const size_t size = (size_t)sqlite3_column_bytes(compiled, column);
    if (!content && sqlite3_errcode(sqlite3_db_handle(compiled)) == SQLITE_NOMEM) {
        out->failed = true;
    } else if (in_hex) {
        sl_put_bytes(out, "\\x", 2);
        sl_put_hex(out, content ? content : "", size);
    } else {
        sl_put_bytes(out, content, size);
    }
}

static void put_native(sl_writer *out, sqlite3_stmt *compiled, int column, int held) {
    sl_put_u8(out, (uint8_t)held);
    if (held == SQLITE_INTEGER)
        sl_put_u64(out, (uint64_t)sqlite3_column_int64(compiled, column));
    else if (held == SQLITE_FLOAT)
        put_real_bits(out, sqlite3_column_double(compiled, column));
    else
        put_content(out, compiled, column, false);
}

/* False if SQLite holds a value that the column's binary format cannot express. */
static bool put_postgres(sl_writer *out, sqlite3_stmt *compiled, int column, int held,
                         const sl_columns *columns) {
    const uint16_t type = columns->types[column];
    const bool binary = columns->binary[column];
    if (type == SL_PG_BYTEA) {
        put_content(out, compiled, column, !binary);
    } else if (binary && type == SL_PG_INT8) {
        sl_put_u64(out, (uint64_t)sqlite3_column_int64(compiled, column));
        return held == SQLITE_INTEGER;
    } else if (binary && type == SL_PG_FLOAT8) {
        put_real_bits(out, sqlite3_column_double(compiled, column));
        return held == SQLITE_FLOAT || held == SQLITE_INTEGER;
    } else if (held == SQLITE_FLOAT) {
        put_real_text(out, sqlite3_column_double(compiled, column));
    } else {
        put_content(out, compiled, column, held == SQLITE_BLOB);
    }
    return true;
}

static void put_copy_row(sl_wire *wire, const sl_portal *portal, const sl_columns *columns) {
    const sl_copy_format *format = &portal->copy->statement.format;
    sl_writer *out = sl_wire_begin(wire, 'd');
    for (int i = 0; i < columns->count; i++) {
        const int held = sqlite3_column_type(portal->compiled, i);
        const size_t start = out->size;
        if (held == SQLITE_NULL) {
            sl_put_bytes(out, format->null, strlen(format->null));
        } else {
            if (held == SQLITE_FLOAT)
                put_real_text(out, sqlite3_column_double(portal->compiled, i));
            else
                put_content(out, portal->compiled, i, held == SQLITE_BLOB);
            sl_copy_encode(format, out, start, portal->copy->forced[i]);
        }
        sl_put_u8(out, i + 1 < columns->count ? format->delimiter : '\n');
    }
}

static sl_status put_data_row(sl_session *session, sqlite3_stmt *compiled,
                              const sl_columns *columns) {
    sl_status status = SL_OK;
    sl_writer *out = sl_wire_begin(session->wire, 'D');
    sl_put_u16(out, (uint16_t)columns->count);
    for (int i = 0; i < columns->count && status == SL_OK; i++) {
        const int held = sqlite3_column_type(compiled, i);
        const size_t length_offset = out->size;
        sl_put_u32(out, SL_NULL_LENGTH);
        if (held == SQLITE_NULL)
            continue;
        if (session->native)
            put_native(out, compiled, i, held);
        else if (!put_postgres(out, compiled, i, held, columns))
            status = sl_fail(SL_INVALID,
                             "column %d holds a value that is not of its declared type; ask for "
                             "results as text, or CAST it",
                             i + 1);
        sl_patch_u32(out, length_offset, (uint32_t)(out->size - length_offset - 4));
    }
    return status;
}

sl_status sl_put_row(sl_session *session, const sl_portal *portal, const sl_columns *columns) {
    const size_t start = session->wire->out.size;
    sl_status status = SL_OK;
    if (portal->copy)
        put_copy_row(session->wire, portal, columns);
    else
        status = put_data_row(session, portal->compiled, columns);
    sl_wire_end(session->wire);
    if (session->wire->out.failed)
        status = sl_fail(SL_NOMEM, "a row is too large to send");
    if (status != SL_OK)
        sl_wire_rewind(session->wire, start);
    return status;
}
