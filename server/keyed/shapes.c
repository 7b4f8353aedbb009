#include "server/keyed/shapes.h"

#include "server/keyed/keyring.h"
#include "server/limits/meter.h"

#include <ctype.h>
#include <string.h>

#define DIGITS_MAX 18 /* so that it is an integer to SQLite */
#define OTHER_TABLES "select from in"
#define LAST_CLAUSES "on returning group having window order limit"

/* Stops at the SET, WHERE or VALUES that follows a pinned table. */
static bool take_head(const sl_keyring *keyring, sl_scan *scan) {
    if (sl_scan_accept(scan, "select"))
        scan->at = sl_token_find(scan->at, OTHER_TABLES);
    else if (!sl_scan_accept(scan, "insert replace update delete"))
        return false;
    (void)sl_scan_accept(scan, "from into");
    if (!sl_keyring_pin(keyring, sl_scan_take(scan)))
        return false;
    if (sl_scan_accept(scan, "("))
        (void)sl_scan_close(scan);
    return sl_token_is(scan->at, "set where values");
}

/* A string with a quote in it stays as it is. */
static bool is_constant(sl_token token) {
    if (*token.text == '\'')
        return strchr(token.text + 1, '\'') == token.text + token.size - 1;
    return isdigit((unsigned char)*token.text) && token.size <= DIGITS_MAX &&
           strspn(token.text, "0123456789") == token.size;
}

bool sl_shape_of(const sl_keyring *keyring, const char *sql, sl_shape *out) {
    sl_scan scan = sl_scan_of(sql);
    if (!take_head(keyring, &scan))
        return false;
    sl_writer text = sl_writer_of(out->text, sizeof out->text);
    const bool in_rows = sl_token_is(scan.at, "values");
    const char *ends = ", ) where returning";
    bool is_past = false; /* the clauses whose constants can be taken out */
    out->count = 0;
    sl_token before = scan.at;
    sl_token token = before;
    for (int depth = 0; !sl_token_ends_statement(token);) {
        const sl_token next = sl_token_after(token);
        depth += (*token.text == '(') - (*token.text == ')');
        if (*token.text == '?') /* ?1 would be a constant's parameter */
            return false;
        if (isalpha((unsigned char)*token.text)) {
            if (sl_token_is(token, OTHER_TABLES))
                return false;
            is_past |= sl_token_is(token, LAST_CLAUSES);
            ends = sl_token_is(token, "where") ? "and or " LAST_CLAUSES : ends;
        } else if (is_constant(token) && !is_past && depth == in_rows &&
                   strchr(in_rows ? "(,-" : "=<>+-", *before.text) &&
                   (sl_token_ends_statement(next) || sl_token_is(next, ends))) {
            if (out->count == SL_SHAPE_MAX_CONSTANTS)
                return false;
            out->constants[out->count++] = token;
            sl_put_bytes(&text, sql, (size_t)(token.text - sql));
            sl_put_text(&text, "? ");
            sql = token.text + token.size;
        }
        before = token;
        token = next;
    }
    out->tail = token.text + token.size;
    sl_put_bytes(&text, sql, (size_t)(out->tail - sql));
    sl_put_u8(&text, 0);
    return !text.failed;
}

sl_kept_shape *sl_shapes_find(sl_shapes *shapes, const char *text) {
    for (sl_kept_shape *kept = shapes->kept; kept < shapes->kept + SL_SHAPES_KEPT; kept++)
        if (kept->text && strcmp(kept->text, text) == 0)
            return kept;
    sl_kept_shape *place = &shapes->kept[shapes->next++ % SL_SHAPES_KEPT];
    sl_shape_drop(place);
    return place;
}

void sl_shape_drop(sl_kept_shape *kept) {
    sqlite3_finalize(kept->compiled);
    sl_meter_free(kept->text);
    *kept = (sl_kept_shape){0};
}

void sl_shapes_drop(sl_shapes *shapes) {
    for (size_t i = 0; i < SL_SHAPES_KEPT; i++)
        sl_shape_drop(&shapes->kept[i]);
}
