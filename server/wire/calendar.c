#include "server/wire/calendar.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define SECOND INT64_C(1000000)
#define DAYS_BEFORE_2000 730119 /* from 0001-01-01 */
#define DAYS_BEFORE_10000 3652059

/* From 0001-01-01. Month 13 is the next year's first. */
static int days_before(int year, int month) {
    const int in_year = (367 * month - 362) / 12 - (month > 2 ? 2 : 0); /* 0, 31, 59, 90... */
    const int leap_years = year - (month <= 2);
    return (year - 1) * 365 + leap_years / 4 - leap_years / 100 + leap_years / 400 + in_year;
}

static bool accept(sl_reader *text, const char *characters) {
    return text->left > 0 && *text->at && strchr(characters, *text->at) && sl_get_u8(text);
}

static int get_digits(sl_reader *text, int count, int least, int most) {
    int value = 0;
    while (count-- > 0) {
        const uint8_t digit = sl_get_u8(text);
        text->failed |= !isdigit(digit);
        value = value * 10 + (digit & 15);
    }
    text->failed |= value < least || value > most;
    return text->failed ? least : value;
}

static int64_t get_date(sl_reader *text) {
    const int year = get_digits(text, 4, 1, 9999);
    text->failed |= !accept(text, "-");
    const int month = get_digits(text, 2, 1, 12);
    text->failed |= !accept(text, "-");
    const int start = days_before(year, month);
    const int day = get_digits(text, 2, 1, days_before(year, month + 1) - start);
    return (start + day - 1 - DAYS_BEFORE_2000) * SL_DAY_MICROSECONDS;
}

static bool has_digit(const sl_reader *text) {
    return !text->failed && text->left > 0 && isdigit(*text->at);
}

/* .NET writes seven digits, and Go and Java nine. They are rounded as PostgreSQL does it. */
static int64_t get_fraction(sl_reader *text) {
    double digits = 0;
    double scale = 1;
    while (has_digit(text)) {
        const int digit = get_digits(text, 1, 0, 9);
        if (scale < 1e15) {
            digits = digits * 10 + digit;
            scale *= 10;
        }
    }
    return llrint(digits / scale * SECOND);
}

/* HH[:MM[:SS[.fraction]]]. Programs write a day's last moment as 23:59:59.9999999, which must not
 * be rounded into the next day. */
static int64_t get_time(sl_reader *text) {
    int64_t time = get_digits(text, 2, 0, 23) * (3600 * SECOND);
    if (!accept(text, ":"))
        return time;
    time += get_digits(text, 2, 0, 59) * (60 * SECOND);
    if (!accept(text, ":"))
        return time;
    time += get_digits(text, 2, 0, 59) * SECOND;
    time += accept(text, ".,") ? get_fraction(text) : 0;
    return SL_MIN(time, SL_DAY_MICROSECONDS - 1);
}

/* Nothing, Z, UTC, or an offset: +HH, +HH:MM[:SS] or +HHMM. The zone's name may follow an offset,
 * and adds nothing to it: Java writes +01:00[Europe/Paris], and Go +0100 CET m=+0.1. */
static int64_t get_zone(sl_reader *text) {
    (void)accept(text, " ");
    const int sign = accept(text, "+") ? 1 : -accept(text, "-");
    int64_t offset = sign ? get_time(text) : 0;
    const bool compact = sign && has_digit(text);
    offset += compact ? get_digits(text, 2, 0, 59) * (60 * SECOND) : 0;
    const bool utc = !sign && accept(text, "Zz");
    if ((compact && text->left > 3 && *text->at == ' ') ||
        ((sign || utc) && text->left > 0 && *text->at == '[') ||
        (!sign && text->left == 3 && memcmp(text->at, "UTC", 3) == 0))
        (void)sl_get_slice(text, text->left);
    return sign * offset;
}

/* What some text says, in microseconds. */
typedef struct {
    int64_t date;
    int64_t time;
    int64_t offset;
} moment;

static bool get_moment(sl_reader text, bool has_date, moment *out) {
    *out = (moment){.date = has_date ? get_date(&text) : 0};
    if (!has_date || accept(&text, " Tt")) {
        if (has_digit(&text) || !has_date || text.left == 0) /* pgjdbc gives a date a zone alone */
            out->time = get_time(&text);
        out->offset = get_zone(&text);
    }
    return sl_reader_done(&text);
}

bool sl_calendar_read(uint32_t type, sl_reader text, int64_t *microseconds) {
    moment read;
    const bool valid = get_moment(text, type != SL_PG_TIME, &read);
    *microseconds = read.date + read.time - (type == SL_PG_DATE && !read.time ? 0 : read.offset);
    return valid && (type != SL_PG_DATE || *microseconds % SL_DAY_MICROSECONDS == 0) &&
           (type != SL_PG_TIME || read.offset == 0);
}

bool sl_calendar_read_parameter(uint32_t type, sl_reader text, int64_t *microseconds) {
    moment read;
    const bool valid =
        get_moment(text, true, &read) || (type == SL_PG_TIME && get_moment(text, false, &read));
    *microseconds = (type == SL_PG_TIME ? 0 : read.date) + (type == SL_PG_DATE ? 0 : read.time) -
                    (type == SL_PG_TIMESTAMPTZ ? read.offset : 0);
    return valid;
}

bool sl_calendar_write(uint32_t type, int64_t microseconds, sl_writer *out) {
    const int64_t rest = microseconds % SL_DAY_MICROSECONDS;
    const int64_t time = rest + (rest < 0 ? SL_DAY_MICROSECONDS : 0);
    const int days = (int)(microseconds / SL_DAY_MICROSECONDS) - (rest < 0) + DAYS_BEFORE_2000;
    if (days < 0 || days >= DAYS_BEFORE_10000 || (type == SL_PG_TIME && days != DAYS_BEFORE_2000))
        return false;
    int year = days / 366 + 1;
    int month = 1;
    while (days_before(year + 1, 1) <= days)
        year++;
    while (days_before(year, month + 1) <= days)
        month++;
    const int seconds = (int)(time / SECOND);
    char text[96];
    (void)snprintf(text, sizeof text, "%04d-%02d-%02d %02d:%02d:%02d.%06d", year, month,
                   days - days_before(year, month) + 1, seconds / 3600, seconds / 60 % 60,
                   seconds % 60, (int)(time % SECOND));
    const size_t start = type == SL_PG_TIME ? 11 : 0;
    const size_t end = type == SL_PG_DATE ? 10 : time % SECOND ? 26 : 19;
    sl_put_bytes(out, text + start, end - start);
    sl_put_bytes(out, "+00:00", type == SL_PG_TIMESTAMPTZ ? 6 : 0);
    return true;
}
