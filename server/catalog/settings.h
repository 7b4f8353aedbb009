/* The owners' settings, which bind every session. One that is on has an entry in the catalog. */
#pragma once

#include "server/catalog/catalog.h"

#define SL_SETTING_FOREIGN_KEYS "foreign_keys"

SL_RESULT sl_setting_read(sl_store *store, const char *name, bool *on);
