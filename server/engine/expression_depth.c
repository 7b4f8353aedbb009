/* SQLite limits the depth of an expression, but starts counting anew at COLLATE, at BETWEEN and in
 * some parentheses. It then walks the whole tree without allocating, so the meter cannot stop it.
 * This file bounds the true depth from the tokens, before SQLite sees them. */
#include "server/engine/expression_depth.h"

#include "server/limits/meter.h"
#include "server/sql/tokens.h"

#include <string.h>

/* SQLite needs up to four times this, as for any tree that fits the limit. */
#define STACK_BYTES_PER_LEVEL 160
#define OPERATOR_WORDS "and or not is isnull notnull in like glob regexp match case collate between"

static bool is_operator(sl_token token) {
    return sl_token_is_name(token) ? sl_token_is(token, OPERATOR_WORDS)
                                   : !strchr(".?:@", *token.text);
}

/* Takes tokens up to the closing parenthesis. No expression spans a comma, and each level of one
 * has an operator. */
static size_t depth_of_list(sl_scan *scan) {
    size_t deepest = 0, operators = 0, restarts = 0, inner = 0;
    while (!sl_token_ends_statement(scan->at) && sl_meter_has_stack(0)) {
        const sl_token token = sl_scan_take(scan);
        if (*token.text == ')')
            break;
        if (*token.text == ',') {
            operators = restarts = inner = 0;
        } else if (is_operator(token)) {
            const size_t nested = *token.text == '(' ? depth_of_list(scan) : 0;
            inner = SL_MAX(inner, nested);
            operators++;
            restarts += sl_token_is(token, "collate between");
            const size_t own = SL_MIN(operators, (restarts + 1) * SL_EXPRESSION_DEPTH_MAX);
            deepest = SL_MAX(deepest, own + inner);
        }
    }
    return deepest;
}

static bool is_trigger(sl_token first) {
    return sl_token_is(first, "create explain") &&
           !sl_token_ends_statement(sl_token_find(first, "trigger"));
}

void sl_check_expression_depth(const char *sql, bool all) {
    if (strnlen(sql, SL_EXPRESSION_DEPTH_MAX) < SL_EXPRESSION_DEPTH_MAX)
        return;
    sl_scan scan = sl_scan_of(sql);
    for (all |= is_trigger(scan.at); scan.at.size > 0 && !sl_token_is(scan.at, "end");) {
        if (!sl_meter_has_stack(depth_of_list(&scan) * STACK_BYTES_PER_LEVEL) || !all)
            return;
        scan = sl_scan_of(sl_token_tail(scan.at));
    }
}
