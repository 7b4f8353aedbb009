/* Keeps a full-text query within the thread's stack. */
#pragma once

#include "common/status.h"

/* Call once, before there are threads or connections. */
SL_RESULT sl_fts5_depth_init(void);
