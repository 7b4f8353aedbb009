/* SGX, through the pseudo-files that Gramine serves inside the enclave. */
#include "attestation/platform.h"
#include "common/host_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/platform/x86.h>
#include <unistd.h>

#define TARGET_INFO_BYTES 512

static sl_status read_file(const sl_platform *platform, const char *name, size_t limit,
                           sl_writer *out) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", platform->location, name);
    if (sl_host_file_slurp(path, limit, out) != SL_OK)
        return sl_fail(SL_ATTESTATION, "SGX attestation is not available (%s)", sl_message());
    return SL_OK;
}

static sl_status sgx_quote(const sl_platform *platform, const uint8_t *report_data,
                           sl_writer *out) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/user_report_data", platform->location);
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    const bool written =
        fd >= 0 && write(fd, report_data, SL_REPORT_DATA_BYTES) == SL_REPORT_DATA_BYTES;
    if (fd < 0 || close(fd) != 0 || !written) /* Gramine takes the data at the close */
        return sl_fail(SL_ATTESTATION, "cannot write %s", path);
    return read_file(platform, "quote", SL_QUOTE_MAX_BYTES, out);
}

static sl_status read_sealing_key(sl_platform *platform) {
    uint8_t bytes[SL_SEALING_KEY_BYTES + 1];
    SL_WIPE_ON_EXIT(bytes);
    sl_writer key = sl_writer_of(bytes, sizeof bytes);
    SL_TRY(read_file(platform, "keys/_sgx_mrenclave", SL_SEALING_KEY_BYTES, &key));
    memcpy(platform->sealing_key, bytes, key.size);
    if (key.size != SL_SEALING_KEY_BYTES)
        return sl_fail(SL_ATTESTATION, "the platform gives no sealing key");
    return SL_OK;
}

/* Gramine makes the target info from the CPU's own report. It begins with MRENCLAVE. */
static sl_status read_measurement(sl_platform *platform) {
    uint8_t bytes[TARGET_INFO_BYTES + 1];
    sl_writer info = sl_writer_of(bytes, sizeof bytes);
    SL_TRY(read_file(platform, "my_target_info", TARGET_INFO_BYTES, &info));
    if (info.size != TARGET_INFO_BYTES)
        return sl_fail(SL_ATTESTATION, "the platform's target info is too short");
    memcpy(platform->measurement, bytes, SL_MEASUREMENT_BYTES);
    return SL_OK;
}

/* A host that cannot quote must fail before it opens the database and fences off a running copy. */
static sl_status try_quoting(const sl_platform *platform) {
    static const uint8_t no_data[SL_REPORT_DATA_BYTES];
    sl_writer quote = {0};
    const sl_status status = sgx_quote(platform, no_data, &quote);
    sl_writer_free(&quote);
    return status;
}

sl_status sl_platform_open_sgx(const char *directory, sl_platform *platform) {
    *platform = (sl_platform){.quote = sgx_quote, .location = directory};
    char bytes[32];
    sl_writer type = sl_writer_of(bytes, sizeof bytes);
    SL_TRY(read_file(platform, "attestation_type", sizeof bytes - 1, &type));
    if (type.size != 4 || memcmp(bytes, "dcap", 4) != 0)
        return sl_fail(SL_ATTESTATION, "this is not an SGX enclave with DCAP attestation");
    /* The host answers CPUID. Without these two, the C library picks versions of sin() and exp()
     * that round differently, and an index on such a value would miss rows. */
    if (!CPU_FEATURE_ACTIVE(AVX2) || !CPU_FEATURE_ACTIVE(FMA))
        return sl_fail(SL_ATTESTATION, "the enclave needs AVX2 and FMA; let the virtual machine "
                                       "show all of the processor's features");
    SL_TRY(read_sealing_key(platform));
    SL_TRY(read_measurement(platform));
    return try_quoting(platform);
}
