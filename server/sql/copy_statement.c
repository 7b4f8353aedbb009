#include "server/sql/copy_statement.h"

#include <string.h>

/* An option's value may be a word or a string. */
static bool accept_value(sl_scan *from, const char *words) {
    return sl_token_is(sl_token_unquoted(from->at), words) && sl_scan_take(from).size > 0;
}

static sl_token take_list(sl_scan *from) {
    if (sl_token_is(from->at, "*"))
        return sl_scan_take(from);
    const bool enclosed = sl_scan_accept(from, "(");
    const sl_token first = sl_scan_name(from);
    while (sl_scan_accept(from, ","))
        (void)sl_scan_name(from);
    if (enclosed)
        sl_scan_expect(from, ")");
    return first;
}

sl_token sl_copy_next_name(sl_token name) {
    const sl_token comma = sl_token_after(name);
    return sl_token_is(comma, ",") ? sl_token_after(comma) : (sl_token){.text = ""};
}

static sl_token take_query(sl_scan *from) {
    const char *start = from->at.text;
    const char *end = sl_scan_close(from).text;
    from->failed |= end == start;
    return (sl_token){.text = start, .size = (size_t)(end - start)};
}

/* '...', or E'...' with \t and \\ in it. */
static void take_string(sl_scan *from, char *out, size_t capacity) {
    (void)sl_scan_accept(from, "as");
    const bool escapes = sl_scan_accept(from, "e");
    const sl_token token = sl_scan_take(from);
    const sl_token inner = sl_token_unquoted(token);
    size_t size = 0;
    from->failed |= *token.text != '\'' || token.size < 2 || inner.text[inner.size] != '\'';
    for (size_t i = 0; i < inner.size && !from->failed; i++) {
        char character = inner.text[i];
        i += character == '\'';
        if (escapes && character == '\\') {
            character = inner.text[++i];
            from->failed |= character != 't' && character != '\\';
            if (character == 't')
                character = '\t';
        }
        from->failed |= size + 1 == capacity || character == '\n' || character == '\r';
        if (!from->failed)
            out[size++] = character;
    }
    out[size] = '\0';
}

static uint8_t take_character(sl_scan *from) {
    char text[2];
    take_string(from, text, sizeof text);
    from->failed |= !text[0];
    return (uint8_t)text[0];
}

static bool take_boolean(sl_scan *from) {
    return accept_value(from, "true on 1") || !accept_value(from, "false off 0");
}

static void take_option(sl_scan *from, sl_copy_statement *copy, bool *has_null) {
    sl_copy_format *format = &copy->format;
    const bool force = sl_scan_accept(from, "force");
    if (sl_scan_accept(from, force ? "quote" : "force_quote")) {
        copy->force_quote = take_list(from);
    } else if (sl_scan_accept(from, force ? "null" : "force_null")) {
        copy->force_null = take_list(from);
    } else if (force || sl_scan_accept(from, "force_not_null")) {
        from->failed |= force && !(sl_scan_accept(from, "not") && sl_scan_accept(from, "null"));
        copy->force_not_null = take_list(from);
    } else if (sl_scan_accept(from, "format") || sl_token_is(from->at, "csv")) {
        format->csv = accept_value(from, "csv");
        from->failed |= !format->csv && !accept_value(from, "text");
    } else if (sl_scan_accept(from, "delimiter")) {
        format->delimiter = take_character(from);
    } else if (sl_scan_accept(from, "quote")) {
        format->quote = take_character(from);
    } else if (sl_scan_accept(from, "escape")) {
        format->escape = take_character(from);
    } else if (sl_scan_accept(from, "null")) {
        take_string(from, format->null, sizeof format->null);
        *has_null = true;
    } else if (sl_scan_accept(from, "header")) {
        copy->header = take_boolean(from);
    } else if (sl_scan_accept(from, "encoding")) {
        from->failed |= !accept_value(from, "utf8 utf-8");
    } else {
        sl_scan_expect(from, "freeze");
        (void)take_boolean(from);
    }
}

static sl_status finish_format(sl_copy_statement *copy, bool has_null) {
    sl_copy_format *format = &copy->format;
    if (!format->csv && (format->quote || format->escape || copy->force_quote.size ||
                         copy->force_null.size || copy->force_not_null.size))
        return sl_fail(SL_INVALID, "COPY's QUOTE, ESCAPE and FORCE options need FORMAT csv");
    if (!format->delimiter)
        format->delimiter = format->csv ? ',' : '\t';
    if (format->csv && !format->quote)
        format->quote = '"';
    if (!format->escape)
        format->escape = format->quote;
    if (!format->csv && !has_null)
        memcpy(format->null, "\\N", 3);
    const bool ambiguous =
        strchr(format->null, format->delimiter) ||
        (format->csv ? format->delimiter == format->quote || strchr(format->null, format->quote)
                     : !!strchr("\\.abcdefghijklmnopqrstuvwxyz0123456789", format->delimiter));
    return ambiguous ? sl_fail(SL_INVALID, "COPY's DELIMITER, QUOTE and NULL would be ambiguous")
                     : SL_OK;
}

sl_status sl_copy_parse(const char *sql, sl_copy_statement *copy) {
    *copy = (sl_copy_statement){0};
    sl_scan from = sl_scan_of(sql);
    sl_scan_expect(&from, "copy");
    if (sl_scan_accept(&from, "(")) {
        copy->query = take_query(&from);
    } else {
        copy->table = sl_scan_name(&from);
        if (sl_scan_accept(&from, ".")) {
            copy->schema = copy->table;
            copy->table = sl_scan_name(&from);
        }
        if (sl_token_is(from.at, "("))
            copy->columns = take_list(&from);
        copy->loads = sl_scan_accept(&from, "from");
    }
    if (from.failed || !(copy->loads || sl_scan_accept(&from, "to")) ||
        !sl_scan_accept(&from, "stdin stdout"))
        return sl_fail(SL_INVALID, "COPY takes table [(columns)] FROM STDIN or TO STDOUT, or "
                                   "(query) TO STDOUT; for a file, use psql's \\copy");
    (void)sl_scan_accept(&from, "with");
    const bool enclosed = sl_scan_accept(&from, "(");
    bool has_null = false;
    while (!from.failed && !sl_token_ends_statement(from.at) && !sl_token_is(from.at, ")")) {
        take_option(&from, copy, &has_null);
        (void)sl_scan_accept(&from, ",");
    }
    if (enclosed != sl_scan_accept(&from, ")") || !sl_scan_done(&from))
        return sl_fail(SL_INVALID,
                       "COPY's options are FORMAT text or csv, HEADER, NULL 'text', DELIMITER, "
                       "QUOTE and ESCAPE 'one byte', FORCE_QUOTE, FORCE_NULL and FORCE_NOT_NULL "
                       "(columns), ENCODING 'UTF8' and FREEZE");
    return finish_format(copy, has_null);
}
