/* Result columns and rows, from SQLite onto the wire. */
#include "server/session/internal.h"
#include "server/session/values.h"

#include <string.h>

#define FNV_PRIME UINT64_C(0x100000001b3)

static void columns_of(const sl_session *session, sqlite3_stmt *compiled, const sl_writer *formats,
                       sl_columns *columns) {
    columns->count = SL_MIN(sqlite3_column_count(compiled), SL_COLUMNS_MAX);
    columns->open = false;
    for (int i = 0; i < columns->count; i++) {
        const char *declared = session->native ? NULL : sqlite3_column_decltype(compiled, i);
        columns->types[i] = session->native ? SL_PG_BYTEA
                            : declared      ? sl_type_of(declared)
                                            : SL_PG_UNSPECIFIED;
        columns->inferred[i] = columns->types[i] == SL_PG_UNSPECIFIED;
        columns->binary[i] =
            session->native || sl_is_binary(sl_reader_of(formats->data, formats->size), (size_t)i);
    }
}

static uint16_t type_at(const sl_columns *columns, int i) {
    return columns->types[i] == SL_PG_UNSPECIFIED ? SL_PG_TEXT : columns->types[i];
}

/* In text format a value is spelled the same in each of these types, so a column can still widen
 * after some rows. In binary its first value decides. */
static void infer(sl_columns *columns, int i, int held) {
    uint16_t *type = &columns->types[i];
    if (*type == SL_PG_UNSPECIFIED)
        *type = sl_type_of_kind(held);
    else if (*type != sl_type_of_kind(held) && !columns->binary[i])
        *type = held <= SQLITE_FLOAT && *type != SL_PG_TEXT && *type != SL_PG_BYTEA ? SL_PG_NUMERIC
                                                                                    : SL_PG_TEXT;
}

/* A digest of the columns' names and types. It is never 0. */
static uint64_t shape_of(sqlite3_stmt *compiled, const sl_columns *columns) {
    uint64_t hash = (uint64_t)columns->count; /* FNV-1a: it guards against accidents only */
    for (int i = 0; i < columns->count; i++) {
        hash = (hash ^ (uint64_t)type_at(columns, i) << 8) * FNV_PRIME;
        for (const char *at = sqlite3_column_name(compiled, i); at && *at; at++)
            hash = (hash ^ (uint8_t)*at) * FNV_PRIME;
    }
    return hash | 1;
}

static void put_description(sl_session *session, sqlite3_stmt *compiled,
                            const sl_columns *columns) {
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
            .type = type_at(columns, i),
            .modifier = session->native && name ? (int32_t)strlen(name) : -1,
            .binary = columns->binary[i],
        };
        sl_put_column(out, name ? name : "", declared ? declared : "", format);
    }
    sl_wire_end(session->wire);
}

void sl_close_description(sl_session *session, sqlite3_stmt *compiled, sl_columns *columns) {
    sl_writer *out = &session->wire->out;
    const size_t end = out->size;
    if (columns->open && !out->failed) {
        out->size = columns->description_start; /* its length stays the same */
        put_description(session, compiled, columns);
        out->size = end;
    }
    columns->open = false;
}

uint64_t sl_put_columns(sl_session *session, sqlite3_stmt *compiled, const sl_writer *formats) {
    sl_columns columns;
    columns_of(session, compiled, formats, &columns);
    put_description(session, compiled, &columns);
    return session->native ? 0
                           : shape_of(compiled, &columns); /* native values say their own type */
}

bool sl_check_shape(sl_session *session, const sl_portal *portal) {
    if (portal->shape == 0)
        return true;
    sl_columns columns;
    columns_of(session, portal->compiled, &portal->formats, &columns);
    return portal->shape == shape_of(portal->compiled, &columns) ||
           sl_refuse(session, "0A000", "cached plan must not change result type");
}

bool sl_begin_rows(sl_session *session, sl_portal *portal, sl_describe describe, bool any,
                   sl_columns *columns) {
    columns_of(session, portal->compiled, &portal->formats, columns);
    if (portal->copy) {
        sl_put_copy_start(session, portal->copy, portal->compiled);
    } else if (describe == SL_DESCRIBE_ALWAYS || (describe && columns->count > 0)) {
        /* Types that an earlier description has promised cannot be inferred. */
        columns->open =
            portal->shape == 0 && memchr(columns->inferred, true, (size_t)columns->count);
        columns->description_start = session->wire->out.size;
        portal->shape = 0;
        put_description(session, portal->compiled, columns);
    }
    return !any || sl_check_shape(session, portal);
}

