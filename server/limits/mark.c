#include "server/limits/mark.h"

#include <assert.h>
#include <stdio.h>

static _Thread_local sl_mark mark;

void sl_mark_fault(sl_status status) {
    assert(status != SL_OK);
    if (sl_marked() && status != SL_COMMIT_UNKNOWN)
        return;
    mark.status = status;
    mark.limit = SL_LIMIT_NONE;
    (void)snprintf(mark.message, sizeof mark.message, "%s", sl_message());
}

void sl_mark_limit(sl_limit limit) {
    if (!sl_marked())
        mark = (sl_mark){.status = limit == SL_LIMIT_TEMP_SPACE ? SL_FULL : SL_NOMEM, limit};
}

const sl_mark *sl_marked(void) {
    return mark.status != SL_OK ? &mark : NULL;
}

void sl_mark_clear(void) {
    mark.status = SL_OK;
}
