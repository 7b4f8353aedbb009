/* Parameter values, from the wire into SQLite. */
#include "server/session/internal.h"
#include "server/session/values.h"

#include <stdlib.h>

/* Which of the client's values, from 1, is SQLite's parameter `index`; 0 if it cannot be told.
 * SQLite numbers `$2, $1` in the order in which they appear. */
static unsigned long number_of(const sl_session *session, sqlite3_stmt *compiled, int index) {
    const char *name = session->native ? NULL : sqlite3_bind_parameter_name(compiled, index);
    if (!name || name[0] != '$')
        return (unsigned long)index;
    char *end = NULL;
    const unsigned long number = strtoul(name + 1, &end, 10);
    return *end || number > UINT16_MAX ? 0 : number;
}

bool sl_count_parameters(sl_session *session, sl_statement *statement) {
    statement->parameter_count =
        session->native ? 0 : (unsigned)(statement->parameter_types.size / 4);
    for (int i = sqlite3_bind_parameter_count(statement->compiled); i > 0; i--) {
        const unsigned number = (unsigned)number_of(session, statement->compiled, i);
        if (number == 0)
            return sl_refuse(session, "42P02",
                             "parameters are $1, $2 and so on, and a cast is CAST($1 AS type)");
        statement->parameter_count = SL_MAX(statement->parameter_count, number);
    }
    return true;
}

static int bind_native(sqlite3_stmt *compiled, int index, sl_reader value) {
    const uint8_t type = sl_get_u8(&value);
    if (type < SQLITE_INTEGER || type > SQLITE_BLOB)
        return SL_BAD_VALUE;
    if (type == SQLITE_FLOAT && value.left == 8) { /* where NaN is NULL, as in SQLite */
        const int code = sl_bind_value(compiled, index, SL_PG_FLOAT8, true, value);
        return code == SL_BAD_VALUE ? SQLITE_OK : code;
    }
    return sl_bind_value(compiled, index, sl_type_of_kind(type), true, value);
}

bool sl_is_binary(sl_reader formats, size_t index) {
    if (formats.left > 2)
        (void)sl_get_slice(&formats, 2 * index);
    return sl_get_u16(&formats) != 0;
}

static bool bind_all(sl_session *session, const sl_statement *statement, sqlite3_stmt *compiled,
                     sl_reader formats, const sl_reader *values) {
    for (int i = sqlite3_bind_parameter_count(compiled); i > 0; i--) {
        const size_t n = number_of(session, compiled, i) - 1;
        if (values[n].failed) /* NULL, which it is bound to already */
            continue;
        sl_reader types =
            sl_reader_of(statement->parameter_types.data, statement->parameter_types.size);
        (void)sl_get_slice(&types, 4 * n);
        const uint32_t type = sl_get_u32(&types);
        const bool binary = sl_is_binary(formats, n);
        const bool in_hex = !session->native && !binary && type == SL_PG_BYTEA;
        const uint64_t most = sl_session_limit(session, SL_LIMIT_VALUE_SIZE);
        if (most < SL_VALUE_MAX_BYTES &&
            values[n].left > (in_hex ? 2 * most + 2 : most + session->native))
            return sl_refuse_limit(session, SQLITE_TOOBIG, SL_LIMIT_VALUE_SIZE);
        const int code = session->native ? bind_native(compiled, i, values[n])
                                         : sl_bind_value(compiled, i, type, binary, values[n]);
        if (code == SL_BAD_VALUE)
            return sl_refuse(session, binary ? "22P03" : "22P02",
                             "parameter %zu, as %s type %u, is malformed or has no equal in SQLite",
                             n + 1, binary ? "binary" : "text of", type);
        if (!sl_check(session, &session->own, code))
            return false;
    }
    return true;
}

bool sl_bind_parameters(sl_session *session, const sl_statement *statement, sqlite3_stmt *compiled,
                        sl_reader formats, sl_reader *body) {
    const unsigned count = sl_get_u16(body);
    if (count != statement->parameter_count)
        return sl_refuse(session, "08P01", "the statement has %u parameters, but %u were supplied",
                         statement->parameter_count, count);
    sl_reader *values = sl_meter_zeroed((count + 1) * sizeof *values);
    if (!values)
        return sl_refuse_status(session, sl_fail_nomem());
    for (unsigned i = 0; i < count; i++) {
        const uint32_t size = sl_get_u32(body);
        values[i] = size == SL_NULL_LENGTH ? (sl_reader){.failed = true} : sl_get_slice(body, size);
    }
    const bool bound = body->failed || (formats.left > 2 && formats.left != 2 * (size_t)count)
                           ? sl_refuse_malformed(session, "Bind")
                           : bind_all(session, statement, compiled, formats, values);
    sl_meter_free(values);
    return bound;
}
