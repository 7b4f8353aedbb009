#include "server/listener/seats.h"

#include "server/limits/mark.h"
#include "server/listener/connection.h"

#include <semaphore.h>
#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HANDSHAKE_CHANCE_MS 1000
#define SPARE_SEATS_EACH 2 /* `sealite user` opens that many */

struct sl_account {
    uint8_t key_hash[SL_KEY_HASH_BYTES];
    unsigned sessions; /* 0 if it is unused */
    sl_usage usage;
};

typedef struct {
    bool started;
    sem_t called; /* posted for each connection that it is to serve */
} seat_thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sl_seat seats[SL_SEATS_MAX];
static seat_thread threads[SL_SEATS_MAX];
static sl_account accounts[SL_SEATS_MAX];
static unsigned sessions;

static size_t seat_count(void) {
    return sl_limit_value(SL_LIMIT_CONNECTIONS) + SL_SPARE_SEATS +
           sl_limit_value(SL_LIMIT_HANDSHAKES);
}

sl_seat *sl_seats_lock(size_t *count) {
    pthread_mutex_lock(&mutex);
    *count = seat_count();
    return seats;
}

void sl_seats_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

static sl_seat *lock_unused(void) {
    size_t count = 0;
    (void)sl_seats_lock(&count);
    for (size_t i = 0; i < count; i++)
        if (!seats[i].taken)
            return &seats[i];
    return NULL;
}

bool sl_seats_make_room(uint64_t now_ms) {
    const bool room = lock_unused() != NULL;
    sl_seat *oldest = NULL;
    for (size_t i = 0; !room && i < seat_count(); i++)
        if (!seats[i].account && (!oldest || seats[i].taken_at_ms < oldest->taken_at_ms))
            oldest = &seats[i];
    if (oldest && now_ms - oldest->taken_at_ms >= HANDSHAKE_CHANCE_MS)
        sl_seat_dismiss(oldest, SL_LIMIT_HANDSHAKES);
    sl_seats_unlock();
    return room;
}

/* A seat keeps its thread for good. Gramine clears the whole stack of a thread that starts or ends,
 * under a lock that other threads need, so a crowd that came or went would hold up everybody. */
static void *serve(void *context) {
    sl_seat *seat = context;
    for (;;) {
        if (sem_wait(&threads[seat - seats].called) != 0)
            continue; /* the host can end any wait with an error */
        sl_connection_serve(seat);
        sl_meter_stop();
        sl_mark_clear();
        sl_restore_message("");
        sl_forget_key();
        pthread_mutex_lock(&mutex);
        if (seat->account) {
            seat->account->sessions--;
            sessions--;
        }
        close(seat->fd);
        seat->taken = false;
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static bool call_thread(sl_seat *seat) {
    seat_thread *thread = &threads[seat - seats];
    if (!thread->started) {
        pthread_t id;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, SL_STACK_BYTES);
        thread->started = sem_init(&thread->called, 0, 0) == 0 &&
                          pthread_create(&id, &attributes, serve, seat) == 0;
        pthread_attr_destroy(&attributes);
    }
    return thread->started && sem_post(&thread->called) == 0;
}

void sl_seats_admit(int fd, sl_instance *instance, uint64_t now_ms) {
    sl_seat *seat = lock_unused();
    if (seat) {
        *seat = (sl_seat){.fd = fd, .instance = instance, .taken_at_ms = now_ms};
        seat->taken = call_thread(seat);
    }
    const bool admitted = seat && seat->taken;
    sl_seats_unlock();
    if (!admitted) {
        sl_connection_turn_away(fd);
        close(fd);
    }
}

void sl_seat_dismiss(sl_seat *seat, sl_limit why) {
    if (seat->dismissal)
        return;
    seat->dismissal = why;
    if (seat->session)
        sl_session_dismiss(seat->session, why);
    (void)shutdown(seat->fd, SHUT_RD);
}

static sl_account *account_of(const sl_user *user) {
    sl_account *unused = NULL;
    for (size_t i = 0; i < SL_COUNT(accounts); i++) {
        if (accounts[i].sessions == 0)
            unused = &accounts[i];
        else if (memcmp(accounts[i].key_hash, user->key_hash, SL_KEY_HASH_BYTES) == 0)
            return &accounts[i];
    }
    return unused;
}

static sl_limit obstacle(const sl_account *account, const sl_user *user) {
    const bool owner = user->role == SL_ROLE_OWNER;
    const bool spare = (owner || user->owner) && account->sessions < SPARE_SEATS_EACH;
    if (account->sessions >= sl_limit_for(SL_LIMIT_USER_CONNECTIONS, owner))
        return SL_LIMIT_USER_CONNECTIONS;
    if (sessions >= sl_limit_value(SL_LIMIT_CONNECTIONS) + (spare ? SL_SPARE_SEATS : 0))
        return SL_LIMIT_CONNECTIONS;
    return SL_LIMIT_NONE;
}

sl_limit sl_seat_claim(sl_seat *seat, const sl_user *user) {
    pthread_mutex_lock(&mutex);
    sl_account *account = account_of(user);
    const sl_limit limit = account ? obstacle(account, user) : SL_LIMIT_CONNECTIONS;
    if (limit == SL_LIMIT_NONE) {
        memcpy(account->key_hash, user->key_hash, SL_KEY_HASH_BYTES);
        account->sessions++;
        sessions++;
        seat->account = account;
        sl_meter_start(&account->usage, user->role == SL_ROLE_OWNER);
    }
    pthread_mutex_unlock(&mutex);
    return limit;
}

void sl_seat_publish(sl_seat *seat, sl_session *session) {
    pthread_mutex_lock(&mutex);
    seat->session = session;
    if (session)
        session->own.hint.patience.group = seat->account;
    if (session && seat->dismissal)
        sl_session_dismiss(session, seat->dismissal);
    pthread_mutex_unlock(&mutex);
}

void sl_seats_cancel(uint64_t cancel_key) {
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < SL_COUNT(seats); i++) {
        sl_session *session = seats[i].session;
        if (session && sodium_memcmp(&session->cancel_key, &cancel_key, sizeof cancel_key) == 0)
            sl_session_cancel(session);
    }
    pthread_mutex_unlock(&mutex);
}

void sl_seats_evict(const uint8_t *key_hash) {
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < SL_COUNT(seats); i++) {
        sl_session *session = seats[i].session;
        if (session && (key_hash ? memcmp(session->user.key_hash, key_hash, SL_KEY_HASH_BYTES) == 0
                                 : session->user.role != SL_ROLE_OWNER)) {
            sl_session_evict(session);
            (void)shutdown(seats[i].fd, SHUT_RDWR);
        }
    }
    pthread_mutex_unlock(&mutex);
}