size_t sl_size_of_value(sqlite3_value *value) {
    const int held = sqlite3_value_type(value);
    return held == SQLITE_TEXT || held == SQLITE_BLOB ? (size_t)sqlite3_value_bytes(value) : 0;
}

void sl_put_native(sl_writer *out, sqlite3_value *value) {
    const int held = sqlite3_value_type(value);
    sl_put_u8(out, (uint8_t)held);
    (void)sl_put_value(out, sl_type_of_kind(held), true, value);
}

/* For a reader that only shows or stores text: a value that does not fit is sent as it is. */
static void put_leniently(sl_writer *out, uint16_t type, sqlite3_value *value) {
    const size_t start = out->size;
    if (!sl_put_value(out, type, false, value)) {
        out->size = start;
        (void)sl_put_value(out, SL_PG_TEXT, false, value);
    }
}

static void put_copy_row(sl_session *session, const sl_portal *portal, const sl_columns *columns) {
    const sl_copy_format *format = &portal->copy->statement.format;
    sl_writer *out = sl_wire_begin(session->wire, 'd');
    for (int i = 0; i < columns->count; i++) {
        sqlite3_value *value = sqlite3_column_value(portal->compiled, i);
        const size_t start = out->size;
        if (sqlite3_value_type(value) == SQLITE_NULL) {
            sl_put_text(out, format->null);
        } else {
            put_leniently(out, session->native ? SL_PG_TEXT : type_at(columns, i), value);
            sl_copy_encode(format, out, start, portal->copy->forced[i]);
        }
        sl_put_u8(out, i + 1 < columns->count ? format->delimiter : '\n');
    }
}

static sl_status put_data_row(sl_session *session, sqlite3_stmt *compiled, sl_columns *columns) {
    sl_writer *out = sl_wire_begin(session->wire, 'D');
    sl_put_u16(out, (uint16_t)columns->count);
    for (int i = 0; i < columns->count; i++) {
        sqlite3_value *value = sqlite3_column_value(compiled, i);
        const int held = sqlite3_value_type(value);
        const size_t length_offset = out->size;
        sl_put_u32(out, SL_NULL_LENGTH);
        if (held == SQLITE_NULL)
            continue;
        if (columns->open && columns->inferred[i])
            infer(columns, i, held);
        if (session->native)
            sl_put_native(out, value);
        else if (session->psql && !columns->binary[i])
            put_leniently(out, type_at(columns, i), value);
        else if (!sl_put_value(out, type_at(columns, i), columns->binary[i], value))
            return sl_fail(SL_INVALID, "column %d holds a value that is not of %s; CAST it AS TEXT",
                           i + 1,
                           columns->inferred[i] ? "its earlier values' type" : "its declared type");
        sl_patch_u32(out, length_offset, (uint32_t)(out->size - length_offset - 4));
    }
    return SL_OK;
}

sl_status sl_put_row(sl_session *session, const sl_portal *portal, sl_columns *columns) {
    const uint64_t most = sl_session_limit(session, SL_LIMIT_VALUE_SIZE);
    for (int i = 0; most < SL_VALUE_MAX_BYTES && i < columns->count; i++)
        if (sl_size_of_value(sqlite3_column_value(portal->compiled, i)) > most)
            sl_mark_limit(SL_LIMIT_VALUE_SIZE);
    if (sl_marked())
        return sl_marked()->status;

    const size_t start = session->wire->out.size;
    sl_status status = SL_OK;
    if (portal->copy)
        put_copy_row(session, portal, columns);
    else
        status = put_data_row(session, portal->compiled, columns);
    sl_wire_end(session->wire);
    if (session->wire->out.failed || sl_marked()) /* SQLite gives NULL for what it cannot convert */
        status = sl_fail(SL_NOMEM, "a row is too large to send");
    if (status != SL_OK)
        sl_wire_rewind(session->wire, start);
    return status;
}
