/* The SEALITE commands, which docs/reference/protocol.md lists. */
#pragma once

#include "server/session/session.h"

/* Queues the whole reply, or on failure all but the error. */
SL_RESULT sl_admin_run(sl_session *session, const char *sql);
