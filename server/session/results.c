/* Result columns and rows, from SQLite onto the wire. */
#include "server/session/inference/inference.h"
#include "server/session/internal.h"
#include "server/session/values.h"
#include "server/wire/native.h"

#include <string.h>

#define FNV_PRIME UINT64_C(0x100000001b3)
#define DOUBTFUL_SHAPE 2 /* no digest is even */

static uint16_t declared_type(sqlite3_stmt *compiled, int i) {
    const char *declared = sqlite3_column_decltype(compiled, i);
    return declared ? sl_type_of(declared) : SL_PG_UNSPECIFIED;
}

static void columns_of(const sl_session *session, const sl_portal *portal, sl_columns *columns) {
    const sl_reader formats = sl_reader_of(portal->formats.data, portal->formats.size);
    columns->count = SL_MIN(sqlite3_column_count(portal->compiled), SL_COLUMNS_MAX);
    columns->open = columns->strict = false;
    columns->expected = NULL;
    /* A prepared statement remembers its first types, until SQLite compiles it again. The columns
     * of a CALL are another statement's. */
    sl_statement *lender =
        portal->lender && portal->lender->compiled == portal->compiled ? portal->lender : NULL;
    const int remembered = lender ? (int)SL_COUNT(lender->declared) : 0;
    const int compilations =
        remembered ? 1 + sqlite3_stmt_status(portal->compiled, SQLITE_STMTSTATUS_REPREPARE, 0) : 0;
    for (int i = 0; i < columns->count; i++) {
        columns->types[i] = session->native ? SL_PG_BYTEA
                            : i < remembered && lender->declared_at == compilations
                                ? lender->declared[i]
                                : declared_type(portal->compiled, i);
        if (i < remembered)
            lender->declared[i] = columns->types[i];
        columns->spelled[i] = columns->types[i] == SL_PG_UNKNOWN;
        if (columns->spelled[i])
            columns->types[i] = SL_PG_UNSPECIFIED;
        columns->inferred[i] = columns->types[i] == SL_PG_UNSPECIFIED;
        columns->binary[i] = session->native || sl_is_binary(formats, (size_t)i);
    }
    if (lender)
        lender->declared_at = sl_marked() ? 0 : compilations;
}

static uint16_t expected_at(const sl_columns *columns, int i) {
    const uint32_t type = columns->expected ? columns->expected[i] : SL_PG_UNKNOWN;
    return type == SL_PG_UNKNOWN ? SL_PG_UNSPECIFIED : (uint16_t)type;
}

static uint16_t type_at(const sl_columns *columns, int i) {
    const uint16_t type = columns->types[i] ? columns->types[i] : expected_at(columns, i);
    return type == SL_PG_UNSPECIFIED ? SL_PG_TEXT : type;
}

static bool fits(sl_writer *out, uint16_t type, sqlite3_value *value) {
    const size_t start = out->size;
    const bool fitting = sl_put_value(out, type, false, value);
    out->size = start;
    return fitting;
}

static int kind_at(const sl_columns *columns, int i, sqlite3_value *value) {
    const int held = sqlite3_value_type(value);
    return columns->spelled[i] && held <= SQLITE_FLOAT ? SQLITE_TEXT : held;
}

/* A column keeps its expected type if its first value has it. In text format a value is spelled the
 * same in each of the others, so a column can still widen after some rows. In binary it cannot. */
static void infer(sl_columns *columns, int i, sqlite3_value *value, sl_writer *out) {
    const int held = kind_at(columns, i, value);
    const uint16_t expected = expected_at(columns, i);
    uint16_t *type = &columns->types[i];
    const bool special = expected && expected != SL_PG_TEXT && expected != SL_PG_BYTEA;
    if (special &&
        (*type ? *type == expected && expected != SL_PG_INT8 : fits(out, expected, value)))
        *type = expected;
    else if (*type == SL_PG_UNSPECIFIED)
        *type = sl_type_of_kind(held);
    else if (*type != sl_type_of_kind(held) && !columns->binary[i])
        *type = held <= SQLITE_FLOAT && *type != SL_PG_TEXT && *type != SL_PG_BYTEA ? SL_PG_NUMERIC
                                                                                    : SL_PG_TEXT;
}

