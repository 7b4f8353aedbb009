/* The types of SQLite's operators, functions and literals. */
#include "server/session/inference/internal.h"

#include <ctype.h>
#include <string.h>

/* A signature has a letter for the result, and one for each argument; the last repeats.
 *
 *     = the type that all with this letter share    - any value, or text
 *     + a number as wide as the operands            ? unknown
 *     c text, or a blob if the first argument is one
 *
 * The other letters are in type_of_letter. */
typedef struct {
    const char *words;
    const char *signature;
    int precedence;
} operation;

enum {
    NOT = 3,
    EQUALS,
    LESS,
    UNARY = 11
};

static const operation operators[] = {
    {"= == <> != is", "B=", EQUALS},
    {"and", "BB", 2},
    {"or", "BB", 1},
    {"< <= > >=", "B=", LESS},
    {"not in between isnull notnull", "B-", EQUALS},
    {"like glob regexp match", "Bt", EQUALS},
    {"& | << >>", "ii", 6},
    {"+ -", "++", 7},
    {"* / %", "++", 8},
    {"||", "tt", 9},
    {"->", "t-?", 9},
    {"->>", "?-?", 9},
    {"collate", "--", 10},
};

static const operation functions[] = {
    {"count length octet_length unicode instr json_valid json_array_length", "i-", 0},
    {"sum abs ceil ceiling floor trunc", "++", 0},
    {"min max coalesce ifnull nullif first_value last_value likely unlikely", "==", 0},
    {"lag lead nth_value", "==i=", 0},
    {"iif", "=B=", 0},
    {"row_number rank dense_rank ntile random changes total_changes last_insert_rowid", "ii", 0},
    {"avg total percent_rank cume_dist bm25 sqrt pow power mod exp ln log log2 log10 pi degrees "
     "radians sin cos tan asin acos atan atan2",
     "ff", 0},
    {"round", "ffi", 0},
    {"sign", "in", 0},
    {"lower upper trim ltrim rtrim replace group_concat string_agg concat concat_ws strftime "
     "sqlite_version caller",
     "tt", 0},
    {"substr substring", "c-i", 0},
    {"hex quote typeof printf format highlight snippet json json_type json_patch json_remove", "t-",
     0},
    {"json_array json_object json_group_array json_group_object json_quote", "t?", 0},
    {"json_set json_insert json_replace", "t-?", 0},
    {"json_extract", "?-", 0},
    {"char", "ti", 0},
    {"like glob", "Bt", 0},
    {"zeroblob randomblob", "bi", 0},
    {"unhex", "bt", 0},
    {"date current_date", "Dt", 0},
    {"time current_time", "Tt", 0},
    {"datetime current_timestamp", "St", 0},
    {"julianday", "ft", 0},
    {"unixepoch", "it", 0},
};

static uint32_t type_of_letter(char letter) {
    static const uint16_t types[128] = {
        ['B'] = SL_PG_BOOL, ['i'] = SL_PG_INT8,      ['f'] = SL_PG_FLOAT8,  ['n'] = SL_PG_NUMERIC,
        ['t'] = SL_PG_TEXT, ['b'] = SL_PG_BYTEA,     ['c'] = SL_PG_TEXT,    ['D'] = SL_PG_DATE,
        ['T'] = SL_PG_TIME, ['S'] = SL_PG_TIMESTAMP, ['?'] = SL_PG_UNKNOWN,
    };
    return types[(int)letter];
}

static const operation *find(sl_token token, const operation *table, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (sl_token_is(token, table[i].words))
            return &table[i];
    return NULL;
}

static sl_term of_type(uint32_t type) {
    return (sl_term){.type = type};
}

/* What arithmetic makes of a term. A parameter with no type yet takes that of the other operand. */
static uint32_t as_number(sl_inference *in, sl_term term) {
    const uint32_t type = sl_type_of_term(in, term) & SL_TYPE_MASK;
    return type == SL_PG_BOOL ? SL_PG_INT8 : !type || sl_is_number(type) ? type : SL_PG_NUMERIC;
}

static sl_term calculate(sl_inference *in, sl_term a, sl_term b) {
    sl_term result = sl_either(in, of_type(as_number(in, a)), of_type(as_number(in, b)));
    result.type = result.type ? result.type : SL_PG_NUMERIC;
    sl_require(in, a, result.type | SL_TYPE_LOOSE);
    sl_require(in, b, result.type | SL_TYPE_LOOSE);
    return result;
}

static sl_term read_above(sl_inference *in, int precedence);

