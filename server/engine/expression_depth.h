/* Keeps an expression within the thread's stack. */
#pragma once

#include <stdbool.h>

#define SL_EXPRESSION_DEPTH_MAX 1000 /* SQLite's default, which some builds raise */

/* Marks the thread if the first statement of `sql`, or with `all` any before an END, is too deep
 * for SQLite to be given it. */
void sl_check_expression_depth(const char *sql, bool all);
