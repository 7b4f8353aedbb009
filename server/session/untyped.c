/* A parameter that comes with no type is read as the type that its statement wants. Text that is
 * not of that type stays text, since SQLite's columns hold anything. */
#include "server/session/inference/inference.h"
#include "server/session/values.h"
#include "server/sql/tokens.h"
#include "server/wire/copy_rows.h"

#include <ctype.h>
#include <string.h>

static bool has(sl_reader value, char byte) {
    return value.left > 0 && memchr(value.at, byte, value.left);
}

/* 0 past the end. */
static uint8_t byte_at(sl_reader value, size_t offset) {
    (void)sl_get_slice(&value, offset);
    return sl_get_u8(&value);
}

static bool is_text(sl_reader value) {
    return sl_is_utf8(value) && !has(value, '\0');
}

static bool is_true_or_false(sl_reader value) {
    return sl_token_is((sl_token){(const char *)value.at, value.left}, "true false");
}

/* Hexadecimal is more likely a key or an address, of which a number would lose digits. */
static int bind_number(sqlite3_stmt *compiled, int index, uint32_t type, sl_reader value) {
    return has(value, 'x') || has(value, 'X')
               ? SL_BAD_VALUE
               : sl_bind_value(compiled, index, type == SL_PG_FLOAT8 ? type : SL_ANY_NUMBER, false,
                               value);
}

/* Whether a driver may have made this text of something else. None writes 007 or +44 for a number.
 */
static bool is_ambiguous(sqlite3_stmt *compiled, int index, sl_reader value) {
    const uint8_t first = byte_at(value, 0);
    const bool numeral =
        first == '0' ? !isdigit(byte_at(value, 1)) : isdigit(first) || first == '-';
    return is_true_or_false(value) ||
           (numeral && bind_number(compiled, index, SL_PG_NUMERIC, value) != SL_BAD_VALUE);
}

/* SQLite's functions read neither `2024-01-02 +01` nor `2024-01-02 03:04:05+01`. */
static uint32_t type_of_jdbc_text(sl_reader value) {
    const uint8_t after_date = byte_at(value, strlen("2024-01-02 "));
    const uint8_t before_hours = after_date ? byte_at(value, value.left - strlen("+01")) : 0;
    if (after_date == '+' || after_date == '-')
        return SL_PG_DATE;
    return before_hours == '+' || before_hours == '-' ? SL_PG_TIMESTAMPTZ : SL_PG_TEXT;
}

static int bind_text_as(sqlite3_stmt *compiled, int index, uint32_t type, sl_untyped untyped,
                        sl_reader value) {
    if (type == SL_PG_BYTEA && (sl_is_in_hex(value) || !has(value, '\\')))
        return sl_bind_value(compiled, index, type, !sl_is_in_hex(value), value);
    int code = SL_BAD_VALUE;
    if (type == SL_PG_BOOL || (sl_is_number(type) && !untyped.is_string && is_true_or_false(value)))
        code = sl_bind_value(compiled, index, SL_PG_BOOL, false, value);
    if (code == SL_BAD_VALUE)
        code = sl_is_number(type) ? bind_number(compiled, index, type, value)
                                  : sl_bind_value(compiled, index, type, false, value);
    return code == SL_BAD_VALUE ? sl_bind_value(compiled, index, SL_PG_TEXT, false, value) : code;
}

int sl_bind_untyped(sqlite3_stmt *compiled, int index, sl_untyped untyped, sl_reader value) {
    uint32_t type = untyped.type & SL_TYPE_MASK;
    const bool vague = type == SL_PG_UNSPECIFIED || type == SL_PG_UNKNOWN;
    if (untyped.type & SL_TYPE_MISCAST)
        return SL_MISCAST_VALUE;
    /* node-postgres sends only its Buffers in binary. */
    if (untyped.binary && vague)
        type = untyped.informed && sl_is_utf8(value) ? SL_PG_TEXT : SL_PG_BYTEA;
    if (untyped.binary)
        return sl_bind_value(compiled, index, type == SL_PG_NUMERIC ? SL_ANY_NUMBER : type, true,
                             value);

    /* pgx and lib/pq send bytes as they are, unless they have been told of a bytea. */
    const bool guesses = untyped.type == SL_PG_UNKNOWN && !untyped.is_string;
    if ((vague && !is_text(value)) || (guesses && is_ambiguous(compiled, index, value)))
        return SL_AMBIGUOUS_VALUE;
    const bool must_change = sl_is_number(type) ? !(untyped.type & SL_TYPE_LOOSE)
                                                : type == SL_PG_BYTEA && sl_is_in_hex(value);
    if (vague || type == SL_PG_TEXT || (untyped.keeps_spelling && !must_change))
        type = untyped.may_be_jdbc_moment ? type_of_jdbc_text(value) : SL_PG_TEXT;
    return bind_text_as(compiled, index, type, untyped, value);
}