static sl_term read_call(sl_inference *in, sl_token name) {
    const operation *function = find(sl_token_unquoted(name), functions, SL_COUNT(functions));
    const char *signature = function ? function->signature : "??";
    sl_term result = of_type(type_of_letter(*signature));
    (void)sl_infer_accept(in, "distinct all *");
    for (const char *letter = signature + 1; !in->failed && !sl_infer_sees(in, ") order");) {
        const sl_term argument = sl_infer_expression(in);
        sl_require(in, argument, type_of_letter(*letter));
        if (*letter == '=')
            result = sl_either(in, result, argument);
        else if (*letter == '+')
            result = calculate(in, result, argument);
        else if (*signature == 'c' && sl_type_of_term(in, argument) == SL_PG_BYTEA)
            result.type = SL_PG_BYTEA;
        letter += letter[1] != '\0';
        (void)sl_infer_accept(in, ",");
    }
    sl_infer_window(in); /* which may also be an aggregate's ORDER BY, or just the parenthesis */
    if (sl_infer_accept(in, "filter")) {
        sl_infer_expect(in, "(");
        sl_infer_expect(in, "where");
        sl_require(in, sl_infer_expression(in), SL_PG_BOOL);
        sl_infer_expect(in, ")");
    }
    if (sl_infer_accept(in, "over") && *sl_infer_take(in).text == '(')
        sl_infer_window(in);
    return result;
}

static sl_term read_case(sl_inference *in) {
    const sl_term base = sl_infer_sees(in, "when") ? of_type(SL_PG_BOOL) : sl_infer_expression(in);
    sl_term result = {0};
    while (sl_infer_accept(in, "when")) {
        sl_match(in, base, sl_infer_expression(in));
        sl_infer_expect(in, "then");
        result = sl_either(in, result, sl_infer_expression(in));
    }
    if (sl_infer_accept(in, "else"))
        result = sl_either(in, result, sl_infer_expression(in));
    sl_infer_expect(in, "end");
    return result;
}

/* SQLite casts by affinity, which is NUMERIC for every name that it does not know. */
static sl_term read_cast(sl_inference *in) {
    const sl_term operand = sl_infer_expression(in);
    sl_infer_expect(in, "as");
    const char *start = in->at.token.text;
    while (!in->failed && !sl_infer_sees(in, ")"))
        sl_infer_skip(in);
    char name[SL_SPELLING_BYTES] = "";
    if (!in->failed)
        (void)sl_spell((sl_token){start, (size_t)(in->at.token.text - start)}, name);
    sl_infer_expect(in, ")");
    const uint32_t type = sl_type_of_column(name), bare = type & SL_TYPE_MASK;
    const bool keeps = sl_is_number(type) || bare == SL_PG_TEXT || bare == SL_PG_UNKNOWN ||
                       strcasestr(name, "blob");
    sl_require(in, operand, keeps ? type : SL_PG_UNKNOWN | SL_TYPE_MISCAST);
    return of_type(keeps ? type : SL_PG_NUMERIC);
}

sl_field *sl_infer_list(sl_inference *in) {
    sl_field *list = NULL, **end = &list;
    do
        end = sl_append(in, end, (sl_field){.term = sl_infer_expression(in)}, NULL);
    while (sl_infer_accept(in, ","));
    return list;
}

/* A query, a row value or one expression, after its opening parenthesis. */
static sl_term read_enclosed(sl_inference *in) {
    const bool query = sl_infer_sees(in, "select values with");
    sl_field *row = query ? sl_infer_query(in) : sl_infer_list(in);
    sl_infer_expect(in, ")");
    sl_term term = row && !row->next ? row->term : (sl_term){.type = SL_PG_UNKNOWN, .row = row};
    term.name.size = query ? 0 : term.name.size;
    return term;
}

static sl_term read_name(sl_inference *in, sl_token name) {
    sl_token table = {0};
    while (sl_infer_accept(in, ".")) {
        table = name;
        name = sl_infer_take(in);
    }
    sl_term term = sl_look_up(in, table, name);
    term.name = name;
    if (sl_token_names(table, "excluded")) /* whose columns have no affinity */
        term.type &= ~SL_TYPE_LOOSE;
    return term;
}

static uint32_t type_of_number(sl_token token) {
    if (strspn(token.text, "0123456789_") < token.size)
        return tolower((unsigned char)token.text[1]) == 'x' ? SL_PG_INT8 : SL_PG_FLOAT8;
    return token.size < 19 ? SL_PG_INT8 : SL_PG_NUMERIC;
}

