#include "server/listener/report.h"

#include "common/host_file.h"
#include "server/limits/meter.h"

#include <inttypes.h>
#include <stdio.h>

static void put(const char *prefix, const char *name, uint64_t value) {
    printf(" %s%s=%" PRIu64, prefix, name, value);
}

static void put_store(sl_store *store, bool oblivious) {
    const sl_store_stats stats = sl_store_take_stats(store);
    const sl_turn_stats turn = sl_store_turn_stats(store);
    put("", "commits", stats.commits);
    put("", "cache_hits", oblivious ? 0 : stats.cache.hits);
    put("", "cache_misses", oblivious ? 0 : stats.cache.misses);
    put("", "damaged_reads", stats.damaged_reads);
    put("", "writers_waiting", turn.waiting);
    put("", "writer_waits", turn.waits);
    put("", "writer_timeouts", turn.timeouts);
    put("", "pinned_bytes", sl_store_measure(store).pinned_bytes);
    put("", "anchor_us", stats.anchor_us);
    for (unsigned i = 0; i + 1 < SL_ANCHOR_BUCKETS; i++)
        printf(" anchor.%" PRIu64 "=%" PRIu64, SL_ANCHOR_FIRST_US << i, stats.anchors[i]);
    put("anchor.", "more", stats.anchors[SL_ANCHOR_BUCKETS - 1]);
}

static void put_archive(const sl_instance *instance, sl_store *store) {
    const sl_archive_stats stats = sl_store_archive_stats(store);
    put("archive_", "protecting", sl_instance_is_protected(instance));
    put("archive_", "failing", stats.failing);
    put("archive_", "segments", stats.segments);
    put("archive_", "segment_bytes", stats.segment_bytes);
    put("archive_", "base_parts", stats.base_parts);
    put("archive_", "base_bytes", stats.base_bytes);
}

void sl_report_print(const sl_watcher *watcher, sl_status fault) {
    sl_store *store = sl_instance_standing(watcher->instance).store;
    /* In that mode the host is not told what follows the statements: memory, and the cache's use.
     */
    const bool oblivious = sl_instance_charter(watcher->instance)->oblivious;
    flockfile(stdout);
    printf("report");
    put("", "fault", fault == SL_OK || sl_status_name(fault) ? fault : 1);
    put("", "failed_writes", sl_host_write_failures().count);
    put("", "failed_end", sl_host_write_failures().end);
    put("", "connections", watcher->sessions);
    put("", "connections_limit", sl_limit_value(SL_LIMIT_CONNECTIONS));
    put("", "handshakes", watcher->handshakes);
    if (!oblivious) {
        put("", "memory_bytes", sl_meter_memory_bytes());
        put("", "temp_bytes", sl_meter_temp_bytes());
    }
    for (sl_limit limit = SL_LIMIT_NONE + 1; limit < SL_REFUSALS; limit++)
        put("refusals.", sl_limit_name(limit), sl_limit_refusals(limit));
    if (store)
        put_store(store, oblivious);
    if (store && sl_instance_has_archive(watcher->instance))
        put_archive(watcher->instance, store);
    printf("\n");
    funlockfile(stdout);
}
