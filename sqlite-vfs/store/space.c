#include "sqlite-vfs/store/space.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define GROUP_BLOCKS 64
#define SEARCH_GROUPS 128 /* bounds the search for one run */
#define GROUPS_PER_MAP (SL_SPACE_MAP_BITS / GROUP_BLOCKS)

/* The writer's undo record for a group, which its commit turns into an entry of a retired list. */
struct sl_retired {
    sl_retired *next;
    size_t group;
    uint64_t blocks; /* first the group's live blocks before the transaction, then the dropped */
    uint64_t birth;  /* the earliest among the dropped */
};

/* Neighbouring blocks, one bit each. */
typedef struct {
    uint64_t live;
    uint64_t busy;
    sl_retired *undo; /* if the writer has touched the group */
} group;

struct sl_space {
    pthread_mutex_t mutex;
    group *groups;
    size_t group_count;
    size_t first_open; /* every group before it is full */
    size_t last_run;   /* the group in which the search for a run goes on */
    uint64_t busy_count;
    sl_retired *touched;
};

#ifndef NDEBUG
/* For use inside assert, with the mutex held. */
static bool is_sound(const sl_space *space) {
    uint64_t busy_count = 0;
    for (size_t i = 0; i < space->group_count; i++) {
        const group *at = &space->groups[i];
        busy_count += (uint64_t)__builtin_popcountll(at->busy);
        assert((at->live & ~at->busy) == 0);
        assert(i >= space->first_open || at->busy == UINT64_MAX);
        assert(!at->undo || (space->touched && at->undo->group == i));
        assert(!at->undo || (at->undo->blocks & ~at->busy) == 0); /* an abort brings them back */
    }
    assert(busy_count == space->busy_count);
    return true;
}
#endif

static uint64_t bit_of(uint64_t address) {
    return UINT64_C(1) << address % GROUP_BLOCKS;
}

static void set_busy(sl_space *space, group *target, uint64_t busy) {
    space->busy_count -= (uint64_t)__builtin_popcountll(target->busy);
    space->busy_count += (uint64_t)__builtin_popcountll(busy);
    target->busy = busy;
}

sl_status sl_space_create(sl_space **out) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return sl_fail_nomem();
    pthread_mutex_init(&(*out)->mutex, NULL);
    return SL_OK;
}

void sl_space_destroy(sl_space *space) {
    if (!space)
        return;
    sl_space_abort(space);
    pthread_mutex_destroy(&space->mutex);
    sl_free(space->groups);
    sl_free(space);
}

static sl_status reach(sl_space *space, size_t index) {
    if (index < space->group_count)
        return SL_OK;
    const size_t count = index + index / 4 + 16;
    group *groups = sl_resize(space->groups, count * sizeof *groups);
    if (!groups)
        return sl_fail_nomem();
    memset(groups + space->group_count, 0, (count - space->group_count) * sizeof *groups);
    space->groups = groups;
    space->group_count = count;
    return SL_OK;
}

static void tally(uint64_t bits, size_t index, uint64_t *count, uint64_t *end) {
    if (bits == 0)
        return;
    *count += (uint64_t)__builtin_popcountll(bits);
    *end = (index + 1) * GROUP_BLOCKS - (uint64_t)__builtin_clzll(bits);
}

sl_space_usage sl_space_measure(sl_space *space) {
    sl_space_usage usage = {0};
    pthread_mutex_lock(&space->mutex);
    for (size_t i = 0; i < space->group_count; i++) {
        tally(space->groups[i].live, i, &usage.live_count, &usage.live_end);
        tally(space->groups[i].busy, i, &usage.busy_count, &usage.busy_end);
    }
    pthread_mutex_unlock(&space->mutex);
    return usage;
}

uint64_t sl_space_busy_count(sl_space *space) {
    pthread_mutex_lock(&space->mutex);
    const uint64_t count = space->busy_count;
    pthread_mutex_unlock(&space->mutex);
    return count;
}

sl_status sl_space_mark(sl_space *space, uint64_t address, bool used) {
    SL_TRY(reach(space, address / GROUP_BLOCKS));
    group *target = &space->groups[address / GROUP_BLOCKS];
    target->live = used ? target->live | bit_of(address) : target->live & ~bit_of(address);
    set_busy(space, target, target->live);
    return SL_OK;
}

sl_status sl_space_load(sl_space *space, uint64_t map_index, const uint8_t map[SL_BLOCK_BYTES]) {
    SL_TRY(reach(space, (map_index + 1) * GROUPS_PER_MAP - 1));
    sl_reader reader = sl_reader_of(map, SL_BLOCK_BYTES);
    for (size_t i = map_index * GROUPS_PER_MAP; reader.left > 0; i++) {
        space->groups[i].live |= sl_get_u64(&reader);
        set_busy(space, &space->groups[i], space->groups[i].live);
    }
    return SL_OK;
}

void sl_space_save(sl_space *space, uint64_t map_index, uint8_t map[SL_BLOCK_BYTES]) {
    sl_writer writer = sl_writer_of(map, SL_BLOCK_BYTES);
    pthread_mutex_lock(&space->mutex);
    for (size_t i = map_index * GROUPS_PER_MAP; writer.size < SL_BLOCK_BYTES; i++)
        sl_put_u64(&writer, i < space->group_count ? space->groups[i].live : 0);
    pthread_mutex_unlock(&space->mutex);
}