static sl_term read_operand(sl_inference *in) {
    const unsigned parameter = in->at.parameter;
    const sl_token token = sl_infer_take(in);
    if (parameter && in->types[parameter - 1] & SL_TYPE_GIVEN)
        return of_type(in->types[parameter - 1] & SL_TYPE_MASK);
    if (parameter || sl_token_is(token, "null"))
        return (sl_term){.parameter = parameter};
    if (isdigit((unsigned char)*token.text) || *token.text == '.')
        return of_type(type_of_number(token));
    if (*token.text == '\'' && !sl_infer_sees(in, "."))
        return of_type(SL_PG_TEXT);
    if (sl_token_is(token, "x") && token.text[1] == '\'') {
        (void)sl_infer_take(in);
        return of_type(SL_PG_BYTEA);
    }
    if (*token.text == '(')
        return read_enclosed(in);
    if (*token.text == '+')
        return sl_either(in, read_above(in, UNARY), of_type(0));
    if (*token.text == '-')
        return calculate(in, read_above(in, UNARY), of_type(0));
    if (sl_token_is(token, "not exists ~")) {
        const uint32_t type = *token.text == '~' ? SL_PG_INT8 : SL_PG_BOOL;
        const sl_term operand = read_above(in, sl_token_is(token, "not") ? NOT : UNARY);
        sl_require(in, operand, sl_token_is(token, "exists") ? 0 : type);
        return of_type(type);
    }
    if (sl_token_is(token, "case"))
        return read_case(in);
    if (sl_token_is(token, "current_date current_time current_timestamp"))
        return of_type(type_of_letter(*find(token, functions, SL_COUNT(functions))->signature));
    if (sl_infer_accept(in, "("))
        return sl_token_is(token, "cast") ? read_cast(in) : read_call(in, token);
    return read_name(in, token);
}

/* The parts of a list have no affinity. */
static void read_members(sl_inference *in, sl_term left) {
    sl_infer_expect(in, "(");
    if (sl_infer_sees(in, "select values with")) {
        sl_match(in, left, read_enclosed(in));
        return;
    }
    while (!in->failed && !sl_infer_accept(in, ")")) {
        sl_term member = sl_infer_expression(in);
        member.type &= ~SL_TYPE_LOOSE;
        sl_match(in, left, member);
        (void)sl_infer_accept(in, ",");
    }
}

/* Reads what follows an operator, and returns the result. */
static sl_term apply(sl_inference *in, const operation *operator, sl_token word, sl_term left) {
    const char *signature = operator->signature;
    const sl_term result = of_type(type_of_letter(*signature));
    if (sl_token_is(word, "not") && !sl_infer_accept(in, "null"))
        return left; /* the operator proper comes next */
    if (sl_token_is(word, "collate")) {
        (void)sl_infer_take(in);
        return left;
    }
    if (sl_token_is(word, "in")) {
        read_members(in, left);
    } else if (sl_token_is(word, "between")) {
        sl_match(in, left, read_above(in, NOT));
        sl_infer_expect(in, "and");
        sl_match(in, left, read_above(in, LESS));
    } else if (!sl_token_is(word, "not isnull notnull")) {
        while (sl_token_is(word, "is") && sl_infer_accept(in, "not distinct from")) {
        }
        const sl_term right = read_above(in, operator->precedence + 1);
        if (signature[1] == '+')
            return calculate(in, left, right);
        if (signature[1] == '=')
            sl_match(in, left, right);
        sl_require(in, left, type_of_letter(signature[1]));
        sl_require(in, right, type_of_letter(signature[signature[2] ? 2 : 1]));
        if (signature[1] == 't' && *signature == 'B' && sl_infer_accept(in, "escape"))
            sl_require(in, read_above(in, LESS), SL_PG_TEXT);
    }
    return result;
}

/* Reads an expression whose operators bind at least so tightly. */
static sl_term read_above(sl_inference *in, int precedence) {
    in->failed |= in->depth == SL_NESTING_MAX;
    if (in->failed)
        return SL_UNKNOWN_TERM;
    in->depth++;
    sl_term term = read_operand(in);
    while (!in->failed && !strchr(",);", *in->at.token.text)) {
        const operation *next = find(in->at.token, operators, SL_COUNT(operators));
        if (!next || next->precedence < precedence)
            break;
        term = apply(in, next, sl_infer_take(in), term);
    }
    in->depth--;
    return term;
}

sl_term sl_infer_expression(sl_inference *in) {
    return read_above(in, 0);
}