/* A digest of the columns' names and declared types. */
static uint64_t shape_of(sqlite3_stmt *compiled, const sl_columns *columns) {
    uint64_t hash = (uint64_t)columns->count; /* FNV-1a: it guards against accidents only */
    for (int i = 0; i < columns->count; i++) {
        hash = (hash ^ (uint64_t)columns->types[i] << 8) * FNV_PRIME;
        for (const char *at = sqlite3_column_name(compiled, i); at && *at; at++)
            hash = (hash ^ (uint8_t)*at) * FNV_PRIME;
    }
    return hash | 1;
}

/* The statement whose descriptions bind this portal, if any. Native values say their own type. */
static sl_statement *promiser_of(const sl_session *session, const sl_portal *portal) {
    return session->native ? NULL : portal->statement;
}

/* Finds the columns' types, which are left open only if a description goes with `all_rows`. False
 * if the client has been told of other columns. */
static bool settle(const sl_session *session, const sl_portal *portal, bool describes,
                   bool all_rows, sl_columns *columns) {
    columns_of(session, portal, columns);
    columns->open =
        describes && all_rows && memchr(columns->inferred, true, (size_t)columns->count);
    const sl_statement *statement = promiser_of(session, portal);
    if (!statement)
        return true;
    columns->shape = shape_of(portal->compiled, columns);
    const bool same = columns->shape == statement->shape;
    const bool held = statement->fixed || (describes ? same && !all_rows : statement->shape != 0);
    if (held && same) {
        sl_reader promised = sl_reader_of(statement->promised.data, statement->promised.size);
        for (int i = 0; i < columns->count; i++)
            columns->types[i] = sl_get_u16(&promised);
        columns->open = false;
    } else if (statement->types && statement->typed_columns == columns->count &&
               !portal->by_values) {
        columns->expected = statement->types + statement->parameter_count;
    }
    columns->strict = !columns->open && (describes || held || statement->described);
    return same || !held;
}

void sl_doubt_description(sl_statement *statement) {
    statement->shape = DOUBTFUL_SHAPE;
    statement->fixed = false;
}

