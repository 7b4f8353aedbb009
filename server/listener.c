#include "server/listener.h"

#include "common/host_file.h"
#include "server/connection.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define CONNECTIONS_MAX 256           /* the manifest counts on this */
#define STACK_BYTES ((size_t)1 << 20) /* and on this */
#define TICK_MS 1000
#define DRAIN_STEP_MS 10
#define DRAIN_GRACE_STEPS 200 /* before replies that nobody reads are cut off */

typedef struct {
    enum {
        UNUSED,
        RUNNING,
        ENDED
    } state;
    int fd;
    pthread_t thread;
    sl_instance *instance;
    sl_session *session;
} seat;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static seat seats[CONNECTIONS_MAX];

static void publish(void *context, sl_session *session) {
    pthread_mutex_lock(&mutex);
    ((seat *)context)->session = session;
    pthread_mutex_unlock(&mutex);
}

static void cancel(void *context, uint64_t key) {
    (void)context;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (seats[i].session && sodium_memcmp(&seats[i].session->cancel_key, &key, sizeof key) == 0)
            sl_session_cancel(seats[i].session);
    pthread_mutex_unlock(&mutex);
}

static void evict(const uint8_t *key_hash) {
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        sl_session *session = seats[i].session;
        if (session && memcmp(session->user.key_hash, key_hash, SL_KEY_HASH_BYTES) == 0) {
            sl_session_evict(session);
            (void)shutdown(seats[i].fd, SHUT_RDWR);
        }
    }
    pthread_mutex_unlock(&mutex);
}

static void *serve(void *context) {
    seat *own = context;
    const sl_session_registry registry = {
        .publish = publish, .cancel = cancel, .evict = evict, .context = own};
    sl_connection_serve(own->fd, own->instance, &registry);
    pthread_mutex_lock(&mutex);
    close(own->fd);
    own->state = ENDED;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

/* With the mutex held: frees the seats of threads that have ended, and returns an unused one. */
static seat *reap(void) {
    seat *unused = NULL;
    for (size_t i = CONNECTIONS_MAX; i-- > 0;) {
        if (seats[i].state == ENDED) {
            pthread_join(seats[i].thread, NULL);
            seats[i].state = UNUSED;
        }
        if (seats[i].state == UNUSED)
            unused = &seats[i];
    }
    return unused;
}

static void admit(int fd, sl_instance *instance) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_mutex_lock(&mutex);
    seat *free_seat = reap();
    if (free_seat) {
        *free_seat = (seat){.fd = fd, .instance = instance};
        if (pthread_create(&free_seat->thread, &attributes, serve, free_seat) == 0)
            free_seat->state = RUNNING;
    }
    const bool admitted = free_seat && free_seat->state == RUNNING;
    pthread_mutex_unlock(&mutex);
    pthread_attr_destroy(&attributes);
    if (!admitted) {
        sl_connection_turn_away(fd);
        close(fd);
    }
}

/* Returns how many are still running. */
static unsigned urge_to_end(int how) {
    unsigned running = 0;
    pthread_mutex_lock(&mutex);
    (void)reap();
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        if (seats[i].state != RUNNING)
            continue;
        running++;
        (void)shutdown(seats[i].fd, how);
        if (seats[i].session)
            sl_session_cancel(seats[i].session);
    }
    pthread_mutex_unlock(&mutex);
    return running;
}

/* A session that is busy with a statement does not look at its socket. */
static void cancel_orphans(void) {
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        struct pollfd peer = {.fd = seats[i].fd, .events = POLLRDHUP};
        if (seats[i].session && !seats[i].session->idle && poll(&peer, 1, 0) > 0)
            sl_session_cancel(seats[i].session);
    }
    pthread_mutex_unlock(&mutex);
}

static sl_status accept_until_stopped(int listen_fd, int stop_fd, sl_instance *instance) {
    for (time_t last_look = 0;;) {
        if (time(NULL) != last_look)
            cancel_orphans();
        last_look = time(NULL);
        struct pollfd events[] = {{.fd = stop_fd, .events = POLLIN},
                                  {.fd = listen_fd, .events = POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(events, SL_COUNT(events), TICK_MS)) < 0)
            return sl_fail_errno("wait for", "connections");
        if (events[0].revents)
            return SL_OK;
        if (!events[1].revents)
            continue;
        const int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            admit(fd, instance);
        else
            (void)poll(events, 1, DRAIN_STEP_MS); /* out of descriptors, most likely: do not spin */
    }
}

sl_status sl_listener_run(int listen_fd, int stop_fd, sl_instance *instance) {
    const sl_status status = accept_until_stopped(listen_fd, stop_fd, instance);
    for (unsigned step = 0; urge_to_end(step < DRAIN_GRACE_STEPS ? SHUT_RD : SHUT_RDWR); step++)
        (void)poll(NULL, 0, DRAIN_STEP_MS);
    return status;
}
