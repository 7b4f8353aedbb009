/* How types combine, and how a parameter gets one from its uses. */
#include "server/limits/meter.h"
#include "server/session/inference/internal.h"

#include <string.h>

/* Each kind of number can hold those of a lower rank. */
static int rank_of(uint32_t type) {
    type &= SL_TYPE_MASK;
    return (type == SL_PG_BOOL) + 2 * (type == SL_PG_INT8) + 3 * (type == SL_PG_FLOAT8) +
           4 * (type == SL_PG_NUMERIC);
}

bool sl_is_number(uint32_t type) {
    return rank_of(type) > 0;
}

/* The type that serves for both. */
static uint32_t meet(uint32_t a, uint32_t b) {
    if (a == 0 || b == 0)
        return a | b;
    const uint32_t flags = (a & b & SL_TYPE_LOOSE) | ((a | b) & SL_TYPE_MISCAST);
    if (((a ^ b) & SL_TYPE_MASK) != 0 && !(sl_is_number(a) && sl_is_number(b)))
        return SL_PG_UNKNOWN | flags;
    return ((rank_of(a) > rank_of(b) ? a : b) & SL_TYPE_MASK) | flags;
}

/* Of parameters that share a type, the one that keeps it. */
static unsigned keeper_of(sl_inference *in, unsigned parameter) {
    for (unsigned *link = &in->links[parameter]; *link; link = &in->links[parameter]) {
        if (in->links[*link]) /* this halves the path, which could be as long as the statement */
            *link = in->links[*link];
        parameter = *link;
    }
    return parameter;
}

uint32_t sl_type_of_term(sl_inference *in, sl_term term) {
    return term.parameter ? in->types[keeper_of(in, term.parameter) - 1] : term.type;
}

void sl_require(sl_inference *in, sl_term term, uint32_t type) {
    if (!term.parameter)
        return;
    uint32_t *kept = &in->types[keeper_of(in, term.parameter) - 1];
    *kept = meet(*kept, type == SL_PG_TEXT ? type | SL_TYPE_LOOSE : type);
}

static void match_values(sl_inference *in, sl_term a, sl_term b) {
    if (a.parameter && b.parameter) {
        const unsigned first = keeper_of(in, a.parameter), second = keeper_of(in, b.parameter);
        sl_require(in, a, in->types[second - 1] & ~SL_TYPE_LOOSE);
        in->links[second] = first == second ? 0 : first;
    } else {
        sl_require(in, a, b.type);
        sl_require(in, b, a.type);
    }
}

void sl_match(sl_inference *in, sl_term a, sl_term b) {
    match_values(in, a, b);
    const sl_field *x = a.row, *y = b.row;
    for (; x && y; x = x->next, y = y->next)
        match_values(in, x->term, y->term);
    in->failed |= x || y;
}

/* The result has no affinity, so SQLite will convert no text for it. */
sl_term sl_either(sl_inference *in, sl_term a, sl_term b) {
    a.type &= ~SL_TYPE_LOOSE;
    b.type &= ~SL_TYPE_LOOSE;
    sl_match(in, a, b);
    return (sl_term){.type = meet(a.type, b.type),
                     .parameter = a.parameter ? a.parameter : b.parameter};
}

sl_field **sl_append(sl_inference *in, sl_field **end, sl_field field, const char *name) {
    const size_t size = name ? strlen(name) : 0;
    sl_field *added = in->failed ? NULL : sl_meter_zeroed(sizeof *added + size + 1);
    in->failed = !added;
    if (!added)
        return end;
    *added = field;
    if (name)
        added->term.name = (sl_token){.text = memcpy(added->text, name, size + 1), .size = size};
    added->older = in->newest;
    added->next = *end;
    in->newest = *end = added;
    return &added->next;
}

size_t sl_count_fields(const sl_field *list) {
    size_t count = 0;
    for (; list; list = list->next)
        count++;
    return count;
}