/* Notes what the client is told. */
static void promise(const sl_session *session, const sl_portal *portal, const sl_columns *columns) {
    sl_statement *statement = promiser_of(session, portal);
    if (!statement || statement->fixed)
        return;
    statement->shape = columns->shape;
    statement->fixed = statement->described || (!portal->by_values && columns->count > 0);
    statement->promised.size = 0;
    for (int i = 0; i < columns->count; i++)
        sl_put_u16(&statement->promised, type_at(columns, i));
    if (statement->promised.failed) { /* which has left a mark */
        sl_writer_free(&statement->promised);
        sl_doubt_description(statement);
    }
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

void sl_close_description(sl_session *session, const sl_portal *portal, sl_columns *columns) {
    sl_writer *out = &session->wire->out;
    const size_t end = out->size;
    if (columns->open && !out->failed) {
        out->size = columns->description_start; /* its length stays the same */
        put_description(session, portal->compiled, columns);
        out->size = end;
        promise(session, portal, columns);
    }
    columns->open = false;
}

static bool refuse_outdated(sl_session *session) {
    return sl_refuse(session, "0A000", SL_OUTDATED);
}

bool sl_put_columns(sl_session *session, const sl_portal *portal) {
    sl_columns columns;
    if (!settle(session, portal, true, false, &columns))
        return refuse_outdated(session);
    put_description(session, portal->compiled, &columns);
    promise(session, portal, &columns);
    return true;
}

bool sl_check_shape(sl_session *session, const sl_portal *portal, sl_describe describe) {
    sl_columns columns;
    return settle(session, portal, describe, true, &columns) || refuse_outdated(session);
}

/* node-postgres makes a string of an int8, and "0" is true in JavaScript. The statement has begun,
 * so this goes by the schema that it runs on. */
static bool find_booleans(sl_session *session, const sl_portal *portal, sl_columns *columns) {
    sl_handle *own = &session->own;
    uint32_t *types =
        sl_meter_zeroed((size_t)sqlite3_column_count(portal->compiled) * sizeof *types);
    const int code =
        types ? sl_infer(&own->access, portal->compiled, portal->sql, 0, types) : SQLITE_NOMEM;
    for (int i = 0; code == SQLITE_OK && i < columns->count; i++)
        if (columns->inferred[i] && types[i] == SL_PG_BOOL) {
            columns->types[i] = SL_PG_BOOL;
            columns->inferred[i] = false;
        }
    sl_meter_free(types);
    return sl_check(session, own, code);
}

bool sl_begin_rows(sl_session *session, sl_portal *portal, sl_describe describe, bool any,
                   bool all_rows, sl_columns *columns) {
    /* A write that has no rows has ended, and may have committed. */
    if (!settle(session, portal, describe && !portal->copy, all_rows, columns) &&
        (any || (describe && sqlite3_stmt_readonly(portal->compiled))))
        return refuse_outdated(session);
    if (session->simple_booleans && !portal->statement && columns->open &&
        portal->command.kind != SL_COMMAND_CALL &&
        (any || sqlite3_stmt_readonly(portal->compiled)) &&
        !find_booleans(session, portal, columns))
        return false;
    if (portal->copy) {
        sl_put_copy_start(session, portal->copy, portal->compiled);
    } else if (describe == SL_DESCRIBE_ALWAYS || (describe && columns->count > 0)) {
        columns->description_start = session->wire->out.size;
        put_description(session, portal->compiled, columns);
        if (!columns->open)
            promise(session, portal, columns);
    }
    return true;
}

size_t sl_size_of_value(sqlite3_value *value) {
    const int held = sqlite3_value_type(value);
    return held == SQLITE_TEXT || held == SQLITE_BLOB ? (size_t)sqlite3_value_bytes(value) : 0;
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

/* Where text was a guess, a blob would pass for its spelling. So would a number, in binary format:
 * who asks for text format parses it. No CAST can be added to a pragma or a procedure. */
static bool belies_guess(const sl_portal *portal, const sl_columns *columns, int i, int held) {
    const sl_command_kind kind = portal->command.kind;
    const bool castable =
        kind == SL_COMMAND_SELECT || kind == SL_COMMAND_INSERT || kind == SL_COMMAND_CHANGE;
    return columns->strict && columns->inferred[i] && type_at(columns, i) == SL_PG_TEXT &&
           (held == SQLITE_BLOB || (held != SQLITE_TEXT && columns->binary[i] && castable));
}

static sl_status put_data_row(sl_session *session, const sl_portal *portal, sl_columns *columns) {
    sl_writer *out = sl_wire_begin(session->wire, 'D');
    sl_put_u16(out, (uint16_t)columns->count);
    for (int i = 0; i < columns->count; i++) {
        sqlite3_value *value = sqlite3_column_value(portal->compiled, i);
        const int held = kind_at(columns, i, value);
        const size_t length_offset = out->size;
        sl_put_u32(out, SL_NULL_LENGTH);
        if (held == SQLITE_NULL)
            continue;
        if (columns->open && columns->inferred[i])
            infer(columns, i, value, out);
        if (session->native)
            sl_put_native(out, value);
        else if (session->psql && !columns->binary[i])
            put_leniently(out, type_at(columns, i), value);
        else if (belies_guess(portal, columns, i, held))
            return sl_fail(
                SL_INVALID,
                "column %d was described as text, for want of a type, but holds %s; CAST it AS %s",
                i + 1, held == SQLITE_BLOB ? "a blob" : "a number",
                held == SQLITE_BLOB ? "BLOB" : "INTEGER, REAL or TEXT");
        else if (!sl_put_value(out, type_at(columns, i), columns->binary[i], value))
            return sl_fail(SL_INVALID, "column %d holds a value that is not of %s; CAST it AS TEXT",
                           i + 1,
                           columns->inferred[i] ? "the type of its expression or its earlier values"
                                                : "its declared type");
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
        status = put_data_row(session, portal, columns);
    sl_wire_end(session->wire);
    if (session->wire->out.failed || sl_marked()) /* SQLite gives NULL for what it cannot convert */
        status = sl_fail(SL_NOMEM, "a row is too large to send");
    if (status != SL_OK)
        sl_wire_rewind(session->wire, start);
    return status;
}