/* Allocates here all that a commit or an abort will need, so that neither can fail. */
static sl_status touch(sl_space *space, size_t index) {
    SL_TRY(reach(space, index));
    group *target = &space->groups[index];
    if (target->undo)
        return SL_OK;
    target->undo = malloc(sizeof *target->undo);
    if (!target->undo)
        return sl_fail_nomem();
    *target->undo = (sl_retired){
        .next = space->touched, .group = index, .blocks = target->live, .birth = UINT64_MAX};
    space->touched = target->undo;
    return SL_OK;
}

static void make_free(sl_space *space, size_t index, uint64_t blocks) {
    set_busy(space, &space->groups[index], space->groups[index].busy & ~blocks);
    space->first_open = SL_MIN(space->first_open, index);
}

static uint64_t free_before(const sl_space *space, size_t index, uint64_t end) {
    const uint64_t within = index < end / GROUP_BLOCKS ? UINT64_MAX : bit_of(end) - 1;
    return index < space->group_count ? within & ~space->groups[index].busy : within;
}

sl_run sl_space_find_run(sl_space *space, size_t wanted, uint64_t end) {
    const size_t groups = (end + GROUP_BLOCKS - 1) / GROUP_BLOCKS;
    sl_run best = {0};
    pthread_mutex_lock(&space->mutex);
    for (size_t i = 0; i < SL_MIN(groups, SEARCH_GROUPS) && best.count < wanted; i++) {
        space->last_run = (space->last_run + (i > 0)) % groups;
        uint64_t starts = free_before(space, space->last_run, end); /* of runs of `count` */
        for (size_t count = 1; starts != 0 && count <= wanted; count++, starts &= starts >> 1)
            if (count > best.count)
                best = (sl_run){space->last_run * GROUP_BLOCKS + (uint64_t)__builtin_ctzll(starts),
                                count};
    }
    pthread_mutex_unlock(&space->mutex);
    return best;
}

static uint64_t lowest_free(sl_space *space) {
    while (space->first_open < space->group_count && !~space->groups[space->first_open].busy)
        space->first_open++;
    return space->first_open * GROUP_BLOCKS +
           (uint64_t)__builtin_ctzll(free_before(space, space->first_open, UINT64_MAX));
}

sl_status sl_space_allocate(sl_space *space, sl_run *run, uint64_t *address) {
    pthread_mutex_lock(&space->mutex);
    if (run->count > 0) {
        *address = run->start++;
        run->count--;
    } else {
        *address = lowest_free(space);
    }
    const sl_status status = touch(space, *address / GROUP_BLOCKS);
    if (status == SL_OK) {
        group *open = &space->groups[*address / GROUP_BLOCKS];
        assert(!(open->busy & bit_of(*address))); /* no kept state contains it */
        open->live |= bit_of(*address);
        set_busy(space, open, open->busy | bit_of(*address));
    }
    pthread_mutex_unlock(&space->mutex);
    return status;
}

static sl_status drop_locked(sl_space *space, const sl_ref *ref) {
    const size_t index = ref->address / GROUP_BLOCKS;
    const uint64_t bit = bit_of(ref->address);
    if (index >= space->group_count || !(space->groups[index].live & bit))
        return sl_fail(SL_TAMPER, "block %" PRIu64 " is in use but not in the space map",
                       ref->address);
    SL_TRY(touch(space, index));
    group *target = &space->groups[index];
    target->live &= ~bit;
    if (target->undo->blocks & bit)
        target->undo->birth = SL_MIN(target->undo->birth, ref->birth);
    else
        make_free(space, index, bit); /* only this transaction ever saw it */
    return SL_OK;
}

sl_status sl_space_drop(sl_space *space, const sl_ref *ref) {
    if (ref->address == 0)
        return SL_OK;
    pthread_mutex_lock(&space->mutex);
    const sl_status status = drop_locked(space, ref);
    pthread_mutex_unlock(&space->mutex);
    return status;
}

static sl_retired *pop(sl_retired **list) {
    sl_retired *first = *list;
    *list = first->next;
    return first;
}

static void push(sl_retired **list, sl_retired *entry) {
    entry->next = *list;
    *list = entry;
}

void sl_space_abort(sl_space *space) {
    pthread_mutex_lock(&space->mutex);
    while (space->touched) {
        sl_retired *undo = pop(&space->touched);
        group *target = &space->groups[undo->group];
        make_free(space, undo->group, target->live & ~undo->blocks);
        target->live = undo->blocks;
        target->undo = NULL;
        sl_free(undo);
    }
    assert(is_sound(space));
    pthread_mutex_unlock(&space->mutex);
}

void sl_space_commit(sl_space *space, sl_retired **retired) {
    pthread_mutex_lock(&space->mutex);
    while (space->touched) {
        sl_retired *entry = pop(&space->touched);
        space->groups[entry->group].undo = NULL;
        entry->blocks &= ~space->groups[entry->group].live;
        if (entry->blocks)
            push(retired, entry);
        else
            sl_free(entry);
    }
    assert(is_sound(space));
    pthread_mutex_unlock(&space->mutex);
}

void sl_space_release(sl_space *space, sl_retired *retired, uint64_t older_sequence,
                      sl_retired **older) {
    pthread_mutex_lock(&space->mutex);
    while (retired) {
        sl_retired *entry = pop(&retired);
        if (older && entry->birth <= older_sequence) {
            push(older, entry);
        } else {
            make_free(space, entry->group, entry->blocks);
            sl_free(entry);
        }
    }
    assert(is_sound(space));
    pthread_mutex_unlock(&space->mutex);
}
