#include "tests/sgx/dev_attestation.h"

#include "tests/unit/check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REPLACES(symbol) __asm__(#symbol) __attribute__((visibility("default")))
#define PREFIX "/dev/attestation/"

int stand_in_open(const char *path, int flags, ...) REPLACES(open);
ssize_t stand_in_read(int fd, void *buffer, size_t size) REPLACES(read);
int stand_in_close(int fd) REPLACES(close);

dev_attestation_setup dev_attestation;

static uint8_t report_data[SL_REPORT_DATA_BYTES];
/* Each open file is one end of a pipe, and only one is open at a time. */
static atomic_int reading = -1, writing = -1, written = -1;

static int refuse(int error) {
    errno = error;
    return -1;
}

static int open_content(const void *content, size_t size) {
    int ends[2];
    CHECK(reading < 0 && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0);
    CHECK(fcntl(ends[1], F_SETPIPE_SZ, (int)size + 1) >= 0);
    CHECK(write(ends[1], content, size) == (ssize_t)size && syscall(SYS_close, ends[1]) == 0);
    reading = ends[0];
    return ends[0];
}

static int open_quote(void) {
    sl_writer quote = {0};
    const bool quoted = dev_attestation.quote(report_data, &quote) == SL_OK;
    const int fd = quoted ? open_content(quote.data, quote.size) : -1;
    sl_writer_free(&quote);
    return quoted ? fd : refuse(EACCES);
}

static int open_target_info(void) {
    uint8_t info[DEV_TARGET_INFO_BYTES + 1] = {0};
    memcpy(info, dev_attestation.measurement, SL_MEASUREMENT_BYTES);
    return open_content(info, dev_attestation.target_info_bytes);
}

static int open_report_data(void) {
    int ends[2];
    CHECK(writing < 0 && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0);
    written = ends[0];
    writing = ends[1];
    return ends[1];
}

static int open_attestation(const char *name, int access) {
    const char *type = dev_attestation.type;
    if (!type)
        return refuse(ENOENT);
    if (strcmp(name, "user_report_data") == 0 && access == O_WRONLY)
        return open_report_data();
    if (access != O_RDONLY)
        return refuse(EACCES);
    if (strcmp(name, "attestation_type") == 0)
        return open_content(type, strlen(type));
    if (strcmp(name, "keys/_sgx_mrenclave") == 0)
        return open_content(dev_attestation.key, dev_attestation.key_bytes);
    if (strcmp(name, "my_target_info") == 0)
        return open_target_info();
    if (strcmp(name, "quote") == 0 && strcmp(type, "none") != 0)
        return open_quote();
    return refuse(ENOENT);
}

int stand_in_open(const char *path, int flags, ...) {
    if (strncmp(path, PREFIX, strlen(PREFIX)) == 0)
        return open_attestation(path + strlen(PREFIX), flags & O_ACCMODE);
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t stand_in_read(int fd, void *buffer, size_t size) {
    const size_t limit = fd == reading ? dev_attestation.read_bytes : 0;
    return syscall(SYS_read, fd, buffer, limit && limit < size ? limit : size);
}

static int close_report_data(void) {
    uint8_t data[SL_REPORT_DATA_BYTES] = {0};
    CHECK(syscall(SYS_close, atomic_exchange(&writing, -1)) == 0);
    CHECK(syscall(SYS_read, (int)written, data, sizeof data) >= 0);
    CHECK(syscall(SYS_close, (int)written) == 0);
    if (dev_attestation.refuses_report_data)
        return refuse(EACCES);
    memcpy(report_data, data, sizeof data);
    return 0;
}

int stand_in_close(int fd) {
    if (fd >= 0 && fd == writing)
        return close_report_data();
    if (fd == reading)
        reading = -1;
    return (int)syscall(SYS_close, fd);
}
