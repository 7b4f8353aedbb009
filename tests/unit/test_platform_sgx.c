/* The sgx platform, against a stand-in for Gramine's /dev/attestation. */
#include "tests/sgx/dev_attestation.h"
#include "tests/unit/check.h"

#include <string.h>

#define REPORT_DATA_OFFSET 368
#define USUAL_QUOTE_BYTES 4734

static uint8_t key[SL_SEALING_KEY_BYTES + 1];
static uint8_t measurement[SL_MEASUREMENT_BYTES]; /* No quote holds it. */
static uint8_t quote[SL_QUOTE_MAX_BYTES + 1];
static size_t quote_bytes; /* 0 while AESM is down */

static sl_status make_quote(const uint8_t *report_data, sl_writer *out) {
    memcpy(quote + REPORT_DATA_OFFSET, report_data, SL_REPORT_DATA_BYTES);
    sl_put_bytes(out, quote, quote_bytes);
    return quote_bytes ? SL_OK : SL_IO;
}

static void reset(void) {
    quote_bytes = USUAL_QUOTE_BYTES;
    dev_attestation = (dev_attestation_setup){
        .type = "dcap",
        .quote = make_quote,
        .key = key,
        .key_bytes = SL_SEALING_KEY_BYTES,
        .measurement = measurement,
        .target_info_bytes = DEV_TARGET_INFO_BYTES,
    };
}

/* Also undoes the fault, for the next case. */
static bool is_refused(const char *cause) {
    sl_platform platform;
    const sl_status status = sl_platform_open_sgx(SL_SGX_DIRECTORY, &platform);
    reset();
    return status == SL_ATTESTATION && strstr(sl_message(), cause);
}

static void test_only_dcap_is_accepted(void) {
    dev_attestation.type = NULL;
    CHECK(is_refused("attestation_type"));
    const char *others[] = {"none", "epid", "", "dca", "dcap2"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        dev_attestation.type = others[i];
        CHECK(is_refused("not an SGX enclave with DCAP"));
    }
}

static void test_wrong_sizes_are_refused(void) {
    dev_attestation.key_bytes = 0; /* a key that is not set */
    CHECK(is_refused("no sealing key"));
    dev_attestation.key_bytes = SL_SEALING_KEY_BYTES - 1;
    CHECK(is_refused("no sealing key"));
    dev_attestation.key_bytes = SL_SEALING_KEY_BYTES + 1;
    CHECK(is_refused("longer than"));
    dev_attestation.target_info_bytes = DEV_TARGET_INFO_BYTES - 1;
    CHECK(is_refused("too short"));
    dev_attestation.target_info_bytes = DEV_TARGET_INFO_BYTES + 1;
    CHECK(is_refused("longer than"));
    quote_bytes = SL_QUOTE_MAX_BYTES + 1;
    CHECK(is_refused("longer than"));
}

static void test_failures_are_named(void) {
    quote_bytes = 0;
    CHECK(is_refused("quote: Permission denied"));
    dev_attestation.refuses_report_data = true; /* or the quote would cover stale data */
    CHECK(is_refused("user_report_data"));
}

static void test_each_quote_covers_its_own_data(size_t read_bytes, size_t size) {
    sl_platform platform;
    dev_attestation.read_bytes = read_bytes;
    quote_bytes = size;
    CHECK_OK(sl_platform_open_sgx(SL_SGX_DIRECTORY, &platform));
    CHECK(memcmp(platform.sealing_key, key, SL_SEALING_KEY_BYTES) == 0);
    CHECK(memcmp(platform.measurement, measurement, SL_MEASUREMENT_BYTES) == 0);
    for (int i = 0; i < 2; i++) {
        uint8_t data[SL_REPORT_DATA_BYTES];
        sl_writer found = {0};
        sl_random(data, sizeof data);
        CHECK_OK(platform.quote(&platform, data, &found));
        CHECK(found.size == size && memcmp(found.data, quote, size) == 0);
        CHECK(memcmp(found.data + REPORT_DATA_OFFSET, data, sizeof data) == 0);
        sl_writer_free(&found);
    }
}

int main(void) {
    CHECK_OK(sl_crypto_init());
    sl_random(quote, sizeof quote);
    sl_random(key, sizeof key);
    sl_random(measurement, sizeof measurement);
    reset();
    test_only_dcap_is_accepted();
    test_wrong_sizes_are_refused();
    test_failures_are_named();
    test_each_quote_covers_its_own_data(0, USUAL_QUOTE_BYTES);
    test_each_quote_covers_its_own_data(3, USUAL_QUOTE_BYTES);
    test_each_quote_covers_its_own_data(0, SL_QUOTE_MAX_BYTES);
    return 0;
}
