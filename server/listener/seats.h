/* A seat is a thread that serves one connection after another. This file says who may have one, and
 * how one reaches another. */
#pragma once

#include "server/session/session.h"

typedef struct sl_account sl_account;

typedef struct {
    bool taken;
    int fd;
    sl_instance *instance;
    uint64_t taken_at_ms;
    sl_account *account;        /* its user's; NULL until the handshake is over */
    sl_session *session;        /* while that runs */
    _Atomic sl_limit dismissal; /* why it has been told to end */

    /* The watcher's. */
    uint64_t lingered_ms;   /* how long it has waited for the client since its dismissal */
    uint64_t held_sequence; /* the store's, when the session was first seen to hold a snapshot */
} sl_seat;

/* --- For the listener's thread --- */

/* Locks the seats, and gives them all. */
sl_seat *sl_seats_lock(size_t *count);
void sl_seats_unlock(void);

/* Whether one is free. If not, the oldest handshake is dismissed, once it has had its chance. */
bool sl_seats_make_room(uint64_t now_ms);

/* Takes over `fd`. */
void sl_seats_admit(int fd, sl_instance *instance, uint64_t now_ms);

/* With the lock held. Its thread finishes any commit, rolls back the rest, and says why. */
void sl_seat_dismiss(sl_seat *seat, sl_limit why);

/* --- For a seat's own thread --- */

/* Ends the handshake, and opens the thread's meter. Or returns the limit that forbids it. */
sl_limit sl_seat_claim(sl_seat *seat, const sl_user *user);

/* Makes the session known to other threads; NULL withdraws it. */
void sl_seat_publish(sl_seat *seat, sl_session *session);

void sl_seats_cancel(uint64_t cancel_key);

/* Ends the sessions of the user with that key, or with NULL those of all who are not owners. */
void sl_seats_evict(const uint8_t *key_hash);
