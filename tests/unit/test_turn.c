/* The writer's turn goes round the groups, and within one first come, first served. */
#include "common/bytes.h"
#include "sqlite-vfs/store/turn.h"
#include "tests/unit/check.h"

#include <semaphore.h>

int real_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline)
    REAL(pthread_cond_timedwait);
int announced_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                   const struct timespec *deadline) WRAP(pthread_cond_timedwait);

typedef struct {
    pthread_t thread;
    atomic_bool cancelled;
    sl_patience patience;
    sl_status status;
    unsigned place; /* in the order of service, from 1 */
} waiter;

static sl_turn turn = {.mutex = PTHREAD_MUTEX_INITIALIZER};
static atomic_uint served;
static unsigned served_in_time; /* no wait runs out before so many have been served */
static sem_t queued;
static _Thread_local bool announce;

/* A thread that waits is in the queue, so the test needs no sleep to put threads in order. */
int announced_wait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                   const struct timespec *deadline) {
    if (announce)
        sem_post(&queued);
    announce = false;
    if (served >= served_in_time)
        return real_wait(condition, mutex, deadline);
    const struct timespec soon = sl_deadline(1000);
    (void)real_wait(condition, mutex, &soon);
    return 0;
}

static void *wait_for_turn(void *argument) {
    waiter *self = argument;
    announce = true;
    self->patience.timeout_ms = UINT32_MAX;
    self->patience.cancelled = &self->cancelled;
    self->status = sl_turn_take(&turn, self->patience);
    if (self->status == SL_OK) {
        self->place = ++served;
        sl_turn_give(&turn);
    }
    return NULL;
}

static void test_order_of_service(size_t cancelled) {
    waiter waiters[6] = {0};
    CHECK_OK(sl_turn_take(&turn, (sl_patience){0}));
    served = 0;
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        CHECK(pthread_create(&waiters[i].thread, NULL, wait_for_turn, &waiters[i]) == 0);
        CHECK(sem_wait(&queued) == 0);
    }
    waiters[cancelled].cancelled = true;
    pthread_join(waiters[cancelled].thread, NULL);
    CHECK(waiters[cancelled].status == SL_BUSY);

    /* Whoever gives the turn up and asks again at once goes to the back. */
    sl_turn_give(&turn);
    CHECK_OK(sl_turn_take(&turn, (sl_patience){.timeout_ms = UINT32_MAX}));
    CHECK(served == SL_COUNT(waiters) - 1);
    sl_turn_give(&turn);
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        if (i == cancelled)
            continue;
        pthread_join(waiters[i].thread, NULL);
        CHECK(waiters[i].place == (i < cancelled ? i + 1 : i));
    }
}

static void test_no_group_crowds_out_another(void) {
    static const char groups[3];
    static const unsigned group_of[] = {0, 0, 0, 1, 1, 2};
    static const unsigned places[] = {3, 5, 6, 1, 4, 2};
    waiter waiters[SL_COUNT(places)] = {0};
    CHECK_OK(sl_turn_take(&turn, (sl_patience){.group = &groups[0]}));
    served = 0;
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        waiters[i].patience.group = &groups[group_of[i]];
        CHECK(pthread_create(&waiters[i].thread, NULL, wait_for_turn, &waiters[i]) == 0);
        CHECK(sem_wait(&queued) == 0);
    }
    CHECK(sl_turn_look(&turn).waiting == SL_COUNT(waiters));
    sl_turn_give(&turn);
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        pthread_join(waiters[i].thread, NULL);
        CHECK(waiters[i].place == places[i]);
    }
}

static void test_others_pass_between_two_that_yield(void) {
    static const unsigned places[] = {4, 2, 5, 1, 3};
    waiter waiters[] = {{.patience.yields = true},
                        {.patience.rank = 1},
                        {.patience.yields = true},
                        {.patience.rank = 2},
                        {.patience.rank = 1}};
    CHECK_OK(sl_turn_take(&turn, (sl_patience){.yields = true}));
    served = 0;
    served_in_time = 3;
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        CHECK(pthread_create(&waiters[i].thread, NULL, wait_for_turn, &waiters[i]) == 0);
        CHECK(sem_wait(&queued) == 0);
    }
    sl_turn_give(&turn);
    for (size_t i = 0; i < SL_COUNT(waiters); i++) {
        pthread_join(waiters[i].thread, NULL);
        CHECK(waiters[i].place == places[i]);
    }
    CHECK(!turn.taken && !turn.pauser && sl_turn_look(&turn).waiting == 0);
}

static void test_patience_runs_out(void) {
    CHECK_OK(sl_turn_take(&turn, (sl_patience){0}));
    CHECK(sl_turn_take(&turn, (sl_patience){0}) == SL_BUSY);
    CHECK(sl_turn_take(&turn, (sl_patience){.timeout_ms = 1}) == SL_BUSY);
    sl_turn_give(&turn);
    CHECK_OK(sl_turn_take(&turn, (sl_patience){0}));
    sl_turn_give(&turn);
}

int main(void) {
    CHECK(sem_init(&queued, 0, 0) == 0);
    test_patience_runs_out();
    test_order_of_service(0);
    test_order_of_service(2);
    test_order_of_service(5);
    test_no_group_crowds_out_another();
    test_others_pass_between_two_that_yield();
}
