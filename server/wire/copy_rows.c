#include "server/wire/copy_rows.h"

#include <ctype.h>
#include <string.h>

/* In the text format, a backslash and one of the letters stand for the control character. */
static const char letters[] = "bfnrtv";
static const char controls[] = "\b\f\n\r\t\v";

static uint8_t translate(uint8_t byte, const char *from, const char *to) {
    const char *found = byte ? strchr(from, byte) : NULL;
    return found ? (uint8_t)to[found - from] : byte;
}

static bool spells(const uint8_t *text, size_t size, const char *word) {
    return size == strlen(word) && memcmp(text, word, size) == 0;
}

/* Whether `byte` is data, whatever it would mean otherwise. */
static bool is_protected(const sl_copy_format *format, sl_copy_row *row, uint8_t byte) {
    const bool escaped = row->escaped;
    if (!format->csv) {
        row->escaped = !escaped && byte == '\\';
        return escaped;
    }
    row->escaped = !escaped && row->quoted && byte == format->escape && byte != format->quote;
    row->quoted ^= !escaped && byte == format->quote;
    return row->quoted;
}

sl_status sl_copy_gather(const sl_copy_format *format, sl_copy_row *row, sl_reader *piece) {
    if (row->complete)
        *row = (sl_copy_row){.text = {.data = row->text.data,
                                      .capacity = row->text.capacity,
                                      .heap = row->text.heap},
                             .line = row->newlines,
                             .newlines = row->newlines};
    if (piece->left == 0) {
        row->complete = row->text.size > 0;
        return row->quoted ? sl_fail(SL_INVALID, "a quoted field is never closed") : SL_OK;
    }
    const size_t most = SL_MIN(piece->left, 256);
    uint8_t *space = sl_put_space(&row->text, most);
    if (!space)
        return sl_fail_nomem();
    size_t taken = 0;
    while (taken < most && !row->complete) {
        const uint8_t byte = piece->at[taken++];
        const bool data = is_protected(format, row, byte);
        if (row->after_return && byte != '\n')
            return sl_fail(SL_INVALID, "a carriage return is neither quoted nor before a newline");
        row->after_return = !data && byte == '\r';
        row->complete = !data && byte == '\n';
        row->newlines += byte == '\n';
        if (!row->after_return && !row->complete)
            *space++ = byte;
    }
    row->text.size = (size_t)(space - row->text.data);
    (void)sl_get_slice(piece, taken);
    return SL_OK;
}

bool sl_is_utf8(sl_reader text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    while (text.left > 0) {
        const uint8_t lead = sl_get_u8(&text);
        if (lead < 0x80)
            continue;
        const unsigned more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
        uint32_t point = lead & (0x7fU >> (more + 1));
        for (unsigned i = 0; i < more; i++) {
            const uint8_t byte = sl_get_u8(&text);
            if ((byte & 0xc0) != 0x80)
                return false;
            point = point << 6 | (byte & 0x3fU);
        }
        if (lead < 0xc0 || lead > 0xf4 || point < least[more] || point > 0x10ffff ||
            (point >= 0xd800 && point <= 0xdfff))
            return false;
    }
    return true;
}

bool sl_copy_accept_text(sl_copy_row *row) {
    if (row->line == 0 && row->text.size >= 3 && spells(row->text.data, 3, "\xef\xbb\xbf"))
        row->next = 3;
    return sl_is_utf8(sl_reader_of(row->text.data, row->text.size));
}

/* What follows a backslash: up to three octal digits, x and up to two hexadecimal ones, a letter,
 * or any other character as itself. */
static uint8_t unescape(const uint8_t **at, const uint8_t *end) {
    const bool hex = **at == 'x' && end - *at > 1 && isxdigit((*at)[1]);
    *at += hex;
    unsigned value = 0;
    int count = 0;
    for (; *at < end && count < 3 - hex && (hex ? isxdigit(**at) : (**at & ~7) == '0'); count++) {
        const unsigned digit = *(*at)++;
        value = value * (hex ? 16 : 8) + (digit & 15) + (digit > '9' ? 9 : 0);
    }
    return count > 0 ? (uint8_t)value : translate(*(*at)++, letters, controls);
}

bool sl_copy_next_field(const sl_copy_format *format, sl_copy_row *row, sl_copy_field *field) {
    if (row->next > row->text.size)
        return false;
    uint8_t *const start = row->text.data + row->next;
    const uint8_t *const end = row->text.data + row->text.size;
    const size_t null_size = strlen(format->null);
    const bool like_null =
        null_size <= (size_t)(end - start) && memcmp(start, format->null, null_size) == 0;
    const uint8_t *at = start;
    uint8_t *to = start;
    for (bool quoted = false; at < end && (quoted || *at != format->delimiter);) {
        const uint8_t byte = *at++;
        if (!format->csv)
            *to++ = byte == '\\' && at < end ? unescape(&at, end) : byte;
        else if (quoted && byte == format->escape && at < end &&
                 (*at == format->quote || *at == format->escape))
            *to++ = *at++;
        else if (byte == format->quote)
            quoted = !quoted;
        else
            *to++ = byte;
    }
    const size_t spelled = (size_t)(at - start);
    row->next += spelled + 1;
    *field = (sl_copy_field){.text = (const char *)start,
                             .size = (size_t)(to - start),
                             .null = like_null && spelled == null_size};
    return true;
}

static bool needs_escape(const sl_copy_format *format, uint8_t byte) {
    if (format->csv)
        return byte == format->quote || byte == format->escape;
    return byte == '\\' || byte == format->delimiter || (byte >= '\b' && byte <= '\r');
}

void sl_copy_encode(const sl_copy_format *format, sl_writer *out, size_t start, bool force_quote) {
    if (out->failed)
        return;
    const size_t size = out->size - start;
    const uint8_t *value = out->data + start;
    bool quote = force_quote || spells(value, size, format->null) || spells(value, size, "\\.");
    size_t escapes = 0;
    for (size_t i = 0; i < size; i++) {
        escapes += needs_escape(format, value[i]);
        quote |= value[i] == format->delimiter || value[i] == format->quote || value[i] == '\n' ||
                 value[i] == '\r';
    }
    quote &= format->csv;
    if ((format->csv ? !quote : escapes == 0) || !sl_put_space(out, escapes + (quote ? 2 : 0)))
        return;
    uint8_t *to = out->data + out->size;
    if (quote)
        *--to = format->quote;
    for (size_t i = size; i > 0; i--) {
        const uint8_t byte = out->data[start + i - 1];
        *--to = format->csv ? byte : translate(byte, controls, letters);
        if (needs_escape(format, byte))
            *--to = format->csv ? format->escape : '\\';
    }
    if (quote)
        *--to = format->quote;
}
