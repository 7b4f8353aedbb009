#include "server/session/values.h"
#include "server/sql/tokens.h"
#include "server/wire/calendar.h"
#include "server/wire/numeric.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTEGER_NAMES                                                                         \
    "int integer tinyint smallint mediumint bigint hugeint largeint longint shortint varint " \
    "biginteger smallinteger uint uinteger utinyint usmallint ubigint unsignedint"

/* Whether one of the words is an integer's name, with or without a number of bytes or bits. */
static bool names_integer(sl_token word) {
    for (; word.size > 0; word = sl_token_after(word)) {
        sl_token stem = word;
        while (stem.size > 1 && isdigit((unsigned char)stem.text[stem.size - 1]))
            stem.size--;
        if (sl_token_is(stem, INTEGER_NAMES))
            return true;
    }
    return false;
}

uint16_t sl_type_of(const char *declared) {
    static const struct {
        const char *text;
        uint16_t type;
    } names[] =
        {
            {"bool boolean", SL_PG_BOOL},
            {"numeric decimal", SL_PG_NUMERIC},
            {"date", SL_PG_DATE},
            {"time", SL_PG_TIME},
            {"timestamp datetime", SL_PG_TIMESTAMP},
            {"timestamptz", SL_PG_TIMESTAMPTZ},
            {"uuid", SL_PG_UUID},
            {"json jsonb", SL_PG_JSON},
            {"bytea", SL_PG_BYTEA},
            {"interval point", SL_PG_UNKNOWN},
        },
      affinities[] = {
          {"CHAR", SL_PG_TEXT},   {"CLOB", SL_PG_TEXT},   {"TEXT", SL_PG_TEXT},
          {"BLOB", SL_PG_BYTEA},  {"REAL", SL_PG_FLOAT8}, {"FLOA", SL_PG_FLOAT8},
          {"DOUB", SL_PG_FLOAT8},
      };
    const sl_token first = sl_token_at(declared);
    if (strchr(declared, '[')) /* an array */
        return SL_PG_TEXT;
    if (sl_token_is(sl_token_after(first), "with")) /* time zone */
        return sl_token_is(first, "timestamp") ? SL_PG_TIMESTAMPTZ : SL_PG_TEXT;
    for (size_t i = 0; i < SL_COUNT(names); i++)
        if (sl_token_is(first, names[i].text))
            return names[i].type;
    const bool has_int = strcasestr(declared, "INT");
    if (has_int && names_integer(first))
        return SL_PG_INT8;
    for (size_t i = 0; i < SL_COUNT(affinities); i++)
        if (strcasestr(declared, affinities[i].text))
            return affinities[i].type;
    /* SQLite finds INT in MULTIPOINT and FINGERPRINT too, which may hold anything. */
    return has_int ? SL_PG_UNSPECIFIED : SL_PG_UNKNOWN;
}

uint16_t sl_type_of_kind(int kind) {
    static const uint16_t types[] = {[SQLITE_INTEGER] = SL_PG_INT8,
                                     [SQLITE_FLOAT] = SL_PG_FLOAT8,
                                     [SQLITE_TEXT] = SL_PG_TEXT,
                                     [SQLITE_BLOB] = SL_PG_BYTEA};
    return types[kind];
}

