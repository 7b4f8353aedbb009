#include "server/public/feed.h"

#include "server/catalog/classes.h"
#include "server/engine/changes.h"
#include "server/engine/database.h"
#include "server/limits/mark.h"
#include "server/public/difference.h"
#include "server/public/host.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDLE_MS 250
#define RETRY_MS 750
#define BATCH_MS 20
#define PATIENCE_MS 10000 /* for which a host that does not read holds back two snapshots */
#define FLUSH_BYTES 65536
#define STEPS_BETWEEN_CHECKS 1000000

/* A connection to SQLite that stands on one snapshot. */
typedef struct {
    sqlite3 *db;
    sl_vfs_hint hint;
    const sl_snapshot *snapshot;
    int64_t schema_version;
} view;

/* One connection to the host. */
typedef struct {
    const sl_feed *feed;
    sl_store *store;
    int fd;
    view views[2];
    sl_writer classes;
    uint64_t classes_version;
    sl_writer ranges;
    sl_writer out;
} following;

static bool is_stopped(const sl_feed *feed, int wait_ms) {
    return poll(&(struct pollfd){.fd = feed->stop_fd, .events = POLLIN}, 1, wait_ms) > 0;
}

static int on_progress(void *feed) {
    return is_stopped(feed, 0);
}

/* SL_BUSY if the time has passed. The host sends nothing, so input means that it has hung up. */
static sl_status await_host(const following *run, short events, int wait_ms) {
    struct pollfd ends[] = {{.fd = run->feed->stop_fd, .events = POLLIN},
                            {.fd = run->fd, .events = (short)(POLLIN | events)}};
    if (TEMP_FAILURE_RETRY(poll(ends, SL_COUNT(ends), wait_ms)) == 0)
        return SL_BUSY;
    return !ends[0].revents && ends[1].revents == events ? SL_OK : SL_IO;
}

/* In the latest anchored snapshot. `otherwise` is for when there is none. */
static uint64_t version_of_classes(sl_store *store, uint64_t otherwise) {
    sl_snapshot *snapshot = NULL;
    const uint64_t version = sl_store_snapshot(store, &snapshot) == SL_OK
                                 ? sl_snapshot_version(snapshot, SL_VOLUME_CLASSES)
                                 : otherwise;
    sl_snapshot_release(snapshot);
    return version;
}

