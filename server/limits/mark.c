#include "server/limits/mark.h"

#include <assert.h>
#include <stdio.h>

_Thread_local sl_mark sl_own_mark;

void sl_mark_fault(sl_status status) {
    assert(status != SL_OK);
    if (sl_marked() && status != SL_COMMIT_UNKNOWN)
        return;
    sl_own_mark.status = status;
    sl_own_mark.limit = SL_LIMIT_NONE;
    (void)snprintf(sl_own_mark.message, sizeof sl_own_mark.message, "%s", sl_message());
}

void sl_mark_limit(sl_limit limit) {
    if (!sl_marked())
        sl_own_mark = (sl_mark){.status = limit == SL_LIMIT_TEMP_SPACE ? SL_FULL : SL_NOMEM, limit};
}

void sl_mark_clear(void) {
    sl_own_mark.status = SL_OK;
}
