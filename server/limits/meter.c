#include "server/limits/meter.h"

#include "server/limits/mark.h"
#include "sqlite-vfs/vfs/spill.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define STEP_BYTES INT64_C(65536)
#define ASSURED_BYTES (8 * STEP_BYTES) /* whatever others use: enough to connect, and to revoke */
#define SMALL_WRITER_BYTES 131072
#define VALUE_MIN_BYTES (UINT64_C(1) << 20) /* up to this, an allocation may be SQLite's own */
#define VALUE_SLACK_BYTES 1024

static sl_usage all;

static _Thread_local struct {
    sl_usage *user; /* NULL if there is no account */
    bool owner;
    int64_t used_bytes;
    int64_t drawn_bytes; /* from the user's and the server's memory */
    bool aside;          /* limits count only what has been used since then */
    int64_t aside_bytes; /* what had been used before */
    bool promised;       /* others' memory and the replies do not count either */
    uintptr_t stack_floor;
    bool watches_values;
} own;

static bool exceeds(int64_t amount, sl_limit limit) {
    if (amount <= (int64_t)sl_limit_for(limit, own.owner))
        return false;
    sl_mark_limit(limit);
    return true;
}

static void draw(int64_t bytes) {
    own.drawn_bytes += bytes;
    own.user->memory_bytes += bytes;
    all.memory_bytes += bytes;
}

static inline void account(int64_t bytes) {
    if (!own.user)
        return;
    own.used_bytes += bytes;
    const int64_t spare = own.drawn_bytes - own.used_bytes;
    if (spare < 0 || spare > 2 * STEP_BYTES)
        draw(STEP_BYTES - spare);
}

/* Draws first and looks afterwards, so that two threads cannot both take the last of it. */
static bool charge_by_drawing(int64_t bytes) {
    /* What can never fit is not drawn at all, or it would crowd others out for a moment. */
    const int64_t needed = own.used_bytes + bytes - own.aside_bytes;
    if (exceeds(needed, SL_LIMIT_SESSION_MEMORY) || exceeds(needed, SL_LIMIT_USER_MEMORY) ||
        exceeds(needed, SL_LIMIT_MEMORY))
        return false;
    account(bytes);
    if ((own.aside || !exceeds(own.user->memory_bytes, SL_LIMIT_USER_MEMORY)) &&
        (own.promised || !exceeds(all.memory_bytes, SL_LIMIT_MEMORY)))
        return true;
    own.used_bytes -= bytes;
    draw(own.used_bytes - own.drawn_bytes);
    return false;
}

static inline bool charge(int64_t bytes) {
    if (own.used_bytes + bytes > SL_MAX(own.drawn_bytes, ASSURED_BYTES) && own.user)
        return charge_by_drawing(bytes);
    account(bytes);
    return true;
}

void sl_meter_start(sl_usage *user, bool owner) {
    own.user = user;
    own.owner = owner;
    own.stack_floor = (uintptr_t)__builtin_frame_address(0) - sl_limit_value(SL_LIMIT_STACK_SIZE);
}

void sl_meter_stop(void) {
    if (own.user)
        draw(-own.drawn_bytes);
    memset(&own, 0, sizeof own);
}

void sl_meter_set_aside(bool aside) {
    own.aside = aside;
    own.aside_bytes = aside ? own.used_bytes : 0;
    own.promised = false;
}

/* Every session may take its assured bytes after the others have reached the limit. */
bool sl_meter_promise(void) {
    own.promised = !exceeds(own.aside_bytes, SL_LIMIT_SESSION_MEMORY) &&
                   !exceeds(all.memory_bytes - SL_SEATS_MAX * ASSURED_BYTES, SL_LIMIT_MEMORY);
    return own.promised;
}

void sl_meter_watch_values(bool watch) {
    own.watches_values = watch;
}

static bool is_half_used(int64_t amount, sl_limit limit) {
    return amount > (int64_t)sl_limit_for(limit, own.owner) / 2;
}

bool sl_meter_is_tight(void) {
    return own.user && (is_half_used(own.used_bytes, SL_LIMIT_SESSION_MEMORY) ||
                        is_half_used(own.user->memory_bytes, SL_LIMIT_USER_MEMORY) ||
                        is_half_used(all.memory_bytes, SL_LIMIT_MEMORY));
}

static inline void *resize(void *data, size_t size, bool assured) {
    const int64_t before = data ? (int64_t)malloc_usable_size(data) : 0;
    const int64_t more = SL_MAX((int64_t)size - before, 0);
    if (assured)
        account(more);
    else if (!charge(more))
        return NULL;
    void *resized = data ? sl_resize(data, size) : malloc(size);
    if (!resized)
        sl_mark_fault(sl_fail_nomem());
    account((resized ? (int64_t)malloc_usable_size(resized) - before : 0) - more);
    return resized;
}

bool sl_meter_has_stack(size_t more_bytes) {
    if ((uintptr_t)__builtin_frame_address(0) >= own.stack_floor + more_bytes)
        return true;
    sl_mark_limit(SL_LIMIT_STACK_SIZE);
    return false;
}

void *sl_meter_resize(void *data, size_t size) {
    if (!data && own.watches_values && size > VALUE_MIN_BYTES + VALUE_SLACK_BYTES &&
        size > sl_limit_for(SL_LIMIT_VALUE_SIZE, own.owner) + VALUE_SLACK_BYTES)
        sl_mark_limit(SL_LIMIT_VALUE_SIZE);
    return sl_meter_has_stack(0) ? resize(data, size, false) : NULL;
}

void *sl_meter_zeroed(size_t size) {
    void *data = sl_meter_resize(NULL, size);
    return data ? memset(data, 0, size) : NULL;
}

char *sl_meter_copy(const char *text) {
    const size_t size = strlen(text) + 1;
    char *copy = sl_meter_resize(NULL, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void sl_meter_free(void *data) {
    if (!data)
        return;
    const size_t held = malloc_usable_size(data);
    account(-(int64_t)held);
    sl_free_used(data, held);
}

static void *resize_writer(void *data, size_t size) {
    const int64_t before = own.used_bytes;
    void *resized = resize(data, size, size <= SMALL_WRITER_BYTES || own.promised);
    own.aside_bytes += own.promised ? own.used_bytes - before : 0;
    return resized;
}

sl_writer sl_meter_writer(void) {
    static const sl_heap heap = {.resize = resize_writer, .free = sl_meter_free};
    return (sl_writer){.heap = &heap};
}

sl_status sl_meter_temp_file(uint64_t old_size, uint64_t new_size) {
    if (!own.user)
        return SL_OK;
    const int64_t more = (int64_t)new_size - (int64_t)old_size;
    if (more > 0 &&
        exceeds(own.aside ? (int64_t)new_size : own.user->temp_bytes + more, SL_LIMIT_TEMP_SPACE))
        return sl_fail(SL_FULL, "there is no more temporary space");
    const int64_t held = (int64_t)SL_MIN(new_size, SL_SPILL_MEMORY_BYTES) -
                         (int64_t)SL_MIN(old_size, SL_SPILL_MEMORY_BYTES);
    if (held <= 0)
        account(held);
    else if (!charge(held))
        return sl_fail_nomem();
    own.user->temp_bytes += more;
    all.temp_bytes += more;
    return SL_OK;
}

uint64_t sl_meter_memory_bytes(void) {
    const int64_t bytes = all.memory_bytes;
    return (uint64_t)SL_MAX(bytes, 0);
}

uint64_t sl_meter_temp_bytes(void) {
    return (uint64_t)all.temp_bytes;
}
