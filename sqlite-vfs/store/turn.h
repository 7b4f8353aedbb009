/* The one writer's turn. Groups of writers take it in rotation, so that none can crowd out the
 * others, and within a group it goes first come, first served.
 *
 * A writer that yields keeps the turn for long, while others prepare short commits beside it. Those
 * would go stale behind a row of such writers. So between two there is a pause, of a quarter of the
 * first one's time, in which only the others get the turn, by rank. */
#pragma once

#include "common/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* How long to wait. All zeros is not at all. */
typedef struct {
    uint32_t timeout_ms;
    const atomic_bool *cancelled; /* NULL for work that no client waits for */
    const void *group;
    bool yields;
    bool is_waited_out; /* by clients, whatever their timeout: it is no rival, and is brief */
    unsigned rank;
} sl_patience;

typedef struct sl_waiter sl_waiter;

typedef struct {
    const atomic_bool *holder; /* its `cancelled`, only to be compared */
    uint64_t tenure;           /* changes whenever the turn is given up */
    unsigned waiting;
    uint64_t waits;    /* how often a client found the turn taken */
    uint64_t timeouts; /* and did not get it */
} sl_turn_stats;

typedef struct {
    pthread_mutex_t mutex;
    bool taken;
    const void *group;  /* the holder's */
    uint64_t round;     /* likewise */
    bool is_waited_out; /* likewise */
    sl_waiter *queue;   /* by round */
    uint64_t since_us;  /* when the holder got it, if that yields; or else 0 */
    sl_waiter *pauser;  /* the next that yields, during a pause */
    uint64_t pause_us;
    sl_turn_stats stats;
} sl_turn;

/* SL_BUSY if patience runs out. */
SL_RESULT sl_turn_take(sl_turn *turn, sl_patience patience);
void sl_turn_give(sl_turn *turn);
sl_turn_stats sl_turn_look(sl_turn *turn);

/* That long from now, for pthread_cond_timedwait. */
struct timespec sl_deadline(uint64_t microseconds);
