/* Accepts connections, and gives each a thread. */
#pragma once

#include "server/instance/instance.h"

/* Runs until `stop_fd` is readable. Then it cancels what is running, lets commits that are under
 * way finish and reply, and returns once every connection has ended. */
SL_RESULT sl_listener_run(int listen_fd, int stop_fd, sl_instance *instance);
