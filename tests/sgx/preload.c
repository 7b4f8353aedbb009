/* For LD_PRELOAD: gives the unchanged server a /dev/attestation, with a simulated platform's quotes
 * and key behind it. A real enclave's environment is measured, so no host can do this. */
#include "tests/sgx/dev_attestation.h"
#include "tests/unit/check.h"

static sl_platform behind;

static sl_status quote(const uint8_t *report_data, sl_writer *out) {
    return behind.quote(&behind, report_data, out);
}

__attribute__((constructor)) static void connect_to_platform(void) {
    const char *address = getenv("STAND_IN_PLATFORM");
    const char *token = getenv("STAND_IN_PLATFORM_TOKEN");
    CHECK(address && token && sl_platform_open_simulated(address, token, &behind) == SL_OK);
    dev_attestation = (dev_attestation_setup){
        .type = "dcap",
        .quote = quote,
        .key = behind.sealing_key,
        .key_bytes = sizeof behind.sealing_key,
        .measurement = behind.measurement,
        .target_info_bytes = DEV_TARGET_INFO_BYTES,
    };
}
