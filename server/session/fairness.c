/* How a session shares the writer's turn with others.
 *
 * None starves: after some conflicts in a row, its next transaction is eager. That takes the turn
 * before it reads, and so cannot conflict. */
#include "server/session/internal.h"

#include <sched.h>

#define CONFLICTS_MAX 3
#define EAGER_RUN_MAX 100
#define LOOKS_MAX 200
#define MISSES_MAX 8

static atomic_uint eager_sessions;

void sl_fairness_begin(sl_session *session, bool concurrent) {
    sl_fairness *fairness = &session->fairness;
    fairness->concurrent = concurrent;
    sl_vfs_hint *hint = &session->own.hint;
    /* Behind sessions that take turns, another attempt in the default mode would fail as well. */
    if (fairness->conflicts > 0 && !concurrent && eager_sessions > 0)
        fairness->conflicts = SL_MAX(fairness->conflicts, CONFLICTS_MAX);
    hint->eager = fairness->conflicts >= CONFLICTS_MAX;
    eager_sessions += hint->eager;
    hint->patience.yields = hint->eager && concurrent;
    hint->patience.rank = fairness->conflicts;
}

void sl_fairness_conflict(sl_session *session) {
    sl_fairness *fairness = &session->fairness;
    fairness->conflicts += !fairness->has_conflicted;
    fairness->has_conflicted = session->transaction.state != SL_TX_NONE;
}

/* In the default mode, sessions that starve together do better by all taking turns, since most of
 * their attempts would be wasted. Now and then each tries whether that is still so. */
void sl_fairness_end(sl_session *session, bool committed_writes) {
    sl_fairness *fairness = &session->fairness;
    sl_vfs_hint *hint = &session->own.hint;
    const bool crowded = hint->eager && --eager_sessions > 0;
    if (crowded && committed_writes && !fairness->concurrent && fairness->conflicts < EAGER_RUN_MAX)
        fairness->conflicts++;
    else if (hint->eager || committed_writes)
        fairness->conflicts = 0;
    hint->eager = fairness->has_conflicted = false;
    hint->patience.yields = false;
    hint->patience.rank = 0;
}

/* A thread that sleeps takes about as long to wake as a client nearby takes to answer, and all
 * writers would wait for that too. A client that is further away is seldom looked out for. */
void sl_fairness_stay_awake(sl_session *session) {
    sl_fairness *fairness = &session->fairness;
    if (session->request != SL_REQUEST_NONE || session->transaction.state != SL_TX_OPEN ||
        session->record.on || (fairness->rests > 0 && fairness->rests--))
        return;
    /* Another counter may run on the same cores, and would get them whenever this thread yields. */
    if (!sl_instance_has_file_counter(session->instance))
        return;
    const sl_turn_stats turn = sl_store_turn_stats(session->store);
    if (turn.holder != &session->cancelled || turn.waiting == 0)
        return;
    int looks = LOOKS_MAX;
    while (!session->wire->await_input(session->wire->stream, 0) && --looks > 0)
        (void)sched_yield();
    fairness->misses = looks > 0 ? 0 : SL_MIN(fairness->misses + 1, MISSES_MAX);
    fairness->rests = (1U << fairness->misses) - 1;
}
