#include "sqlite-vfs/store/turn.h"

#include "common/bytes.h"

#include <assert.h>

#define CANCEL_CHECK_MS 100
#define PAUSE_MAX_US 100000
#define SECOND_US 1000000

struct sl_waiter {
    sl_waiter *next;
    pthread_cond_t wake;
    sl_patience patience;
    uint64_t round;
    bool granted;
};

/* Each group has one place in each round. */
static void enter(sl_turn *turn, sl_waiter *self) {
    self->round = turn->round + (turn->group == self->patience.group);
    for (const sl_waiter *other = turn->queue; other; other = other->next)
        if (other->patience.group == self->patience.group)
            self->round = other->round + 1;
    sl_waiter **link = &turn->queue;
    while (*link && (*link)->round <= self->round)
        link = &(*link)->next;
    self->next = *link;
    *link = self;
}

static uint64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND_US + (uint64_t)now.tv_nsec / 1000;
}

static void hand_to(sl_turn *turn, sl_patience patience) {
    turn->since_us = patience.yields ? now_us() : 0;
    turn->taken = true;
    turn->group = patience.group;
    turn->is_waited_out = patience.is_waited_out;
    turn->stats.holder = patience.cancelled;
}

static sl_waiter **link_to(sl_turn *turn, const sl_waiter *waiter) {
    sl_waiter **link = &turn->queue;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

struct timespec sl_deadline(uint64_t microseconds) {
    const uint64_t at_us = now_us() + microseconds;
    return (struct timespec){(time_t)(at_us / SECOND_US), (long)(at_us % SECOND_US * 1000)};
}

/* Handed over directly, so that no newcomer slips in before the waiter wakes. */
static void hand_on(sl_turn *turn) {
    sl_waiter *next = turn->pauser ? NULL : turn->queue;
    for (sl_waiter *other = turn->queue; turn->pauser && other; other = other->next)
        if (!other->patience.yields && (!next || other->patience.rank > next->patience.rank))
            next = other;
    turn->taken = next != NULL;
    turn->is_waited_out = next && next->patience.is_waited_out;
    turn->stats.holder = next ? next->patience.cancelled : NULL;
    if (!next)
        return;
    next->granted = true;
    turn->round = turn->queue->round;
    turn->stats.waiting -= turn->stats.holder != NULL;
    pthread_cond_signal(&next->wake);
}

static void wait_for(sl_turn *turn, sl_waiter *self, uint32_t milliseconds) {
    struct timespec deadline = sl_deadline(UINT64_C(1000) * milliseconds);
    while (!self->granted && turn->pauser != self &&
           pthread_cond_timedwait(&self->wake, &turn->mutex, &deadline) == 0) {
    }
    if (turn->pauser != self)
        return;
    deadline = sl_deadline(turn->pause_us);
    while (pthread_cond_timedwait(&self->wake, &turn->mutex, &deadline) == 0) {
    }
    turn->pauser = NULL;
    if (!turn->taken)
        hand_on(turn);
}

static bool queue_up(sl_turn *turn, sl_patience patience) {
    sl_waiter self = {.wake = PTHREAD_COND_INITIALIZER, .patience = patience};
    const bool client = patience.cancelled != NULL;
    enter(turn, &self);
    turn->stats.waits += client;
    turn->stats.waiting += client;
    uint32_t left_ms = patience.timeout_ms;
    while (!self.granted && !(client && *patience.cancelled)) {
        if (left_ms == 0 && !(client && turn->is_waited_out))
            break;
        const uint32_t slice_ms = SL_MIN(left_ms, CANCEL_CHECK_MS);
        wait_for(turn, &self, slice_ms ? slice_ms : CANCEL_CHECK_MS);
        left_ms -= slice_ms;
    }
    *link_to(turn, &self) = self.next;
    turn->stats.waiting -= client && !self.granted;
    turn->stats.timeouts += client && !self.granted;
    pthread_cond_destroy(&self.wake);
    return self.granted;
}

sl_status sl_turn_take(sl_turn *turn, sl_patience patience) {
    pthread_mutex_lock(&turn->mutex);
    const bool granted =
        (!turn->taken && !(turn->pauser && patience.yields)) || queue_up(turn, patience);
    if (granted)
        hand_to(turn, patience);
    pthread_mutex_unlock(&turn->mutex);
    return granted ? SL_OK : sl_fail(SL_BUSY, "another connection is writing");
}

void sl_turn_give(sl_turn *turn) {
    pthread_mutex_lock(&turn->mutex);
    assert(turn->taken);
    turn->stats.tenure++;
    for (sl_waiter *next = turn->queue; turn->since_us && next && !turn->pauser; next = next->next)
        turn->pauser = next->patience.yields ? next : NULL;
    if (turn->since_us && turn->pauser) {
        turn->pause_us = SL_MIN((now_us() - turn->since_us) / 4, PAUSE_MAX_US);
        pthread_cond_signal(&turn->pauser->wake);
    }
    hand_on(turn);
    pthread_mutex_unlock(&turn->mutex);
}

sl_turn_stats sl_turn_look(sl_turn *turn) {
    pthread_mutex_lock(&turn->mutex);
    const sl_turn_stats stats = turn->stats;
    pthread_mutex_unlock(&turn->mutex);
    return stats;
}
