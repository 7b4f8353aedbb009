#include "server/listener/listener.h"

#include "common/host_file.h"
#include "server/listener/report.h"
#include "server/listener/seats.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define TICK_MS 100
#define PAUSE_MS 5

/* With no room, the newcomer waits in the host's backlog. */
static bool accept_one(int listen_fd, const sl_watcher *watcher) {
    const int fd =
        sl_seats_make_room(watcher->now_ms) ? accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (fd >= 0)
        sl_seats_admit(fd, watcher->instance, watcher->now_ms);
    return fd >= 0;
}

static sl_status accept_until_stopped(int listen_fd, const sl_housekeeping *housekeeping,
                                      sl_watcher *watcher) {
    for (uint64_t reported_at_ms = 0;;) {
        struct pollfd events[] = {{.fd = housekeeping->stop_fd, .events = POLLIN},
                                  {.fd = listen_fd, .events = POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(events, SL_COUNT(events), TICK_MS)) < 0)
            return sl_fail_errno("wait for", "connections");
        if (events[0].revents)
            return SL_OK;
        sl_watcher_read_clock(watcher);
        if (watcher->now_ms - watcher->looked_at_ms >= TICK_MS)
            sl_watcher_look(watcher);
        if (watcher->now_ms - reported_at_ms >= sl_limit_value(SL_LIMIT_REPORT_TIME)) {
            sl_report_print(watcher, housekeeping->fault);
            reported_at_ms = watcher->now_ms;
        }
        if (events[1].revents && !accept_one(listen_fd, watcher))
            (void)poll(events, 1, PAUSE_MS); /* do not spin */
    }
}

sl_status sl_listener_run(int listen_fd, const sl_housekeeping *housekeeping) {
    sl_watcher watcher = {.instance = housekeeping->instance};
    const sl_status status = accept_until_stopped(listen_fd, housekeeping, &watcher);
    watcher.draining = true;
    for (;; (void)poll(NULL, 0, PAUSE_MS)) {
        sl_watcher_read_clock(&watcher);
        sl_watcher_look(&watcher);
        if (watcher.sessions + watcher.handshakes == 0)
            return status;
    }
}
