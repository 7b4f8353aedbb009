#include "server/limits/meter.h"
#include "server/session/values.h"
#include "server/wire/calendar.h"
#include "server/wire/numeric.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int bind_text(sqlite3_stmt *compiled, int index, sl_reader value) {
    return sqlite3_bind_text64(compiled, index, value.left ? (const char *)value.at : "",
                               value.left, SQLITE_TRANSIENT, SQLITE_UTF8);
}

static int bind_blob(sqlite3_stmt *compiled, int index, sl_reader value) {
    return sqlite3_bind_blob64(compiled, index, value.left ? (const void *)value.at : "",
                               value.left, SQLITE_TRANSIENT);
}

/* SQLite would make NULL of NaN. */
static int bind_real(sqlite3_stmt *compiled, int index, double real) {
    return isnan(real) ? SL_BAD_VALUE : sqlite3_bind_double(compiled, index, real);
}

static int bind_binary(sqlite3_stmt *compiled, int index, uint32_t type, sl_reader value) {
    union {
        uint32_t bits32;
        float real32;
        uint64_t bits64;
        double real64;
    } number = {0};
    int code = SL_BAD_VALUE;
    switch (type) {
    case SL_PG_BOOL:
        code = sqlite3_bind_int(compiled, index, sl_get_u8(&value) != 0);
        break;
    case SL_PG_INT2:
        code = sqlite3_bind_int(compiled, index, (int16_t)sl_get_u16(&value));
        break;
    case SL_PG_INT4:
        code = sqlite3_bind_int(compiled, index, (int32_t)sl_get_u32(&value));
        break;
    case SL_PG_INT8:
        code = sqlite3_bind_int64(compiled, index, (int64_t)sl_get_u64(&value));
        break;
    case SL_PG_FLOAT4:
        number.bits32 = sl_get_u32(&value);
        code = bind_real(compiled, index, number.real32);
        break;
    case SL_PG_FLOAT8:
        number.bits64 = sl_get_u64(&value);
        code = bind_real(compiled, index, number.real64);
        break;
    case SL_PG_BYTEA:
        return bind_blob(compiled, index, value);
    case SL_PG_JSONB:
        return sl_get_u8(&value) == 1 ? bind_text(compiled, index, value) : SL_BAD_VALUE;
    case SL_PG_JSON:
    case SL_PG_UNSPECIFIED:
    case SL_PG_UNKNOWN:
    case SL_PG_NAME:
    case SL_PG_TEXT:
    case SL_PG_CHAR:
    case SL_PG_VARCHAR:
        return bind_text(compiled, index, value);
    default: /* as a blob it would be silently wrong */
        return SL_BAD_VALUE;
    }
    return sl_reader_done(&value) ? code : SL_BAD_VALUE;
}

bool sl_is_in_hex(sl_reader value) {
    return sl_get_u16(&value) == ('\\' << 8 | 'x');
}

static int bind_hex(sqlite3_stmt *compiled, int index, sl_reader value) {
    if (!sl_is_in_hex(value))
        return SL_BAD_VALUE;
    (void)sl_get_u16(&value);
    const size_t size = value.left / 2;
    uint8_t *bytes = sl_meter_resize(NULL, size + 1);
    if (!bytes)
        return SQLITE_NOMEM;
    const int code = sl_from_hex(bytes, size, (const char *)value.at, value.left)
                         ? bind_blob(compiled, index, sl_reader_of(bytes, size))
                         : SL_BAD_VALUE;
    sl_meter_free(bytes);
    return code;
}

static bool fits_a_double(const char *text, double real) {
    size_t digits = 0;
    size_t significant = 0;
    for (; *text && *text != 'e' && *text != 'E'; text++) {
        const bool nonzero = *text >= '1' && *text <= '9';
        digits += nonzero || (*text == '0' && digits > 0);
        significant = nonzero ? digits : significant;
    }
    return significant == 0 || (significant <= DBL_DIG && isnormal(real));
}

/* A numeric is bound as a number, so that it compares as one, unless that would round it. */
static int bind_spelled_number(sqlite3_stmt *compiled, int index, uint32_t type, sl_reader value) {
    char text[400] = "";
    if (value.left == 0 || value.left >= sizeof text)
        return type == SL_PG_NUMERIC ? bind_text(compiled, index, value) : SL_BAD_VALUE;
    memcpy(text, value.at, value.left);
    char *end = NULL;
    if (type != SL_PG_FLOAT4 && type != SL_PG_FLOAT8) {
        errno = 0;
        const long long integer = strtoll(text, &end, 10);
        if (end == text + value.left && !errno)
            return sqlite3_bind_int64(compiled, index, integer);
        if (type != SL_PG_NUMERIC && type != SL_ANY_NUMBER)
            return SL_BAD_VALUE;
    }
    const double real = strtod(text, &end);
    if (end != text + value.left)
        return SL_BAD_VALUE;
    return type != SL_PG_NUMERIC || fits_a_double(text, real) ? bind_real(compiled, index, real)
                                                              : bind_text(compiled, index, value);
}

static int bind_spelled(sqlite3_stmt *compiled, int index, uint32_t type, sl_reader value) {
    switch (type) {
    case SL_PG_BOOL:
        return sl_truth_of(value) < 0 ? SL_BAD_VALUE
                                      : sqlite3_bind_int(compiled, index, sl_truth_of(value));
    case SL_PG_INT2:
    case SL_PG_INT4:
    case SL_PG_INT8:
    case SL_PG_FLOAT4:
    case SL_PG_FLOAT8:
    case SL_PG_NUMERIC:
    case SL_ANY_NUMBER:
        return bind_spelled_number(compiled, index, type, value);
    case SL_PG_BYTEA:
        return bind_hex(compiled, index, value);
    default:
        return bind_text(compiled, index, value);
    }
}

static bool spell_moment(sl_writer *out, uint32_t type, bool binary, sl_reader value) {
    int64_t moment = 0;
    if (!binary)
        return sl_calendar_read_parameter(type, value, &moment) &&
               sl_calendar_write(type, moment, out);
    if (type != SL_PG_DATE)
        moment = (int64_t)sl_get_u64(&value);
    else if (__builtin_mul_overflow((int32_t)sl_get_u32(&value), SL_DAY_MICROSECONDS, &moment))
        return false;
    return sl_reader_done(&value) && sl_calendar_write(type, moment, out);
}

/* SQLite compares these as text, so each value gets one spelling, whichever way it came. */
int sl_bind_value(sqlite3_stmt *compiled, int index, uint32_t type, bool binary, sl_reader value) {
    sl_writer text = {0};
    bool spelled = false;
    if (type == SL_PG_UUID)
        spelled = sl_put_uuid(&text, false, value, binary);
    else if ((type == SL_PG_NUMERIC || type == SL_ANY_NUMBER) && binary)
        spelled = sl_numeric_to_text(value, &text);
    else if (type == SL_PG_DATE || type == SL_PG_TIME || type == SL_PG_TIMESTAMP ||
             type == SL_PG_TIMESTAMPTZ)
        spelled = spell_moment(&text, type, binary, value);
    int code = SQLITE_NOMEM;
    if (!spelled)
        code = (binary ? bind_binary : bind_spelled)(compiled, index, type, value);
    else if (!text.failed)
        code = bind_spelled(compiled, index, type, sl_reader_of(text.data, text.size));
    sl_writer_free(&text);
    return code;
}
