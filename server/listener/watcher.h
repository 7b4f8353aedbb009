/* Enforces the limits on time and on pinned space, from the listener's thread. */
#pragma once

#include "server/instance/instance.h"

typedef struct {
    sl_instance *instance;
    bool draining; /* every connection is to end */
    uint64_t now_ms;

    /* As of the last look. */
    unsigned sessions;
    unsigned handshakes;

    uint64_t clock_ms;
    uint64_t looked_at_ms;
    uint64_t measured_at_ms; /* the pinned space */
    sl_turn_stats turn;
    bool wanted; /* somebody has asked for the turn since its holder got it */
    uint64_t wanted_at_ms;
} sl_watcher;

/* Brings `now_ms` up to date. */
void sl_watcher_read_clock(sl_watcher *watcher);
void sl_watcher_look(sl_watcher *watcher);
