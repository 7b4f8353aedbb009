/* Stands between libmbedtls and the functions that use libmbedcrypto's store of keys, and ends the
 * program if one is called without the lock, or while another is running. */
#include "common/tls_library.h"

#ifdef SL_WITH_TLS13
#include "tests/unit/check.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int inside;
static _Thread_local int depth;

static void enter(void) {
    CHECK(sl_tls_hold_store(true));
    CHECK(atomic_fetch_add(&inside, 1) == depth++);
    usleep(50);
}

static psa_status_t leave(psa_status_t status) {
    depth--;
    atomic_fetch_sub(&inside, 1);
    return status;
}

#define WATCH(name, parameters, arguments)                                \
    __attribute__((visibility("default"))) psa_status_t name parameters { \
        enter();                                                          \
        __typeof__(name) *real = dlsym(RTLD_NEXT, #name);                 \
        return leave(real arguments);                                     \
    }

WATCH(psa_generate_key, (const psa_key_attributes_t *kind, mbedtls_svc_key_id_t *key), (kind, key))
WATCH(psa_import_key,
      (const psa_key_attributes_t *kind, const uint8_t *in, size_t size, mbedtls_svc_key_id_t *key),
      (kind, in, size, key))
WATCH(psa_export_public_key, (mbedtls_svc_key_id_t key, uint8_t *out, size_t room, size_t *size),
      (key, out, room, size))
WATCH(psa_destroy_key, (mbedtls_svc_key_id_t key), (key))
#endif
