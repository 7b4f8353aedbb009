/* Real files, through the system calls that Gramine supports. */
#pragma once

#include "common/bytes.h"
#include "common/file.h"

/* Opens `directory`/`name`, or `name` alone if `directory` is NULL. It is never created: a missing
 * file reads as empty and cannot be written. */
SL_RESULT sl_host_file_open(const char *directory, const char *name, sl_file **out);

/* As sl_host_file_open, but reading fails once the file has been deleted or replaced. For a file
 * whose older copy nothing else could tell from the latest. Gramine hides this from the enclave. */
SL_RESULT sl_host_file_open_watched(const char *path, sl_file **out);

/* A new file without a name, which vanishes when it is closed. */
SL_RESULT sl_host_file_temporary(const char *directory, sl_file **out);

/* Appends the whole of a small file to `out`. */
SL_RESULT sl_host_file_slurp(const char *path, size_t limit, sl_writer *out);

/* For the operator, who has seen them fail. They are those of the whole process. */
typedef struct {
    uint64_t count;
    uint64_t end; /* how far the latest would have reached in its file; 0 if a sync has followed */
} sl_write_failures;

sl_write_failures sl_host_write_failures(void);

/* Turns errno into a status and a message: "cannot ACTION PATH: REASON". */
SL_RESULT sl_fail_errno(const char *action, const char *path);
