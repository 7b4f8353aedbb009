/* Sealing the temporary files of connections whose main database is not sealed. */
#pragma once

#include "sqlite-vfs/vfs/vfs.h"

/* From now on, and for the whole process, SQLite's unix VFSes leave every temporary file to
 * `sealed`. Safe to repeat, but only one thread may call it at a time. */
void sl_divert_temp_files(const sl_vfs *sealed);

bool sl_is_diverted(const sqlite3_vfs *vfs);
