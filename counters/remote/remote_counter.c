#include "counters/remote/remote_counter.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define VERSION 1
#define SIGNED_BYTES (2 + 2 + SL_COUNTER_VALUE_BYTES)

_Static_assert(SIGNED_BYTES + crypto_auth_hmacsha256_BYTES == SL_REGISTER_BYTES, "it fits exactly");

typedef struct {
    sl_counter base;
    sl_register *service;
    uint8_t key[SL_KEY_BYTES];
    pthread_mutex_t mutex;

    /* What an abandoned creation left behind, or the value of a database that a restore replaces.
     * It is under another secret, and counts as nothing. */
    bool replaces;
    uint8_t replaced_id[SL_ID_BYTES];
    bool has_leftover;
    uint8_t leftover[SL_REGISTER_BYTES];
    bool may_have_created; /* then a leftover is newer than our first value, and must stay */
} remote_counter;

static void encode(const remote_counter *counter, const sl_counter_value *value, uint8_t *out) {
    sl_writer writer = sl_writer_of(out, SIGNED_BYTES);
    sl_put_u16(&writer, VERSION);
    sl_put_u16(&writer, SL_CIPHER_SUITE);
    sl_put_counter_value(&writer, value);
    crypto_auth_hmacsha256(out + SIGNED_BYTES, out, SIGNED_BYTES, counter->key);
}

static sl_status read_locked(remote_counter *counter, sl_counter_value *value, bool *present) {
    uint8_t bytes[SL_REGISTER_BYTES];
    SL_TRY(counter->service->ops->read(counter->service, bytes, present));
    counter->has_leftover = false;
    if (!*present)
        return SL_OK;

    sl_reader reader = sl_reader_of(bytes, SIGNED_BYTES);
    const unsigned version = sl_get_u16(&reader);
    const unsigned suite = sl_get_u16(&reader);
    const bool known = version == VERSION && suite == SL_CIPHER_SUITE;
    sl_get_counter_value(&reader, value);
    if (crypto_auth_hmacsha256_verify(bytes + SIGNED_BYTES, bytes, SIGNED_BYTES, counter->key) == 0)
        return known ? SL_OK
                     : sl_fail(SL_UNSUPPORTED, "the counter has format %u and cipher suite %u",
                               version, suite);
    const bool replaced =
        counter->replaces && memcmp(value->database_id, counter->replaced_id, SL_ID_BYTES) == 0;
    if (!known || (value->epoch != 0 && !replaced))
        return sl_fail(SL_COUNTER, "the counter's value was forged, or is another database's");
    *present = false;
    counter->has_leftover = true;
    memcpy(counter->leftover, bytes, sizeof bytes);
    return SL_OK;
}

static sl_status remote_read(sl_counter *base, sl_counter_value *value, bool *present) {
    remote_counter *counter = (remote_counter *)base;
    pthread_mutex_lock(&counter->mutex);
    const sl_status status = read_locked(counter, value, present);
    pthread_mutex_unlock(&counter->mutex);
    return status;
}

static sl_status remote_swap(sl_counter *base, const sl_counter_value *old,
                             const sl_counter_value *next) {
    remote_counter *counter = (remote_counter *)base;
    uint8_t old_bytes[SL_REGISTER_BYTES];
    uint8_t next_bytes[SL_REGISTER_BYTES];
    if (old)
        encode(counter, old, old_bytes);
    encode(counter, next, next_bytes);
    pthread_mutex_lock(&counter->mutex);
    const bool over_leftover = counter->has_leftover && !counter->may_have_created;
    const uint8_t *nothing = over_leftover ? counter->leftover : NULL;
    const sl_status status =
        counter->service->ops->swap(counter->service, old ? old_bytes : nothing, next_bytes);
    counter->may_have_created |= !old && status != SL_CONFLICT;
    pthread_mutex_unlock(&counter->mutex);
    return status;
}

static void remote_close(sl_counter *base) {
    remote_counter *counter = (remote_counter *)base;
    if (counter->service)
        counter->service->ops->close(counter->service);
    pthread_mutex_destroy(&counter->mutex);
    sl_free(counter);
}

static sl_status set_up(remote_counter *counter, const char *kind,
                        const sl_register_settings *settings, const uint8_t *secret) {
    static const uint8_t no_salt[SL_SALT_BYTES];
    SL_TRY(sl_derive_key(counter->key, secret, SL_KEY_BYTES, no_salt, "sealite counter value"));
    if (strcmp(kind, "etcd") == 0)
        return sl_etcd_open(settings, &counter->service);
    if (strcmp(kind, "tpm") == 0)
        return sl_tpm_open(settings, &counter->service);
    return sl_fail(SL_UNSUPPORTED, "the charter asks for a counter of the kind '%s'", kind);
}

sl_status sl_remote_counter_open(const char *kind, const sl_register_settings *settings,
                                 const uint8_t secret[SL_KEY_BYTES], sl_counter **out) {
    static const sl_counter_ops ops = {remote_read, remote_swap, remote_close};
    remote_counter *counter = calloc(1, sizeof *counter);
    if (!counter)
        return sl_fail_nomem();
    counter->base.ops = &ops;
    pthread_mutex_init(&counter->mutex, NULL);
    const sl_status status = set_up(counter, kind, settings, secret);
    if (status == SL_OK)
        *out = &counter->base;
    else
        remote_close(&counter->base);
    return status;
}

void sl_remote_counter_replace(sl_counter *base, const uint8_t database_id[SL_ID_BYTES]) {
    remote_counter *counter = (remote_counter *)base;
    counter->replaces = true;
    memcpy(counter->replaced_id, database_id, SL_ID_BYTES);
}

sl_status sl_remote_counter_is_used(sl_counter *base, bool *used) {
    SL_TRY(sl_counter_read(base, &(sl_counter_value){0}, used));
    *used |= ((remote_counter *)base)->has_leftover;
    return SL_OK;
}

sl_status sl_remote_counter_adopt(sl_counter *base, sl_counter *other) {
    sl_counter_value value;
    SL_TRY(sl_counter_read_existing(other, &value));
    /* This changes nothing. A conflict means a commit in between, and the right to write too. */
    const sl_status swapped = remote_swap(other, &value, &value);
    if (swapped != SL_OK && swapped != SL_CONFLICT)
        return sl_fail(SL_COUNTER, "the new credentials cannot write the counter (%s)", sl_cause());
    remote_counter *counter = (remote_counter *)base;
    pthread_mutex_lock(&counter->mutex);
    sl_register *previous = counter->service;
    counter->service = ((remote_counter *)other)->service;
    ((remote_counter *)other)->service = previous;
    pthread_mutex_unlock(&counter->mutex);
    return SL_OK;
}
