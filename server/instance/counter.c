/* Reaching the counter that the charter pins. */
#include "common/host_file.h"
#include "counters/file_counter.h"
#include "counters/remote/remote_counter.h"
#include "server/instance/internal.h"

#include <string.h>

#define FILE_SCHEME "file:"

bool sl_instance_has_file_counter(const sl_instance *instance) {
    return strcmp(instance->setup.charter->counter_kind, "file") == 0;
}

sl_status sl_instance_open_file_counter(const sl_instance *instance, sl_counter **out) {
    const char *location = instance->setup.counter_location;
    if (strncmp(location, FILE_SCHEME, strlen(FILE_SCHEME)) != 0)
        return sl_fail(SL_COUNTER, "the charter pins a file counter, but %s is not one", location);
    sl_file *file = NULL;
    if (sl_host_file_open_watched(location + strlen(FILE_SCHEME), &file) != SL_OK)
        return sl_fail(SL_COUNTER, "%s", sl_message());
    return sl_file_counter_open(file, out);
}

sl_status sl_instance_open_service(const sl_instance *instance, const sl_secrets *secrets,
                                   sl_counter **out) {
    const sl_charter *charter = instance->setup.charter;
    const sl_register_settings settings = {
        .pin = sl_reader_of(charter->counter_pin, charter->counter_pin_size),
        .credentials = sl_reader_of(secrets->credentials, secrets->credentials_size),
        .location = instance->setup.counter_location,
    };
    return sl_remote_counter_open(charter->counter_kind, &settings, secrets->identity_seed, out);
}

sl_status sl_instance_reach_counter(sl_instance *instance, const sl_secrets *secrets) {
    if (sl_instance_has_file_counter(instance))
        return SL_OK;
    sl_counter_close(instance->storage.counter);
    instance->storage.counter = NULL;
    return sl_instance_open_service(instance, secrets, &instance->storage.counter);
}

sl_status sl_instance_stage_credentials(sl_instance *instance, sl_reader credentials) {
    if (credentials.left > SL_COUNTER_CREDENTIALS_MAX_BYTES)
        return sl_fail(SL_INVALID, "the counter's credentials are too long");
    if (credentials.left > 0 && sl_instance_has_file_counter(instance))
        return sl_fail(SL_INVALID, "a file counter takes no credentials");
    pthread_mutex_lock(&instance->mutex);
    instance->next.credentials_size = credentials.left;
    sl_get_bytes(&credentials, instance->next.credentials, credentials.left);
    pthread_mutex_unlock(&instance->mutex);
    return SL_OK;
}

void sl_instance_take_credentials(const sl_instance *instance, sl_secrets *secrets) {
    if (instance->next.credentials_size == 0)
        return;
    secrets->credentials_size = instance->next.credentials_size;
    memcpy(secrets->credentials, instance->next.credentials, secrets->credentials_size);
}