/* SQLite's own text for a real keeps 15 digits, which is not always the same number. */
static void spell_number(char text[static 32], sqlite3_value *value) {
    if (sqlite3_value_type(value) == SQLITE_INTEGER) {
        sqlite3_snprintf(32, text, "%lld", sqlite3_value_int64(value));
        return;
    }
    const double real = sqlite3_value_double(value);
    (void)snprintf(text, 32, "%s", real < 0 ? "-Infinity" : "Infinity");
    for (int digits = 15; isfinite(real) && digits <= 17; digits++) {
        (void)snprintf(text, 32, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
}

static bool put_number(sl_writer *out, uint32_t type, bool binary, sqlite3_value *value) {
    const bool whole = sqlite3_value_type(value) == SQLITE_INTEGER;
    const sqlite3_int64 integer = sqlite3_value_int64(value);
    const double real = sqlite3_value_double(value);
    if (type == SL_PG_BOOL) {
        sl_put_u8(out, binary ? integer != 0 : integer ? 't' : 'f');
        return whole && (integer == 0 || integer == 1);
    }
    if (binary && type == SL_PG_INT8) {
        sl_put_u64(out, (uint64_t)integer);
    } else if (binary && type == SL_PG_FLOAT8) {
        uint64_t bits = 0;
        memcpy(&bits, &real, sizeof bits);
        sl_put_u64(out, bits);
    } else {
        char text[32];
        spell_number(text, value);
        if (binary && type == SL_PG_NUMERIC)
            sl_numeric_from_text(text, out);
        else
            sl_put_text(out, text);
    }
    if (type == SL_PG_FLOAT8)
        return !whole || (real < 0x1p63 && (sqlite3_int64)real == integer);
    return type == SL_PG_INT8 ? whole
                              : type == SL_PG_NUMERIC || type == SL_PG_TEXT || type == SL_PG_JSON;
}

static bool put_moment(sl_writer *out, uint32_t type, bool binary, sl_reader text) {
    int64_t microseconds = 0;
    if (!sl_calendar_read(type, text, &microseconds))
        return false;
    if (!binary)
        return sl_calendar_write(type, microseconds, out);
    if (type == SL_PG_DATE)
        sl_put_u32(out, (uint32_t)(microseconds / SL_DAY_MICROSECONDS));
    else
        sl_put_u64(out, (uint64_t)microseconds);
    return true;
}

bool sl_put_uuid(sl_writer *out, bool binary, sl_reader value, bool is_binary) {
    uint8_t bytes[16];
    for (size_t i = 0; i < sizeof bytes; i++) {
        const bool dash = i == 4 || i == 6 || i == 8 || i == 10;
        if (!is_binary && dash && value.left > 0 && *value.at == '-')
            (void)sl_get_u8(&value);
        char pair[2];
        sl_get_bytes(&value, is_binary ? (void *)&bytes[i] : pair, is_binary ? 1 : 2);
        if (!is_binary && !sl_from_hex(&bytes[i], 1, pair, 2))
            return false;
        sl_put_bytes(out, "-", dash && !binary);
        (binary ? sl_put_bytes : sl_put_hex)(out, &bytes[i], 1);
    }
    return sl_reader_done(&value);
}

int sl_truth_of(sl_reader text) {
    const sl_token word = {.text = (const char *)text.at, .size = text.left};
    if (sl_token_is(word, "t true y yes on 1"))
        return 1;
    return sl_token_is(word, "f false n no off 0") ? 0 : -1;
}

bool sl_put_value(sl_writer *out, uint32_t type, bool binary, sqlite3_value *value) {
    const int held = sqlite3_value_type(value);
    const bool blob = held == SQLITE_BLOB;
    if (!blob && held != SQLITE_TEXT && type != SL_PG_BYTEA)
        return put_number(out, type, binary, value);
    const size_t size = (size_t)sqlite3_value_bytes(value); /* a failed allocation zeroes it */
    const void *data = blob ? sqlite3_value_blob(value) : sqlite3_value_text(value);
    out->failed |= !data && (!blob || size > 0);
    const sl_reader content = data ? sl_reader_of(data, size) : sl_reader_of("", 0);
    switch (type) {
    case SL_PG_BOOL:
        sl_put_u8(out, binary ? sl_truth_of(content) > 0 : sl_truth_of(content) > 0 ? 't' : 'f');
        return !blob && sl_truth_of(content) >= 0;
    case SL_PG_DATE:
    case SL_PG_TIME:
    case SL_PG_TIMESTAMP:
    case SL_PG_TIMESTAMPTZ:
        return !blob && put_moment(out, type, binary, content);
    case SL_PG_UUID:
        return sl_put_uuid(out, binary, content, blob);
    case SL_PG_BYTEA:
    case SL_PG_JSON:
    case SL_PG_TEXT: {
        const bool in_hex = type == SL_PG_BYTEA ? !binary : blob;
        sl_put_bytes(out, "\\x", in_hex ? 2 : 0);
        (in_hex ? sl_put_hex : sl_put_bytes)(out, content.at, content.left);
        /* The literal '\x00' was meant as one byte, and SQLite stored four. */
        const bool misspelled = !blob && content.left >= 2 && memcmp(content.at, "\\x", 2) == 0;
        return type == SL_PG_BYTEA ? !misspelled : type == SL_PG_TEXT || !blob;
    }
    default:
        return false;
    }
}
