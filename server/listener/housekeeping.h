/* The work that no client asks for: checking the counter once a second, and giving free space back
 * to the host when the store is idle. */
#pragma once

#include "server/instance/instance.h"

typedef struct {
    sl_instance *instance;
    int stop_fd; /* the thread ends once this is readable */
    pthread_t thread;
    _Atomic sl_status fault; /* why commits were impossible at the last check, or SL_OK */
} sl_housekeeping;

SL_RESULT sl_housekeeping_start(sl_housekeeping *housekeeping);

/* Call when no client is left. Waits for the thread, and tidies up once more. */
void sl_housekeeping_finish(sl_housekeeping *housekeeping);
