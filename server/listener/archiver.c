#include "server/listener/archiver.h"

#include <poll.h>
#include <stdio.h>

#define TICK_MS 250
#define PAUSE_MAX_TICKS 256

static bool is_stopped(const sl_archiver *archiver, int wait_ms) {
    return poll(&(struct pollfd){.fd = archiver->stop_fd, .events = POLLIN}, 1, wait_ms) > 0;
}

static sl_status on_progress(void *archiver, uint64_t done, uint64_t total) {
    (void)done, (void)total;
    return is_stopped(archiver, 0) ? sl_fail(SL_BUSY, "the server is stopping") : SL_OK;
}

/* Each attempt at a base that cannot be finished leaves parts of one in the bucket, so those come
 * ever more seldom. An outage holds up commits, and is looked at in each tick. */
static void *tend(void *context) {
    sl_archiver *archiver = context;
    sl_instance *instance = archiver->instance;
    sl_status last = SL_OK;
    bool has_announced = false;
    for (unsigned pause = 1, ticks = 0; !is_stopped(archiver, TICK_MS);) {
        sl_store *store = sl_instance_standing(instance).store;
        const bool is_failing = store && sl_store_archive_stats(store).failing;
        if (!store || (++ticks < pause && !is_failing))
            continue;
        const sl_status status =
            sl_instance_tend_archive(instance, (sl_progress){on_progress, archiver});
        const bool has_failed = status != SL_OK && status != SL_BUSY;
        if (has_failed && status != last)
            printf("warning: %s\n", sl_message());
        if (!has_announced && sl_instance_is_protected(instance))
            has_announced = puts("archive protecting") >= 0;
        last = status;
        pause = has_failed && !is_failing ? SL_MIN(2 * pause, PAUSE_MAX_TICKS) : 1;
        ticks = 0;
    }
    return NULL;
}

sl_status sl_archiver_start(sl_archiver *archiver) {
    if (!sl_instance_has_archive(archiver->instance))
        return SL_OK;
    archiver->started = pthread_create(&archiver->thread, NULL, tend, archiver) == 0;
    return archiver->started ? SL_OK : sl_fail(SL_NOMEM, "a thread could not be started");
}

void sl_archiver_finish(sl_archiver *archiver) {
    if (!archiver->started)
        return;
    while (pthread_join(archiver->thread, NULL) != 0) { /* the host can make it return early */
    }
    sl_ignore(sl_instance_tally_archive(archiver->instance)); /* at worst a base comes late */
}
