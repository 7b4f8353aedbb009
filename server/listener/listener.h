/* The main thread's loop: it accepts connections, watches them, and reports. */
#pragma once

#include "server/listener/housekeeping.h"

/* Runs until the housekeeping's `stop_fd` is readable. Then it dismisses every connection, and
 * returns once all have ended. */
SL_RESULT sl_listener_run(int listen_fd, const sl_housekeeping *housekeeping);
