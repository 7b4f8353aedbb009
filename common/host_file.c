#include "common/host_file.h"

#include "common/crypto.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    sl_file base;
    int fd; /* -1 if the file is missing */
    bool watched;
    char path[];
} host_file;

sl_status sl_fail_errno(const char *action, const char *path) {
    const int error = errno;
    char buffer[96];
    const char *reason = strerror_r(error, buffer, sizeof buffer);
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return sl_fail(SL_FULL, "cannot %s %s: %s", action, path, reason);
    return sl_fail(SL_IO, "cannot %s %s: %s", action, path, reason);
}

static _Atomic uint64_t failed_writes;
static _Atomic uint64_t failed_end;

sl_write_failures sl_host_write_failures(void) {
    return (sl_write_failures){failed_writes, failed_end};
}

/* Gramine turns each errno that it has no code for into EACCES: ENOSPC, EDQUOT and EFBIG, but also
 * EIO. So where the right to write is not in question, EACCES is taken for a full disk. */
static sl_status fail_write(const char *path, uint64_t end) {
    failed_writes++;
    failed_end = end;
    if (errno != EACCES)
        return sl_fail_errno("write", path);
    return sl_fail(SL_FULL, "cannot write %s: the disk is full, or else failing", path);
}

/* Asks for no times: once they have been looked at, Linux updates them at the very next write. */
static bool is_deleted(int fd) {
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, STATX_NLINK, &info) == 0 && info.stx_nlink == 0;
}

static sl_status host_read(sl_file *base, uint64_t offset, void *out, size_t size, size_t *done) {
    const host_file *file = (host_file *)base;
    if (file->watched && file->fd >= 0 && is_deleted(file->fd))
        return sl_fail(SL_IO, "%s was deleted or replaced while in use", file->path);
    const ssize_t result =
        file->fd < 0 ? 0 : TEMP_FAILURE_RETRY(pread(file->fd, out, size, (off_t)offset));
    *done = (size_t)result;
    return result < 0 ? sl_fail_errno("read", file->path) : SL_OK;
}

static sl_status host_write(sl_file *base, uint64_t offset, const void *data, size_t size,
                            size_t *done) {
    const host_file *file = (host_file *)base;
    if (file->fd < 0)
        return sl_fail(SL_IO, "cannot write %s: it does not exist", file->path);
    const ssize_t result = TEMP_FAILURE_RETRY(pwrite(file->fd, data, size, (off_t)offset));
    *done = (size_t)result;
    return result < 0 ? fail_write(file->path, offset + size) : SL_OK;
}

static sl_status host_sync(sl_file *base) {
    const host_file *file = (host_file *)base;
    if (file->fd >= 0 && TEMP_FAILURE_RETRY(fdatasync(file->fd)) != 0)
        return sl_fail_errno("sync", file->path);
    failed_end = 0;
    return SL_OK;
}

static sl_status host_truncate(sl_file *base, uint64_t size) {
    const host_file *file = (host_file *)base;
    if (file->fd >= 0 && TEMP_FAILURE_RETRY(ftruncate(file->fd, (off_t)size)) != 0)
        return sl_fail_errno("truncate", file->path);
    return SL_OK;
}

static sl_status host_size(sl_file *base, uint64_t *size) {
    const host_file *file = (host_file *)base;
    struct stat info = {0};
    if (file->fd >= 0 && fstat(file->fd, &info) != 0)
        return sl_fail_errno("examine", file->path);
    *size = (uint64_t)info.st_size;
    return SL_OK;
}

static void host_close(sl_file *base) {
    host_file *file = (host_file *)base;
    if (file->fd >= 0)
        close(file->fd);
    sl_free(file);
}

static const sl_file_ops host_ops = {host_read,     host_write, host_sync,
                                     host_truncate, host_size,  host_close};

static sl_status open_with(const char *directory, const char *name, int flags, sl_file **out) {
    const size_t path_size = (directory ? strlen(directory) + 1 : 0) + strlen(name) + 1;
    host_file *file = malloc(sizeof *file + path_size);
    if (!file)
        return sl_fail_nomem();
    (void)snprintf(file->path, path_size, "%s%s%s", directory ? directory : "",
                   directory ? "/" : "", name);
    file->base.ops = &host_ops;
    file->watched = false;
    file->fd = open(file->path, flags | O_RDWR | O_CLOEXEC, 0600);
    if (file->fd < 0 && (errno != ENOENT || (flags & O_CREAT))) {
        const bool may_create = (flags & O_CREAT) && directory && access(directory, W_OK) == 0;
        const sl_status status =
            may_create ? fail_write(file->path, 0) : sl_fail_errno("open", file->path);
        sl_free(file);
        return status;
    }
    if (flags & O_CREAT)
        (void)unlink(file->path); /* at worst, ciphertext under a lost key stays behind */
    if (file->fd >= 0) /* spares a sync the inode; refused if the file is another user's */
        (void)fcntl(file->fd, F_SETFL, O_NOATIME);
    *out = &file->base;
    return SL_OK;
}

sl_status sl_host_file_open(const char *directory, const char *name, sl_file **out) {
    return open_with(directory, name, 0, out);
}

sl_status sl_host_file_open_watched(const char *path, sl_file **out) {
    SL_TRY(open_with(NULL, path, 0, out));
    ((host_file *)*out)->watched = true;
    return SL_OK;
}

sl_status sl_host_file_temporary(const char *directory, sl_file **out) {
    uint64_t unique = 0;
    sl_random(&unique, sizeof unique);
    char name[40];
    (void)snprintf(name, sizeof name, "sealite-spill-%016" PRIx64, unique);
    return open_with(directory, name, O_CREAT | O_EXCL, out);
}

static sl_status slurp(int fd, const char *path, size_t limit, sl_writer *out) {
    /* Gramine's pseudo-files have no size, and want to be read in one call. */
    uint8_t *space = sl_put_space(out, limit + 1);
    if (!space)
        return sl_fail_nomem();
    size_t total = 0;
    for (ssize_t done = 1; done > 0 && total <= limit; total += (size_t)done) {
        done = TEMP_FAILURE_RETRY(read(fd, space + total, limit + 1 - total));
        if (done < 0)
            return sl_fail_errno("read", path);
    }
    if (total > limit)
        return sl_fail(SL_INVALID, "%s is longer than %zu bytes", path, limit);
    out->size -= limit + 1 - total;
    return SL_OK;
}

sl_status sl_host_file_slurp(const char *path, size_t limit, sl_writer *out) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return sl_fail_errno("open", path);
    const sl_status status = slurp(fd, path, limit, out);
    close(fd);
    return status;
}
