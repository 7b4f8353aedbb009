#include "server/sql/tokens.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *skip_blanks(const char *at) {
    for (;;) {
        if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            at++;
        } else if (strncmp(at, "\xef\xbb\xbf", 3) == 0) {
            at += 3;
        } else if (strncmp(at, "--", 2) == 0) {
            at += strcspn(at, "\n");
        } else if (strncmp(at, "/*", 2) == 0) {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static bool is_word_character(char character) {
    const unsigned char byte = (unsigned char)character;
    return isalnum(byte) || byte == '_' || byte == '$' || byte >= 0x80;
}

static bool is_quote(char character) {
    return character == '\'' || character == '"' || character == '`' || character == '[';
}

static const char *skip_quoted(const char *at) {
    const int quote = *at == '[' ? ']' : *at;
    do { /* a doubled quote stands for itself */
        const char *end = strchr(at + 1, quote);
        if (!end)
            return at + strlen(at);
        at = end + 1;
    } while (quote != ']' && *at == quote);
    return at;
}

/* As in Tcl, a name may have :: in it, and end in a parenthesis with anything but spaces. */
static const char *skip_named_parameter(const char *at) {
    bool named = false;
    for (at++; is_word_character(*at) || strncmp(at, "::", 2) == 0; at += *at == ':' ? 2 : 1)
        named |= *at != ':';
    if (!named || *at != '(')
        return at;
    at += strcspn(at, ") \t\n\v\f\r");
    return at + (*at == ')');
}

sl_token sl_token_at(const char *sql) {
    const char *start = skip_blanks(sql);
    const char *end = start;
    if (is_quote(*start))
        end = skip_quoted(start);
    else if (*start == '$' || *start == ':' || *start == '@' || *start == '#')
        end = skip_named_parameter(start);
    else if (*start == '?')
        end += 1 + strspn(start + 1, "0123456789");
    else if (*start == '0' && tolower((unsigned char)start[1]) == 'x' &&
             isxdigit((unsigned char)start[2]))
        end += 2 + strspn(start + 2, "0123456789abcdefABCDEF");
    else if (is_word_character(*start))
        while (is_word_character(*end))
            end++;
    else if (*start)
        end++;
    return (sl_token){.text = start, .size = (size_t)(end - start)};
}

sl_token sl_token_after(sl_token token) {
    return sl_token_at(token.text + token.size);
}

sl_token sl_token_first(const char *sql) {
    sl_token token = sl_token_at(sql);
    while (sl_token_is(token, ";"))
        token = sl_token_after(token);
    return token;
}

bool sl_token_is(sl_token token, const char *words) {
    for (const char *end = words; *words; words = end += *end == ' ') {
        while (*end && *end != ' ')
            end++;
        if ((size_t)(end - words) == token.size && strncasecmp(words, token.text, token.size) == 0)
            return true;
    }
    return false;
}

bool sl_token_ends_statement(sl_token token) {
    return token.size == 0 || *token.text == ';';
}

sl_token sl_token_unquoted(sl_token token) {
    if (token.size < 2 || !is_quote(*token.text))
        return token;
    return (sl_token){.text = token.text + 1, .size = token.size - 2};
}

sl_token sl_token_find(sl_token token, const char *words) {
    while (!sl_token_ends_statement(token) && !sl_token_is(token, words))
        token = sl_token_after(token);
    return token;
}

bool sl_token_is_name(sl_token token) {
    return is_quote(*token.text) || is_word_character(*token.text);
}

bool sl_token_names(sl_token token, const char *name) {
    const sl_token inner = sl_token_unquoted(token);
    for (size_t i = 0; name && i < inner.size; i++, name++) {
        if (tolower((unsigned char)inner.text[i]) != tolower((unsigned char)*name))
            return false;
        i += inner.size < token.size && *name == *token.text && *name != '['; /* doubled */
    }
    return name && !*name;
}

bool sl_token_same(sl_token a, sl_token b) {
    a = sl_token_unquoted(a);
    b = sl_token_unquoted(b);
    return a.size > 0 && a.size == b.size && strncasecmp(a.text, b.text, a.size) == 0;
}

sl_token sl_token_of(const char *text) {
    return (sl_token){.text = text, .size = strlen(text)};
}

const char *sl_token_tail(sl_token token) {
    const sl_token end = sl_token_find(token, "");
    return end.text + end.size;
}

sl_scan sl_scan_of(const char *sql) {
    return (sl_scan){.at = sl_token_first(sql)};
}

sl_token sl_scan_take(sl_scan *scan) {
    const sl_token token = scan->at;
    if (sl_token_ends_statement(token))
        scan->failed = true;
    else
        scan->at = sl_token_after(token);
    return token;
}

sl_token sl_scan_name(sl_scan *scan) {
    scan->failed |= !sl_token_is_name(scan->at);
    return sl_scan_take(scan);
}

void sl_scan_expect(sl_scan *scan, const char *words) {
    scan->failed |= !sl_scan_accept(scan, words);
}

bool sl_scan_accept(sl_scan *scan, const char *words) {
    return sl_token_is(scan->at, words) && sl_scan_take(scan).size > 0;
}

bool sl_scan_all(sl_scan *scan, const char *const *lists) {
    sl_scan ahead = *scan;
    for (; *lists; lists++)
        if (!sl_scan_accept(&ahead, *lists))
            return false;
    *scan = ahead;
    return true;
}

sl_token sl_scan_close(sl_scan *scan) {
    for (size_t depth = 0; !scan->failed && (depth > 0 || !sl_token_is(scan->at, ")"));) {
        depth += sl_token_is(scan->at, "(");
        depth -= sl_token_is(sl_scan_take(scan), ")");
    }
    return sl_scan_take(scan);
}

bool sl_scan_done(const sl_scan *scan) {
    return !scan->failed && sl_token_ends_statement(scan->at);
}
