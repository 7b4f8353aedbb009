/* What a database's URI says:
 *
 *   file:DIRECTORY?vfs=sealite&keyfile=PATH&counter=file:PATH[&cache_mib=N]
 *       [&oblivious=1][&budget=N][&strict_temp=1] */
#pragma once

#include "sqlite-vfs/vfs/vfs.h"

typedef enum {
    SL_MODE_UNSAID, /* as the database is, and ordinary for a new one */
    SL_MODE_ORDINARY,
    SL_MODE_OBLIVIOUS,
} sl_mode;

typedef struct {
    const char *directory;
    const char *counter_path;
    uint8_t key[SL_KEY_BYTES];
    size_t cache_bytes;
    sl_mode mode;
    uint32_t budget;
} sl_settings;

/* `name` is the one that SQLite gave to xOpen. The strings point into it. */
SL_RESULT sl_settings_read(const char *name, sl_settings *settings);
