/* Under SGX the host can answer any wait with ETIMEDOUT, even one that has no timeout. Gramine
 * passes that on, and glibc's pthread_join then returns while the thread still runs. Here every
 * first attempt ends so, and the server must have tried again before it exits. */
#include "tests/unit/check.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

int stand_in_join(pthread_t thread, void **result) __asm__("pthread_join")
    __attribute__((visibility("default")));

static _Thread_local pthread_t refused;
static atomic_int unjoined;

int stand_in_join(pthread_t thread, void **result) {
    if (refused != thread) {
        refused = thread;
        unjoined++;
        return ETIMEDOUT;
    }
    refused = 0;
    unjoined--;
    return pthread_timedjoin_np(thread, result, NULL);
}

__attribute__((destructor)) static void check_that_all_were_joined(void) {
    CHECK(unjoined == 0);
}
