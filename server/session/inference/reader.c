#include "server/session/inference/internal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool sl_spell(sl_token name, char out[static SL_SPELLING_BYTES]) {
    name = sl_token_unquoted(name);
    const size_t size = SL_MIN(name.size, SL_SPELLING_BYTES - 1);
    if (size > 0)
        memcpy(out, name.text, size);
    out[size] = '\0';
    return size == name.size;
}

static sl_token whole(sl_token token) {
    if (isdigit((unsigned char)token.text[*token.text == '.'])) {
        char *end = NULL;
        (void)strtod(token.text, &end);
        token.size = SL_MAX(token.size, (size_t)(end - token.text));
    } else if (token.size > 0 && strchr("<>=!|-", *token.text)) {
        while (
            sl_token_is((sl_token){token.text, token.size + 1}, "<= >= <> != == << >> || -> ->>"))
            token.size++;
    }
    return token;
}

static void number_parameter(sl_inference *in) {
    sl_place *at = &in->at;
    const char *text = at->token.text;
    char name[SL_SPELLING_BYTES];
    unsigned long number = at->highest + 1;
    if (*text == '$' || (*text == '?' && at->token.size > 1))
        number = strtoul(text + 1, NULL, 10);
    else if (*text != '?')
        number = sl_spell(at->token, name)
                     ? (unsigned long)sqlite3_bind_parameter_index(in->compiled, name)
                     : 0;
    in->has_dollars |= *text == '$';
    in->has_others |= *text != '$';
    in->failed |= number == 0 || number > in->parameter_count || in->has_dollars == in->has_others;
    at->parameter = in->failed ? 0 : (unsigned)number;
    at->highest = SL_MAX(at->highest, at->parameter);
}

sl_token sl_infer_take(sl_inference *in) {
    const sl_token token = in->at.token;
    if (in->access->cancelled && *in->access->cancelled)
        in->code = SQLITE_INTERRUPT;
    in->failed |= in->code != SQLITE_OK || sl_token_ends_statement(token);
    in->at.token = in->failed ? sl_token_of("") : whole(sl_token_after(token));
    in->at.parameter = 0;
    if (in->at.token.size > 0 && strchr("$?:@#", *in->at.token.text))
        number_parameter(in);
    return token;
}

bool sl_infer_sees(const sl_inference *in, const char *words) {
    return !in->failed && sl_token_is(in->at.token, words);
}

bool sl_infer_accept(sl_inference *in, const char *words) {
    return sl_infer_sees(in, words) && sl_infer_take(in).size > 0;
}

void sl_infer_expect(sl_inference *in, const char *words) {
    const bool found = sl_infer_accept(in, words);
    in->failed |= !found;
}

void sl_infer_skip(sl_inference *in) {
    int depth = 0;
    do {
        const char first = *sl_infer_take(in).text;
        depth += (first == '(') - (first == ')');
    } while (depth > 0 && !in->failed);
}