/* Nothing more is sent once a column may have been unpublished, even in the middle of a batch. */
static sl_status send_all(following *run) {
    sl_writer *out = &run->out;
    if (out->failed)
        return sl_fail_nomem();
    if (version_of_classes(run->store, UINT64_MAX) != run->classes_version)
        return SL_BUSY;
    for (size_t sent = 0; sent < out->size;) {
        SL_TRY(await_host(run, POLLOUT, PATIENCE_MS));
        const ssize_t done =
            send(run->fd, out->data + sent, out->size - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (done < 0 && errno != EAGAIN && errno != EINTR)
            return SL_IO;
        sent += done > 0 ? (size_t)done : 0;
    }
    out->size = 0;
    return SL_OK;
}

static sl_status flush(void *context) {
    following *run = context;
    return run->out.size >= FLUSH_BYTES ? send_all(run) : SL_OK;
}

static sl_status open_view(const following *run, view *next) {
    next->hint.spares_cache = true;
    if (!next->db)
        SL_TRY(sl_database_connect(&next->hint, NULL, &next->db));
    sqlite3_progress_handler(next->db, STEPS_BETWEEN_CHECKS, on_progress, (void *)run->feed);
    SL_TRY(sl_sql_each(next->db, sl_keep_number, &next->schema_version,
                       "BEGIN; SELECT 1 FROM sqlite_schema WHERE 0; PRAGMA schema_version"));
    next->snapshot = sl_database_snapshot(next->db);
    return SL_OK;
}

static sl_status send_batch(following *run, const view *before, const view *after) {
    const uint64_t version = sl_snapshot_version(after->snapshot, SL_VOLUME_DATABASE);
    if (before && version == sl_snapshot_version(before->snapshot, SL_VOLUME_DATABASE))
        return SL_OK;
    run->ranges.size = 0;
    sl_changes_take(version, &run->ranges);
    if (run->ranges.failed)
        return sl_fail_nomem();
    SL_TRY(sl_difference_send(&(sl_difference){before ? before->db : NULL, after->db, &run->classes,
                                               &run->ranges, &run->out, flush, run}));
    const size_t start = sl_host_begin_message(&run->out, 'C');
    sl_put_u64(&run->out, version);
    sl_host_end_message(&run->out, start);
    return send_all(run);
}

static bool has_public_column(const sl_writer *classes) {
    sl_class_entry entry;
    for (sl_reader rest = sl_reader_of(classes->data, classes->size);
         sl_classes_next(&rest, &entry);)
        if (*entry.table)
            return true;
    return false;
}

static sl_status await_commit(const following *run, const view *latest) {
    do {
        if (await_host(run, 0, BATCH_MS) != SL_BUSY)
            return SL_IO;
    } while (sl_store_position(run->store).sequence == sl_snapshot_sequence(latest->snapshot));
    return SL_OK;
}

/* Ends at a new version of the schema, which VACUUM makes too when it renumbers rows. `idle_at` is
 * set if nothing is public, to that version of the classes. */
static sl_status follow(following *run, uint64_t *idle_at) {
    view *latest = &run->views[0];
    SL_TRY(open_view(run, latest));
    SL_TRY(sl_classes_read(latest->snapshot, &run->classes));
    run->classes_version = sl_snapshot_version(latest->snapshot, SL_VOLUME_CLASSES);
    SL_TRY(send_batch(run, NULL, latest));
    if (!has_public_column(&run->classes)) {
        *idle_at = run->classes_version;
        return SL_OK;
    }
    for (size_t round = 1;; round++) {
        view *next = &run->views[round % 2];
        SL_TRY(await_commit(run, latest));
        SL_TRY(open_view(run, next));
        if (next->schema_version != latest->schema_version)
            return SL_OK;
        SL_TRY(send_batch(run, latest, next));
        SL_TRY(sl_sql_run(latest->db, "COMMIT"));
        latest = next;
    }
}

static sl_status connect_and_follow(const sl_feed *feed, sl_store *store, uint64_t *idle_at) {
    following run = {.feed = feed, .store = store};
    SL_TRY(sl_host_connect(SL_HOST_FEED, PATIENCE_MS, &run.fd));
    const sl_status status = follow(&run, idle_at);
    close(run.fd);
    sqlite3_close(run.views[0].db);
    sqlite3_close(run.views[1].db);
    sl_writer_free(&run.classes);
    sl_writer_free(&run.ranges);
    sl_writer_free(&run.out);
    return status;
}

static void *keep_feeding(void *context) {
    const sl_feed *feed = context;
    uint64_t idle_at = 0;
    for (int wait_ms = IDLE_MS; !is_stopped(feed, wait_ms);) {
        const sl_standing standing = sl_instance_standing(feed->instance);
        wait_ms = IDLE_MS;
        if (standing.oram) /* it has no public columns, and a look at it would be an access */
            break;
        if (!standing.store || version_of_classes(standing.store, idle_at) == idle_at)
            continue;
        sl_mark_clear();
        wait_ms = connect_and_follow(feed, standing.store, &idle_at) == SL_OK ? 0 : RETRY_MS;
    }
    return NULL;
}

sl_status sl_feed_start(sl_feed *feed) {
    if (!sl_host_keeps_copy())
        return SL_OK;
    feed->started = pthread_create(&feed->thread, NULL, keep_feeding, feed) == 0;
    return feed->started ? SL_OK : sl_fail(SL_NOMEM, "a thread could not be started");
}

void sl_feed_finish(sl_feed *feed) {
    if (!feed->started)
        return;
    while (pthread_join(feed->thread, NULL) != 0) { /* the host can make it return early */
    }
}
