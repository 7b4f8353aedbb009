#include "server/listener/watcher.h"

#include "server/listener/seats.h"

#include <poll.h>
#include <sys/socket.h>
#include <time.h>

#define CLOCK_STEP_MAX_MS 1000
#define LINGER_MAX_MS 1000 /* before a dismissed client is cut off; a commit does not count */
#define MEASURE_EVERY_MS 1000

/* What one look at all the seats knows, and finds. */
typedef struct {
    sl_watcher *watcher;
    sl_store *store;
    uint64_t sequence;
    bool others_wait;     /* for the writer's turn */
    uint64_t wanted_ms;   /* since the first of them asked */
    sl_seat *oldest;      /* of those that hold a snapshot which may be outdated */
    sl_seat *restoring;   /* stalled in an act on a database that is not open yet */
    unsigned busy_unopen; /* sessions in such acts */
} look;

/* Gramine's monotonic clock is the wall clock, and a machine can be suspended. */
void sl_watcher_read_clock(sl_watcher *watcher) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const uint64_t clock_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
    if (clock_ms > watcher->clock_ms)
        watcher->now_ms += SL_MIN(clock_ms - watcher->clock_ms, CLOCK_STEP_MAX_MS);
    watcher->clock_ms = clock_ms;
}

/* A writer who gives up and tries again has been waiting all along. */
static void look_at_turn(look *at) {
    sl_watcher *watcher = at->watcher;
    const sl_turn_stats turn = sl_store_turn_stats(at->store);
    const bool same = turn.tenure == watcher->turn.tenure;
    at->others_wait = turn.waiting > 0 || (same && turn.waits != watcher->turn.waits);
    watcher->wanted &= same;
    if (!watcher->wanted)
        watcher->wanted_at_ms = watcher->now_ms;
    watcher->wanted |= at->others_wait;
    watcher->turn = turn;
    at->wanted_ms = watcher->now_ms - watcher->wanted_at_ms;
}

static bool is_past(const sl_session *session, sl_limit limit, uint64_t age_ms) {
    return age_ms >= sl_session_limit(session, limit);
}

/* A session that is busy with a statement does not look at its socket. */
static bool has_hung_up(int fd) {
    struct pollfd peer = {.fd = fd, .events = POLLRDHUP};
    return poll(&peer, 1, 0) > 0;
}

static void watch_statement(look *at, sl_seat *seat, uint64_t stalled_ms) {
    sl_session *session = seat->session;
    const uint64_t age_ms = sl_span_age_ms(&session->statement, at->watcher->now_ms);
    if (age_ms == 0)
        return;
    if (!seat->dismissal && is_past(session, SL_LIMIT_STATEMENT_TIME, age_ms))
        session->cancelled_by = SL_LIMIT_STATEMENT_TIME;
    /* Again at each look, since SQLite forgets an interrupt that comes just before a statement. */
    const uint32_t timeout_ms = session->timeout_ms;
    if (session->cancelled || session->cancelled_by || (timeout_ms && age_ms >= timeout_ms) ||
        has_hung_up(seat->fd))
        sl_session_cancel(session);
    at->busy_unopen += !session->store;
    if (!session->store && is_past(session, SL_LIMIT_IDLE_TURN_TIME, stalled_ms))
        at->restoring = seat;
}

static void watch_session(look *at, sl_seat *seat) {
    const sl_watcher *watcher = at->watcher;
    sl_session *session = seat->session;
    const uint64_t sending_ms = sl_span_age_ms(&session->wire->sending, watcher->now_ms);
    const uint64_t receiving_ms = sl_span_age_ms(&session->wire->receiving, watcher->now_ms);
    const uint64_t holding_ms = sl_span_age_ms(&session->holding, watcher->now_ms);
    const uint64_t stalled_ms = SL_MAX(sending_ms, receiving_ms);
    watch_statement(at, seat, stalled_ms);

    const bool has_turn = watcher->turn.holder == &session->cancelled;
    if (has_turn && at->others_wait) {
        if (is_past(session, SL_LIMIT_IDLE_TURN_TIME, SL_MIN(stalled_ms, at->wanted_ms)))
            sl_seat_dismiss(seat, SL_LIMIT_IDLE_TURN_TIME);
        if (is_past(session, SL_LIMIT_TURN_TIME, at->wanted_ms))
            sl_seat_dismiss(seat, SL_LIMIT_TURN_TIME);
    }
    if (is_past(session, SL_LIMIT_IDLE_TRANSACTION_TIME, SL_MIN(stalled_ms, holding_ms)))
        sl_seat_dismiss(seat, SL_LIMIT_IDLE_TRANSACTION_TIME);

    if (holding_ms == 0)
        seat->held_sequence = at->sequence;
    else if (!has_turn &&
             seat->held_sequence < (at->oldest ? at->oldest->held_sequence : at->sequence))
        at->oldest = seat;

    if (seat->dismissal && (session->wire->sending.current || session->wire->receiving.current))
        seat->lingered_ms += watcher->now_ms - watcher->looked_at_ms;
    if (seat->dismissal && SL_MAX(seat->lingered_ms, sending_ms) >= LINGER_MAX_MS)
        (void)shutdown(seat->fd, SHUT_RDWR);
}

/* One snapshot pins no more than the database's size, and that much is always allowed. */
static void watch_space(look *at) {
    sl_watcher *watcher = at->watcher;
    if (!at->oldest || watcher->now_ms - watcher->measured_at_ms < MEASURE_EVERY_MS)
        return;
    const sl_store_space space = sl_store_measure(at->store);
    if (space.pinned_bytes > space.live_bytes + sl_limit_value(SL_LIMIT_PINNED_SPACE))
        sl_seat_dismiss(at->oldest, SL_LIMIT_PINNED_SPACE);
    else
        watcher->measured_at_ms = watcher->now_ms;
}

void sl_watcher_look(sl_watcher *watcher) {
    look at = {.watcher = watcher, .store = sl_instance_standing(watcher->instance).store};
    size_t count = 0;
    sl_seat *seats = sl_seats_lock(&count);
    if (at.store) {
        at.sequence = sl_store_position(at.store).sequence;
        look_at_turn(&at);
    }
    watcher->sessions = watcher->handshakes = 0;
    for (sl_seat *seat = seats; seat < seats + count; seat++) {
        if (!seat->taken)
            continue;
        watcher->sessions += seat->account != NULL;
        watcher->handshakes += seat->account == NULL;
        if (watcher->draining)
            sl_seat_dismiss(seat, SL_LIMIT_SHUTDOWN);
        if (seat->session)
            watch_session(&at, seat);
        else if (!seat->account &&
                 watcher->now_ms - seat->taken_at_ms >= sl_limit_value(SL_LIMIT_HANDSHAKE_TIME))
            sl_seat_dismiss(seat, SL_LIMIT_HANDSHAKE_TIME);
    }
    if (at.restoring && at.busy_unopen > 1)
        sl_seat_dismiss(at.restoring, SL_LIMIT_IDLE_TURN_TIME);
    watch_space(&at);
    sl_seats_unlock();
    watcher->looked_at_ms = watcher->now_ms;
}
