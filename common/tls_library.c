#include "common/tls_library.h"

#include <pthread.h>

bool sl_tls_hold_store(bool hold) {
#if defined(SL_WITH_TLS13) && !defined(MBEDTLS_THREADING_C)
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local bool held;
    if (hold == held)
        return held;
    (hold ? pthread_mutex_lock : pthread_mutex_unlock)(&mutex);
    held = hold;
    return !held;
#else
    (void)hold;
    return false;
#endif
}
