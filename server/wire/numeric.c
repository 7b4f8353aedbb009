#include "server/wire/numeric.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEGATIVE = 0x4000,
    NOT_A_NUMBER = 0xC000,
    PLUS_INFINITY = 0xD000,
    MINUS_INFINITY = 0xF000,
    SCALE_MAX = 0x3FFF,
};

static const unsigned powers[] = {1, 10, 100, 1000};

/* The power of 10,000 whose digit holds this power of ten. */
static int group_of(int power) {
    return (power - (power & 3)) / 4;
}

void sl_numeric_from_text(const char *text, sl_writer *out) {
    const bool negative = *text == '-';
    text += negative;
    const char *exponent = strchr(text, 'e');
    int power = (int)strspn(text, "0123456789") - 1;
    power += exponent ? (int)strtol(exponent + 1, NULL, 10) : 0;
    const int weight = group_of(power);
    unsigned digits[8] = {0};
    size_t count = 0;
    for (const char *at = text; isdigit((unsigned char)*at) || *at == '.'; at++) {
        if (*at == '.')
            continue;
        count = (size_t)(weight - group_of(power)) + 1;
        digits[count - 1] += (unsigned)(*at - '0') * powers[power & 3];
        power--;
    }
    sl_put_u16(out, (uint16_t)count);
    sl_put_u16(out, count ? (uint16_t)weight : 0);
    if (count == 0)
        sl_put_u16(out, negative ? MINUS_INFINITY : PLUS_INFINITY);
    else
        sl_put_u16(out, negative ? NEGATIVE : 0);
    sl_put_u16(out, (uint16_t)SL_MAX(-power - 1, 0));
    for (size_t i = 0; i < count; i++)
        sl_put_u16(out, (uint16_t)digits[i]);
}

bool sl_numeric_to_text(sl_reader value, sl_writer *out) {
    const int count = sl_get_u16(&value);
    const int weight = (int16_t)sl_get_u16(&value);
    const unsigned sign = sl_get_u16(&value);
    const int scale = sl_get_u16(&value);
    const sl_reader digits = sl_get_slice(&value, 2 * (size_t)count);
    if (!sl_reader_done(&value) || scale > SCALE_MAX)
        return false;
    sl_put_bytes(out, "-", sign == NEGATIVE || sign == MINUS_INFINITY);
    if (sign == NOT_A_NUMBER || sign == PLUS_INFINITY || sign == MINUS_INFINITY) {
        sl_put_bytes(out, sign == NOT_A_NUMBER ? "NaN" : "inf", 3);
        return true;
    }
    bool begun = false;
    for (int power = SL_MAX(weight, 0) * 4 + 3; power >= -scale; power--) {
        const int index = weight - group_of(power);
        sl_reader rest = digits; /* which gives zeros past its end */
        (void)sl_get_slice(&rest, 2 * (size_t)(index < 0 ? count : index));
        const unsigned group = sl_get_u16(&rest);
        const unsigned digit = group / powers[power & 3] % 10;
        if (group > 9999)
            return false;
        begun |= digit != 0 || power == 0;
        sl_put_bytes(out, ".", power == -1);
        if (begun)
            sl_put_u8(out, (uint8_t)('0' + digit));
    }
    return sign == 0 || sign == NEGATIVE;
}
