#include "server/wire/calendar.h"

#include <ctype.h>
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

/* HH[:MM[:SS[.ffffff]]], which is also how a zone's offset is written. */
static int64_t get_time(sl_reader *text) {
    int64_t time = get_digits(text, 2, 0, 23) * (3600 * SECOND);
    if (!accept(text, ":"))
        return time;
    time += get_digits(text, 2, 0, 59) * (60 * SECOND);
    if (!accept(text, ":"))
        return time;
    time += get_digits(text, 2, 0, 59) * SECOND;
    if (accept(text, "."))
        for (int64_t unit = SECOND / 10; !text->failed && text->left > 0 && isdigit(*text->at);
             unit /= 10)
            time += get_digits(text, 1, 0, unit ? 9 : 0) * unit;
    return time;
}

bool sl_calendar_read(uint32_t type, sl_reader text, int64_t *microseconds) {
    *microseconds = type == SL_PG_TIME ? get_time(&text) : get_date(&text);
    if (type != SL_PG_TIME && accept(&text, " T")) {
        *microseconds += get_time(&text);
        if (accept(&text, "+"))
            *microseconds -= get_time(&text);
        else if (accept(&text, "-"))
            *microseconds += get_time(&text);
        else
            (void)accept(&text, "Z");
    }
    return sl_reader_done(&text) &&
           (type != SL_PG_DATE || *microseconds % SL_DAY_MICROSECONDS == 0);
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
