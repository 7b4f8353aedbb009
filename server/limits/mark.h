/* The mark: a note that something which the host controls has failed on this thread.
 *
 * The host may make a statement fail, but must not change its answer, and SQLite swallows some
 * failures: json_valid() gives 0 when it runs out of memory. So the allocator, the limits and the
 * VFS mark the thread themselves. While the mark stands nothing commits and nothing new passes the
 * gate, and the client's error is made from it. */
#pragma once

#include "server/limits/limits.h"

typedef struct {
    sl_status status;
    sl_limit limit; /* that was exceeded, or SL_LIMIT_NONE */
    char message[SL_MESSAGE_BYTES];
} sl_mark;

/* The first mark stands, as the cause of what follows. Only a commit in doubt outranks it. */
void sl_mark_fault(sl_status status);
void sl_mark_limit(sl_limit limit);

static inline void sl_mark_cancellation(void) {
    sl_mark_limit(SL_LIMIT_STATEMENT_TIME); /* the error says which kind it was */
}

/* NULL if there is no mark. */
static inline const sl_mark *sl_marked(void) {
    extern _Thread_local sl_mark sl_own_mark; /* it is asked for at each row, so with no call */
    return sl_own_mark.status != SL_OK ? &sl_own_mark : NULL;
}

/* Call it only once the mark has become an error, or where no answer can depend on the failure. */
void sl_mark_clear(void);
