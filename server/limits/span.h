/* How long something has been going on, with no clock on the thread that does it: under Gramine a
 * clock is a system call. That thread numbers its spans, and the watcher times each number. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    atomic_uint_fast64_t current; /* 0 between spans */
    uint64_t count;

    /* The watcher's. */
    uint64_t seen;
    uint64_t seen_at_ms;
} sl_span;

static inline void sl_span_begin(sl_span *span) {
    atomic_store_explicit(&span->current, ++span->count, memory_order_relaxed);
}

static inline void sl_span_end(sl_span *span) {
    atomic_store_explicit(&span->current, 0, memory_order_relaxed);
}

/* Never more than the truth: the time since the watcher first saw this span, or 0. */
static inline uint64_t sl_span_age_ms(sl_span *span, uint64_t now_ms) {
    const uint64_t current = span->current;
    if (current == 0 || current != span->seen)
        span->seen_at_ms = now_ms;
    span->seen = current;
    return now_ms - span->seen_at_ms;
}
