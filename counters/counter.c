#include "counters/counter.h"

#include <sodium.h>
#include <string.h>

#define SWAP_ATTEMPTS 3
#define TAKEOVER_ATTEMPTS 64 /* the database that is replaced may still be committing */

_Static_assert(sizeof(sl_counter_value) == SL_COUNTER_VALUE_BYTES, "compared as bytes");

sl_status sl_counter_read(sl_counter *counter, sl_counter_value *value, bool *present) {
    const sl_status status = counter->ops->read(counter, value, present);
    if (status == SL_IO || status == SL_FULL)
        return sl_fail(SL_COUNTER, "the counter cannot be read (%s)", sl_message());
    return status;
}

static sl_status fail_missing(void) {
    return sl_fail(SL_COUNTER, "the database's counter is missing");
}

sl_status sl_counter_read_existing(sl_counter *counter, sl_counter_value *value) {
    bool present = false;
    SL_TRY(sl_counter_read(counter, value, &present));
    return present ? SL_OK : fail_missing();
}

sl_status sl_counter_advance(sl_counter *counter, const sl_counter_value *old,
                             const sl_counter_value *next, bool *in_doubt) {
    for (int attempt = 0; attempt < SWAP_ATTEMPTS; attempt++) {
        const sl_status swapped = counter->ops->swap(counter, old, next);
        if (swapped == SL_OK)
            return SL_OK;
        *in_doubt |= swapped != SL_CONFLICT;

        sl_counter_value now;
        bool present = false;
        if (counter->ops->read(counter, &now, &present) != SL_OK)
            continue;
        if (present && sl_counter_value_equal(&now, next))
            return SL_OK;
        if (old && !present)
            return fail_missing();
        /* Finding `old` is no reason to give up: the attempt may still be on its way. */
        const bool unchanged = old ? sl_counter_value_equal(&now, old) : !present;
        if (!unchanged)
            return sl_fail(SL_SUPERSEDED, "another copy of the database moved the counter");
    }
    return sl_fail(SL_COUNTER, "%s", sl_cause());
}

sl_status sl_counter_check_replaceable(const sl_counter_value *held, const uint8_t *replaced_id) {
    if (held->epoch == 0 ||
        (replaced_id && memcmp(held->database_id, replaced_id, SL_ID_BYTES) == 0))
        return SL_OK;
    char id[2 * SL_ID_BYTES + 1];
    sodium_bin2hex(id, sizeof id, held->database_id, SL_ID_BYTES);
    return sl_fail(SL_COUNTER, "the counter is that of database %s, which is not being replaced",
                   id);
}

sl_status sl_counter_take_over(sl_counter *counter, const uint8_t *replaced_id,
                               const sl_counter_value *first) {
    sl_status status = SL_SUPERSEDED;
    for (int attempt = 0; attempt < TAKEOVER_ATTEMPTS && status == SL_SUPERSEDED; attempt++) {
        sl_counter_value held;
        bool present = false;
        bool in_doubt = false;
        SL_TRY(sl_counter_read(counter, &held, &present));
        if (present)
            SL_TRY(sl_counter_check_replaceable(&held, replaced_id));
        status = sl_counter_advance(counter, present ? &held : NULL, first, &in_doubt);
        if (status == SL_COUNTER && !in_doubt) /* it lost each race, and changed nothing */
            status = SL_SUPERSEDED;
    }
    return status;
}

void sl_counter_close(sl_counter *counter) {
    if (counter)
        counter->ops->close(counter);
}

bool sl_counter_value_equal(const sl_counter_value *a, const sl_counter_value *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

void sl_put_counter_value(sl_writer *writer, const sl_counter_value *value) {
    sl_put_bytes(writer, value->database_id, SL_ID_BYTES);
    sl_put_u64(writer, value->epoch);
    sl_put_bytes(writer, value->instance_id, SL_ID_BYTES);
    sl_put_u64(writer, value->sequence);
    sl_put_bytes(writer, value->digest, SL_DIGEST_BYTES);
}

void sl_get_counter_value(sl_reader *reader, sl_counter_value *value) {
    sl_get_bytes(reader, value->database_id, SL_ID_BYTES);
    value->epoch = sl_get_u64(reader);
    sl_get_bytes(reader, value->instance_id, SL_ID_BYTES);
    value->sequence = sl_get_u64(reader);
    sl_get_bytes(reader, value->digest, SL_DIGEST_BYTES);
}
