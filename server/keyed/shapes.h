/* A statement on a pinned table costs several times more to compile than to run. So a session keeps
 * those that come as text, by their shape: the text with `?` in the place of its constants.
 *
 * Only these have a shape, and only if they name no other table:
 *
 *     SELECT ... FROM pinned WHERE ...        INSERT INTO pinned [(...)] VALUES ...
 *     DELETE FROM pinned WHERE ...            UPDATE pinned SET ...
 *
 * A constant is taken out only where SQLite makes nothing of it but its value. It is an integer or
 * a string, and either ends an operation in SET or WHERE, outside all parentheses, or ends an item
 * of VALUES. So it is in no column's name, is no name or column number itself, and is never the
 * `0 AND` that SQLite's parser folds. */
#pragma once

#include "server/sql/tokens.h"

#include <sqlite3.h>

#define SL_SHAPE_MAX_BYTES 2048 /* which is less than any limit on the size of a value */
#define SL_SHAPE_MAX_CONSTANTS 64
#define SL_SHAPES_KEPT 32

typedef struct {
    char text[SL_SHAPE_MAX_BYTES];
    sl_token constants[SL_SHAPE_MAX_CONSTANTS];
    int count;
    const char *tail; /* what follows the statement */
} sl_shape;

typedef struct {
    char *text; /* NULL if the place is free */
    sqlite3_stmt *compiled;
} sl_kept_shape;

typedef struct {
    sl_kept_shape kept[SL_SHAPES_KEPT];
    unsigned next; /* to be replaced */
} sl_shapes;

struct sl_keyring;

/* Whether the first statement of `sql` has a shape. */
bool sl_shape_of(const struct sl_keyring *keyring, const char *sql, sl_shape *out);

/* The place that has this text, or else one that has been freed for it. */
sl_kept_shape *sl_shapes_find(sl_shapes *shapes, const char *text);

void sl_shape_drop(sl_kept_shape *kept);
void sl_shapes_drop(sl_shapes *shapes);
