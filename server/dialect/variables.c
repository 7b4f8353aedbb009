#include "server/dialect/variables.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ON "on true yes 1"
#define OFF "off false no 0"
#define LEVELS "serializable repeatableread readcommitted readuncommitted"
#define UTC                                                                                     \
    "utc etc/utc gmt etc/gmt uct etc/uct universal etc/universal zulu etc/zulu z 0 +00 +00:00 " \
    "gmt+00:00 gmt-00:00 interval+00:00hourtominute"

enum {
    APPLICATION_NAME,
    STATEMENT_TIMEOUT,
    DEFAULT_READ_ONLY,
    READ_ONLY
};

static const struct {
    const char *name;
    const char *value;    /* if it has only one */
    const char *accepted; /* what it may be set to, without spaces and quotes; NULL for any */
    bool reported;
} table[] = {
    [APPLICATION_NAME] = {"application_name", NULL, NULL, false},
    [STATEMENT_TIMEOUT] = {"statement_timeout", NULL, NULL, false},
    [DEFAULT_READ_ONLY] = {"default_transaction_read_only", NULL, ON " " OFF, false},
    [READ_ONLY] = {"transaction_read_only", NULL, ON " " OFF, false},
    {"server_version", "15.0 (Sealite)", "", true},
    {"server_encoding", "UTF8", "", true},
    {"client_encoding", "UTF8", "utf8 utf-8 unicode sql_ascii", true}, /* none is converted */
    {"standard_conforming_strings", "on", ON, true},
    {"integer_datetimes", "on", "", true},
    {"DateStyle", "ISO, MDY", "iso iso,mdy iso,dmy iso,ymd", true}, /* only ISO's order is read */
    {"TimeZone", "UTC", UTC, true},
    {"server_version_num", "150000", "", false},
    {"transaction_isolation", "serializable", LEVELS, false},
    {"default_transaction_isolation", "serializable", LEVELS, false},
    {"search_path", "main", "main public $user,public", false},
    {"extra_float_digits", "1", "1 2 3", false}, /* each means as many as tell two reals apart */
    {"client_min_messages", "notice", "notice warning", false},
    {"bytea_output", "hex", "hex", false},
    {"jit", "off", OFF, false},
};

static const char *const functions[][2] = {
    {"version", "'PostgreSQL 15.0 (Sealite, SQLite ' || sqlite_version() || ')'"},
    {"current_schema", "'main'"},
    {"current_database current_catalog", "'sealite'"},
    {"pg_advisory_unlock_all", "''"}, /* no session can have such a lock */
};

static sl_status find(sl_token name, size_t *index) {
    for (*index = 0; *index < SL_COUNT(table); ++*index)
        if (sl_token_names(name, table[*index].name))
            return SL_OK;
    return sl_fail(SL_INVALID, "Sealite has no variable \"%.*s\"; leave it out",
                   (int)SL_MIN(name.size, SL_VARIABLE_BYTES), name.text);
}

static sl_token take_name(sl_scan *scan) {
    if (SL_SCAN_ALL(scan, "time", "zone"))
        return sl_token_of("TimeZone");
    if (SL_SCAN_ALL(scan, "transaction", "isolation", "level"))
        return sl_token_of("transaction_isolation");
    return sl_scan_name(scan);
}

