/* Keeps a session from starving: after some conflicts in a row, its next transaction is eager. That
 * takes the turn before it reads, and so cannot conflict. */
#include "server/session/internal.h"

#define CONFLICTS_MAX 3
#define EAGER_RUN_MAX 100

static atomic_uint eager_sessions;

void sl_fairness_begin(sl_session *session, bool concurrent) {
    sl_fairness *fairness = &session->fairness;
    fairness->concurrent = concurrent;
    fairness->eager = fairness->conflicts >= CONFLICTS_MAX;
    eager_sessions += fairness->eager;
    sl_patience *patience = &session->own.hint.patience;
    patience->yields = fairness->eager && concurrent;
    patience->rank = fairness->conflicts;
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
    const bool crowded = fairness->eager && --eager_sessions > 0;
    if (crowded && committed_writes && !fairness->concurrent && fairness->conflicts < EAGER_RUN_MAX)
        fairness->conflicts++;
    else if (fairness->eager || committed_writes)
        fairness->conflicts = 0;
    fairness->eager = fairness->has_conflicted = false;
    session->own.hint.patience.yields = false;
    session->own.hint.patience.rank = 0;
}
