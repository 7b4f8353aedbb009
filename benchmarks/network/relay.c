/* usage: relay PORT DELAY_US
 *
 * Prints a new loopback port, and passes its connections on to PORT, with each byte delayed in
 * both directions. For each byte on standard input it prints the mean delay in µs that it has
 * really given since the last one. It ends when standard input does.
 *
 * A delay counts from the kernel's time of arrival. So whatever arrives during a wait is due
 * after that wait, and need not wake the relay, which shares the cores with what is measured. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_SOCKETS = 1024,
    CHUNK_BYTES = 64 << 10,
    MAX_HELD_BYTES = 1 << 20
};
static const int64_t SECOND_NS = 1000000000, NEVER = INT64_MAX;

/* What one read gave. An empty chunk is the end of the stream. */
typedef struct chunk {
    struct chunk *next;
    int64_t arrived_ns, due_ns;
    size_t size, sent;
    char bytes[];
} chunk;

/* One direction of a connection. */
typedef struct {
    chunk *first, *last;
    size_t held_bytes;
    int destination;
    bool ended; /* The destination has been told of the end. */
} flow;

static flow flows[MAX_SOCKETS]; /* By the socket that each reads from. */
static int highest_socket, poller;
static int64_t delay_ns;
static int64_t delivered, total_delay_ns; /* Since the last report. */

static void require(bool holds, const char *subject) {
    if (!holds) {
        perror(subject);
        exit(EXIT_FAILURE);
    }
}

static int64_t in_ns(struct timespec time) {
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

/* By the clock that stamps arrivals. */
static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return in_ns(now);
}

static void watch(int source) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = source};
    require(epoll_ctl(poller, EPOLL_CTL_ADD, source, &event) == 0, "epoll_ctl");
}

/* A listener hands these options down to the sockets that it accepts. */
static int new_socket(void) {
    const int made = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    require(made >= 0 && setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                setsockopt(made, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) == 0,
            "socket");
    return made;
}

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int start_listening(void) {
    const int listener = new_socket();
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    require(bind(listener, (struct sockaddr *)&address, size) == 0 &&
                listen(listener, SOMAXCONN) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &size) == 0,
            "listen");
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    return listener;
}

static void start_flow(int source, int destination) {
    errno = EMFILE;
    require(source < MAX_SOCKETS, "accept");
    flows[source] = (flow){.destination = destination};
    if (source > highest_socket)
        highest_socket = source;
    watch(source);
}

static void admit(int listener, uint16_t port) {
    const int client = accept(listener, NULL, NULL);
    require(client >= 0, "accept");
    const int server = new_socket();
    const struct sockaddr_in address = loopback(port);
    require(connect(server, (const struct sockaddr *)&address, sizeof address) == 0, "connect");
    start_flow(client, server);
    start_flow(server, client);
}

static int64_t arrival_ns(const struct msghdr *message) {
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_type != SCM_TIMESTAMPNS)
        return now_ns();
    struct timespec stamp;
    memcpy(&stamp, CMSG_DATA(header), sizeof stamp);
    return in_ns(stamp);
}

static void receive(int source) {
    flow *const way = &flows[source];
    if (way->held_bytes >= MAX_HELD_BYTES)
        return; /* The rest stays with the kernel, which holds the sender back. */
    static char bytes[CHUNK_BYTES];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t got = recvmsg(source, &message, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    const size_t size = got > 0 ? (size_t)got : 0;
    if (size == 0)
        require(epoll_ctl(poller, EPOLL_CTL_DEL, source, NULL) == 0, "epoll_ctl");

    chunk *const added = malloc(sizeof *added + size);
    require(added != NULL, "malloc");
    const int64_t arrived_ns = arrival_ns(&message);
    *added = (chunk){.arrived_ns = arrived_ns, .due_ns = arrived_ns + delay_ns, .size = size};
    memcpy(added->bytes, bytes, size);
    *(way->first ? &way->last->next : &way->first) = added;
    way->last = added;
    way->held_bytes += size;
}

static void end_flow(int source) {
    flow *const way = &flows[source];
    shutdown(way->destination, SHUT_WR);
    way->ended = true;
    if (flows[way->destination].ended) {
        close(source);
        close(way->destination);
    }
}

/* False if the destination has no room for all of it. What a closed one refuses is dropped. */
static bool send_rest(int destination, chunk *due) {
    const ssize_t sent = send(destination, due->bytes + due->sent, due->size - due->sent,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno != EAGAIN;
    due->sent += (size_t)sent;
    return due->sent == due->size;
}

/* Sends what is due, and gives the time at which more is. */
static int64_t deliver(int source) {
    flow *const way = &flows[source];
    while (way->first) {
        chunk *const due = way->first;
        const int64_t time_ns = now_ns();
        if (due->due_ns > time_ns)
            return due->due_ns;
        if (due->size == 0)
            end_flow(source);
        else if (!send_rest(way->destination, due))
            return due->due_ns = time_ns + delay_ns;
        delivered++;
        total_delay_ns += time_ns - due->arrived_ns;
        way->first = due->next;
        way->held_bytes -= due->size;
        free(due);
    }
    return NEVER;
}

static int64_t deliver_all(void) {
    int64_t next_ns = NEVER;
    for (int source = 0; source <= highest_socket; source++) {
        const int64_t due_ns = deliver(source);
        if (due_ns < next_ns)
            next_ns = due_ns;
    }
    return next_ns;
}

static void report(void) {
    char request;
    if (read(STDIN_FILENO, &request, 1) != 1)
        exit(EXIT_SUCCESS);
    dprintf(STDOUT_FILENO, "%.1f\n",
            delivered ? (double)total_delay_ns / (double)delivered / 1e3 : 0);
    delivered = total_delay_ns = 0;
}

static long number_up_to(const char *text, long most) {
    char *end = NULL;
    const long number = strtol(text, &end, 10);
    errno = EINVAL;
    require(*end == '\0' && number > 0 && number <= most, text);
    return number;
}

int main(int count, char **arguments) {
    errno = EINVAL;
    require(count == 3, "usage: relay PORT DELAY_US");
    const uint16_t port = (uint16_t)number_up_to(arguments[1], UINT16_MAX);
    delay_ns = 1000 * (int64_t)number_up_to(arguments[2], 1000000);
    require(prctl(PR_SET_TIMERSLACK, 1UL) == 0, "prctl"); /* Or a sleep may be 50 µs late. */
    poller = epoll_create1(0);
    require(poller >= 0, "epoll_create1");
    const int listener = start_listening();
    watch(listener);
    watch(STDIN_FILENO);

    for (int64_t next_ns = NEVER;; next_ns = deliver_all()) {
        if (next_ns != NEVER) {
            const struct timespec until = {next_ns / SECOND_NS, next_ns % SECOND_NS};
            clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL);
        }
        static struct epoll_event events[MAX_SOCKETS];
        const int ready = epoll_wait(poller, events, MAX_SOCKETS, next_ns == NEVER ? -1 : 0);
        for (int i = 0; i < ready; i++) {
            const int source = events[i].data.fd;
            if (source == listener)
                admit(listener, port);
            else if (source == STDIN_FILENO)
                report();
            else
                receive(source);
        }
    }
}