static sl_status read_duration(const char *text, uint32_t *ms) {
    static const struct {
        const char *name;
        uint32_t ms;
    } units[] = {{"", 1}, {"ms", 1}, {"s", 1000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    char *unit = NULL;
    const unsigned long long count = strtoull(text, &unit, 10);
    for (size_t i = 0; i < SL_COUNT(units); i++)
        if (isdigit((unsigned char)*text) && strcmp(unit, units[i].name) == 0 &&
            !__builtin_mul_overflow(count, units[i].ms, ms))
            return SL_OK;
    return sl_fail(SL_INVALID, "statement_timeout takes a whole number of ms, s, min, h or d");
}

static void copy_value(size_t index, const sl_values *from, sl_values *to) {
    if (index == APPLICATION_NAME)
        memcpy(to->application_name, from->application_name, SL_VARIABLE_BYTES);
    else if (index == STATEMENT_TIMEOUT)
        to->statement_timeout_ms = from->statement_timeout_ms;
    else if (index == DEFAULT_READ_ONLY)
        to->default_read_only = from->default_read_only;
    else if (index == READ_ONLY)
        to->read_only = from->read_only;
}

/* As PostgreSQL does with a name, this keeps 63 characters, and only those of ASCII. */
static sl_status read_value(size_t index, const char *text, sl_values *out) {
    char word[SL_VARIABLE_BYTES] = "";
    *out = (sl_values){0};
    for (size_t i = 0, size = 0; text[i] && i + 1 < SL_VARIABLE_BYTES; i++) {
        out->application_name[i] = isprint((unsigned char)text[i]) ? text[i] : '?';
        if (!strchr(" '\"", text[i]))
            word[size++] = text[i];
    }
    out->default_read_only = out->read_only = sl_token_is(sl_token_of(word), ON);
    if (table[index].accepted && !sl_token_is(sl_token_of(word), table[index].accepted))
        return sl_fail(SL_INVALID, "%s cannot be \"%s\": in Sealite it is %s", table[index].name,
                       out->application_name,
                       table[index].value ? table[index].value : "on or off");
    return index == STATEMENT_TIMEOUT ? read_duration(word, &out->statement_timeout_ms) : SL_OK;
}

sl_status sl_variables_set(sl_variables *variables, sl_token name, const char *text, bool local) {
    size_t index = 0;
    sl_values given = variables->initial;
    SL_TRY(find(name, &index));
    if (text)
        SL_TRY(read_value(index, text, &given));
    copy_value(index, &given, &variables->now);
    if (!local)
        copy_value(index, &given, &variables->pending);
    return SL_OK;
}

/* Joins the rest of the tokens, without their quotes. */
static void take_text(sl_scan *scan, char text[static SL_VARIABLE_BYTES]) {
    size_t size = 0;
    do {
        const sl_token token = sl_scan_take(scan);
        const sl_token inner = sl_token_unquoted(token);
        for (size_t i = 0; i < inner.size && size + 1 < SL_VARIABLE_BYTES; i++) {
            text[size++] = inner.text[i];
            i += inner.size < token.size && inner.text[i] == *token.text; /* doubled */
        }
    } while (!sl_token_ends_statement(scan->at));
    text[size] = '\0';
}

static sl_status expect_end(const sl_scan *scan) {
    return sl_scan_done(scan)
               ? SL_OK
               : sl_fail(SL_INVALID, "write SET name = value, RESET name or SHOW name");
}

static sl_status set_modes(sl_variables *variables, sl_scan *scan, size_t index) {
    const sl_token access = sl_token_find(scan->at, "only write");
    while (sl_scan_accept(scan, SL_TRANSACTION_MODES)) {
    }
    SL_TRY(expect_end(scan));
    if (sl_token_ends_statement(access))
        return SL_OK;
    return sl_variables_set(variables, sl_token_of(table[index].name),
                            sl_token_is(access, "only") ? "on" : "off", false);
}

sl_status sl_variables_run(sl_variables *variables, sl_scan *scan) {
    if (SL_SCAN_ALL(scan, "set", "transaction"))
        return set_modes(variables, scan, READ_ONLY);
    if (SL_SCAN_ALL(scan, "set", "session", "characteristics", "as", "transaction"))
        return set_modes(variables, scan, DEFAULT_READ_ONLY);
    if (SL_SCAN_ALL(scan, "reset", "all")) {
        SL_TRY(expect_end(scan));
        const bool read_only = variables->now.read_only;
        variables->now = variables->pending = variables->initial;
        variables->now.read_only = read_only;
        return SL_OK;
    }
    const bool sets = sl_token_is(sl_scan_take(scan), "set");
    const bool local = sets && sl_scan_accept(scan, "local");
    (void)sl_scan_accept(scan, "session");
    const sl_token name = take_name(scan);
    (void)sl_scan_accept(scan, "= to");
    char text[SL_VARIABLE_BYTES];
    const bool has_text = sets && !sl_scan_accept(scan, "default local");
    if (has_text)
        take_text(scan, text);
    SL_TRY(expect_end(scan));
    return sl_variables_set(variables, name, has_text ? text : NULL, local);
}

void sl_variables_end_transaction(sl_variables *variables, bool committed) {
    if (committed)
        variables->committed = variables->pending;
    variables->committed.read_only = variables->committed.default_read_only;
    variables->now = variables->pending = variables->committed;
}

void sl_variables_report(sl_wire *wire) {
    for (size_t i = 0; i < SL_COUNT(table); i++)
        if (table[i].reported)
            sl_wire_put_parameter(wire, table[i].name, table[i].value);
}

sl_status sl_variables_show(const sl_values *values, sl_scan *scan, sl_writer *out) {
    size_t index = 0;
    SL_TRY(find(take_name(scan), &index));
    SL_TRY(expect_end(scan));
    char timeout[16];
    (void)snprintf(timeout, sizeof timeout, "%u%s", values->statement_timeout_ms,
                   values->statement_timeout_ms ? "ms" : "");
    const char *const held[] = {[APPLICATION_NAME] = values->application_name,
                                [STATEMENT_TIMEOUT] = timeout,
                                [DEFAULT_READ_ONLY] = values->default_read_only ? "on" : "off",
                                [READ_ONLY] = values->read_only ? "on" : "off"};
    sl_put_text(out, "SELECT '");
    for (const char *at = index < SL_COUNT(held) ? held[index] : table[index].value; *at; at++) {
        sl_put_bytes(out, at, 1);
        sl_put_bytes(out, at, *at == '\'');
    }
    sl_put_text(out, "' AS ");
    sl_put_text(out, table[index].name);
    return SL_OK;
}

bool sl_variables_select(sl_token verb, sl_writer *out) {
    sl_scan scan = {.at = verb};
    sl_scan_expect(&scan, "select");
    (void)SL_SCAN_ALL(&scan, "pg_catalog", ".");
    const sl_token name = sl_scan_take(&scan);
    if (!SL_SCAN_ALL(&scan, "(", ")") && !sl_token_is(name, "current_schema current_catalog"))
        return false;
    const sl_token alias = sl_scan_accept(&scan, "as") ? sl_scan_name(&scan) : name;
    for (size_t i = 0; i < SL_COUNT(functions) && sl_scan_done(&scan); i++) {
        if (!sl_token_is(name, functions[i][0]))
            continue;
        if (out) {
            sl_put_text(out, "SELECT ");
            sl_put_text(out, functions[i][1]);
            sl_put_text(out, " AS ");
            sl_put_bytes(out, alias.text, alias.size);
        }
        return true;
    }
    return false;
}
