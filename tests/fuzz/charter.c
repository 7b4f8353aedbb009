/* The compiled charter. */
#include "attestation/charter.h"
#include "tests/fuzz/fuzz.h"

static void check_strings(sl_reader strings) {
    while (strings.left > 0) {
        (void)sl_get_string(&strings);
        CHECK(!strings.failed);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sl_charter charter;
    if (sl_charter_parse(data, size, &charter) != SL_OK)
        return 0;
    CHECK(charter.threshold >= 1 && charter.threshold <= charter.owner_count);
    CHECK(strlen(charter.counter_kind) < sizeof charter.counter_kind);
    for (unsigned i = 0; i < charter.owner_count; i++) {
        CHECK(strlen(charter.owners[i].name) < sizeof charter.owners[i].name);
        CHECK(sl_charter_find(&charter, charter.owners[i].key_hash));
    }
    CHECK(!charter.multi_party ||
          (charter.threshold >= 2 && strcmp(charter.counter_kind, "file") != 0));
    check_strings(charter.schema);
    check_strings(charter.procedures);
    return 0;
}
