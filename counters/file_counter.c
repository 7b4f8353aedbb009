/* The file holds the value twice, in slots a block apart. A swap writes one slot and syncs, then
 * copies the value to the other without a sync. So:
 *
 * 1. A power cut tears at most one slot, because the next swap starts with the unsynced one.
 * 2. At rest both slots agree, so damage to either cannot turn the counter back. */
#include "counters/file_counter.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "SLCOUNTR"
#define MAGIC_BYTES 8
#define VERSION 1
#define SLOT_SPACING 4096
#define SLOT_BYTES (MAGIC_BYTES + 2 + 2 + 8 + SL_COUNTER_VALUE_BYTES + SL_DIGEST_BYTES)

typedef struct {
    uint64_t generation; /* counts swaps; 0 if the slot holds no value */
    sl_counter_value value;
} slot;

typedef struct {
    sl_counter base;
    sl_file *file;
    pthread_mutex_t mutex;
    slot durable;          /* the latest value known to have been synced */
    unsigned durable_slot; /* where that is */
    bool loaded;           /* whether those two are known yet */
} file_counter;

static sl_status write_slot(file_counter *counter, unsigned index, const slot *content) {
    uint8_t bytes[SLOT_BYTES];
    sl_writer writer = sl_writer_of(bytes, sizeof bytes);
    sl_put_bytes(&writer, MAGIC, MAGIC_BYTES);
    sl_put_u16(&writer, VERSION);
    sl_put_u16(&writer, SL_CIPHER_SUITE);
    sl_put_u64(&writer, content->generation);
    sl_put_counter_value(&writer, &content->value);
    sl_digest(bytes + writer.size, bytes, writer.size);
    return sl_file_write(counter->file, (uint64_t)index * SLOT_SPACING, bytes, sizeof bytes);
}

static sl_status parse_slot(const uint8_t bytes[SLOT_BYTES], slot *content) {
    *content = (slot){0};
    uint8_t digest[SL_DIGEST_BYTES];
    sl_digest(digest, bytes, SLOT_BYTES - SL_DIGEST_BYTES);
    if (memcmp(bytes, MAGIC, MAGIC_BYTES) != 0 ||
        memcmp(bytes + SLOT_BYTES - SL_DIGEST_BYTES, digest, SL_DIGEST_BYTES) != 0)
        return SL_OK;

    sl_reader reader = sl_reader_of(bytes + MAGIC_BYTES, SLOT_BYTES - MAGIC_BYTES);
    const unsigned version = sl_get_u16(&reader);
    const unsigned suite = sl_get_u16(&reader);
    if (version != VERSION || suite != SL_CIPHER_SUITE)
        return sl_fail(SL_UNSUPPORTED, "the counter's file has format %u and cipher suite %u",
                       version, suite);
    content->generation = sl_get_u64(&reader);
    sl_get_counter_value(&reader, &content->value);
    return SL_OK;
}

static sl_status make_durable(file_counter *counter, unsigned index, const slot *content) {
    SL_TRY(write_slot(counter, index, content));
    SL_TRY(sl_file_sync(counter->file));
    counter->durable = *content;
    counter->durable_slot = index;
    counter->loaded = true;
    return SL_OK;
}

static void write_spare(file_counter *counter) {
    sl_ignore(write_slot(counter, !counter->durable_slot, &counter->durable)); /* only a copy */
}

/* The first swap writes slot 0 alone. Cut short, it leaves part of that, with zeros for gaps. */
static bool could_be_first_swap(const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < MAGIC_BYTES; i++)
        if (bytes[i] != 0 && bytes[i] != (uint8_t)MAGIC[i])
            return false;
    return size <= SLOT_BYTES;
}

/* Brings `durable` up to date with the file. */
static sl_status load(file_counter *counter) {
    uint8_t bytes[SLOT_SPACING + SLOT_BYTES];
    size_t found = 0;
    slot slots[2];
    SL_TRY(sl_file_read(counter->file, 0, bytes, sizeof bytes, &found));
    SL_TRY(parse_slot(bytes, &slots[0]));
    SL_TRY(parse_slot(bytes + SLOT_SPACING, &slots[1]));

    const unsigned newest = slots[1].generation > slots[0].generation;
    if (slots[newest].generation == 0) {
        if (!could_be_first_swap(bytes, found))
            return sl_fail(SL_COUNTER, "the counter's file is damaged, or is not a counter");
        counter->durable = slots[newest];
        counter->durable_slot = 1;
        counter->loaded = true;
        return SL_OK;
    }
    if (memcmp(&slots[newest], &counter->durable, sizeof(slot)) == 0)
        return SL_OK;

    /* The value may be in the host's cache only, and a sync that has failed once can succeed the
     * next time without writing anything. So write it again, over itself: the other slot may hold
     * the only durable value, and bytes that do not change cannot be torn. */
    SL_TRY(make_durable(counter, newest, &slots[newest]));
    if (slots[0].generation != slots[1].generation)
        write_spare(counter);
    return SL_OK;
}

static sl_status file_read(sl_counter *base, sl_counter_value *value, bool *present) {
    file_counter *counter = (file_counter *)base;
    pthread_mutex_lock(&counter->mutex);
    const sl_status status = load(counter);
    *value = counter->durable.value;
    *present = counter->durable.generation != 0;
    pthread_mutex_unlock(&counter->mutex);
    return status;
}

static sl_status swap_locked(file_counter *counter, const sl_counter_value *old,
                             const sl_counter_value *next) {
    SL_TRY(load(counter));
    const bool present = counter->durable.generation != 0;
    if (old ? !present || !sl_counter_value_equal(old, &counter->durable.value) : present)
        return sl_fail(SL_CONFLICT, "the counter holds another value");
    if (counter->durable.generation == UINT64_MAX)
        return sl_fail(SL_COUNTER, "the counter's file is damaged: its generation cannot rise");

    const slot content = {.generation = counter->durable.generation + 1, .value = *next};
    SL_TRY(make_durable(counter, !counter->durable_slot, &content));
    write_spare(counter);
    return SL_OK;
}

static sl_status file_swap(sl_counter *base, const sl_counter_value *old,
                           const sl_counter_value *next) {
    file_counter *counter = (file_counter *)base;
    pthread_mutex_lock(&counter->mutex);
    const sl_status status = swap_locked(counter, old, next);
    pthread_mutex_unlock(&counter->mutex);
    return status;
}

static void file_close(sl_counter *base) {
    file_counter *counter = (file_counter *)base;
    sl_file_close(counter->file);
    pthread_mutex_destroy(&counter->mutex);
    sl_free(counter);
}

sl_status sl_file_counter_open(sl_file *file, sl_counter **out) {
    static const sl_counter_ops ops = {file_read, file_swap, file_close};
    file_counter *counter = calloc(1, sizeof *counter);
    if (!counter) {
        sl_file_close(file);
        return sl_fail_nomem();
    }
    counter->base.ops = &ops;
    counter->file = file;
    pthread_mutex_init(&counter->mutex, NULL);
    *out = &counter->base;
    return SL_OK;
}
