/* What a session uses of memory, stack and temporary space.
 *
 * A session has a thread to itself, so its account is the thread's, and takes no lock. It draws on
 * its user's and the server's memory in large steps. A thread with no account is never refused.
 * Every refusal, and every allocation that fails, leaves a mark. */
#pragma once

#include "common/bytes.h"
#include "server/limits/limits.h"

#include <stdatomic.h>

/* Of all the sessions of one user. */
typedef struct {
    atomic_int_fast64_t memory_bytes;
    atomic_int_fast64_t temp_bytes;
} sl_usage;

/* Opens this thread's account. The stack is measured from the caller's frame. */
void sl_meter_start(sl_usage *user, bool owner);
void sl_meter_stop(void);

/* While this is on, what the session and its user had used before counts against neither's limits.
 * So a caller cannot use up the room first, to make a procedure fail on its larger outcomes. */
void sl_meter_set_aside(bool aside);

/* For such a procedure once it has the writer's turn, so for one at a time. Either it is refused
 * now, with a mark, or until its end neither other sessions nor its replies take from its limits.
 */
bool sl_meter_promise(void);

/* SQLite's own limit on a value's length changes what some functions return, so the host may not
 * set it. Instead, while this is on, an allocation that is larger than `value_size` leaves a mark.
 * It still succeeds, or SQLite would roll back the whole transaction for it. */
void sl_meter_watch_values(bool watch);

/* Whether the session should give up what it only caches. */
bool sl_meter_is_tight(void);

/* SQLite bounds the depth of an expression, but not of views, WITH clauses, triggers or a JSON
 * path. At each level of those it allocates or asks the authorizer, and unwinds if that fails. So
 * both ask this first. The rest of the stack is for the recursion in between. */
bool sl_meter_has_stack(size_t more_bytes);

/* As realloc, calloc, strdup and free, for memory that stays with its thread. */
void *sl_meter_resize(void *data, size_t size);
void *sl_meter_zeroed(size_t size);
char *sl_meter_copy(const char *text);
void sl_meter_free(void *data);

/* An empty writer on such memory. While it is small it always grows, so that errors can be sent. */
sl_writer sl_meter_writer(void);

/* For sl_vfs. */
SL_RESULT sl_meter_temp_file(uint64_t old_size, uint64_t new_size);

/* Of all sessions. */
uint64_t sl_meter_memory_bytes(void);
uint64_t sl_meter_temp_bytes(void);
