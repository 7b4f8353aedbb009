#include "sqlite-vfs/vfs/spill.h"

#include "common/host_file.h"
#include "sqlite-vfs/store/format.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOTS (SL_SPILL_MEMORY_BYTES / SL_BLOCK_BYTES)

/* What the latest version of a spilled block was sealed with. Never seen by the host. */
typedef struct {
    uint64_t nonce; /* 0 if the block has not been spilled */
    uint8_t tag[SL_TAG_BYTES];
} receipt;

typedef struct {
    uint8_t *block; /* NULL until first used */
    uint64_t index;
    bool valid;
    bool dirty;
} slot;

struct sl_spill {
    const char *directory;
    uint64_t size;
    slot slots[SLOTS]; /* block n can only be in slot n % SLOTS */

    sl_file *file;
    pid_t owner; /* of the file: a forked child would repeat the nonces, and overwrite the blocks */
    uint8_t key[SL_KEY_BYTES];
    uint64_t last_nonce;
    sl_spill *receipts; /* a spill of its own, so that memory stays bounded at any size */
};

sl_status sl_spill_create(const char *directory, sl_spill **out) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return sl_fail_nomem();
    (*out)->directory = directory;
    return SL_OK;
}

void sl_spill_destroy(sl_spill *spill) {
    if (!spill)
        return;
    for (size_t i = 0; i < SLOTS; i++)
        sl_free(spill->slots[i].block);
    sl_spill_destroy(spill->receipts);
    sl_file_close(spill->file);
    sl_free(spill);
}

uint64_t sl_spill_size(const sl_spill *spill) {
    return spill->size;
}

static sl_status check_owner(const sl_spill *spill) {
    if (spill->owner != getpid())
        return sl_fail(SL_IO, "a temporary file cannot be used across a fork");
    return SL_OK;
}

static sl_status evict(sl_spill *spill, slot *victim) {
    if (!spill->receipts)
        SL_TRY(sl_spill_create(spill->directory, &spill->receipts));
    if (!spill->file) {
        sl_random(spill->key, sizeof spill->key);
        SL_TRY(sl_host_file_temporary(spill->directory, &spill->file));
        spill->owner = getpid();
    }
    SL_TRY(check_owner(spill));
    uint8_t sealed[SL_BLOCK_BYTES];
    receipt latest = {.nonce = ++spill->last_nonce};
    SL_TRY(sl_seal((sl_cipher){.key = spill->key, .nonce = latest.nonce}, sealed, victim->block,
                   sizeof sealed, latest.tag));
    SL_TRY(sl_file_write(spill->file, victim->index * SL_BLOCK_BYTES, sealed, sizeof sealed));
    SL_TRY(sl_spill_write(spill->receipts, victim->index * sizeof latest, &latest, sizeof latest));
    victim->dirty = false;
    return SL_OK;
}

static sl_status fetch(sl_spill *spill, uint64_t index, uint8_t *block) {
    receipt latest = {0};
    if (spill->receipts)
        SL_TRY(sl_spill_read(spill->receipts, index * sizeof latest, &latest, sizeof latest));
    if (latest.nonce == 0) {
        memset(block, 0, SL_BLOCK_BYTES);
        return SL_OK;
    }
    SL_TRY(sl_file_read(spill->file, index * SL_BLOCK_BYTES, block, SL_BLOCK_BYTES, NULL));
    const sl_status status = sl_unseal((sl_cipher){.key = spill->key, .nonce = latest.nonce}, block,
                                       SL_BLOCK_BYTES, latest.tag);
    if (status == SL_TAMPER)
        sl_restore_message("the host changed a temporary file; run the transaction again");
    return status;
}

/* Without `keep_content` the caller overwrites all of the block. */
static sl_status load(sl_spill *spill, uint64_t index, bool keep_content, slot **out) {
    slot *target = *out = &spill->slots[index % SLOTS];
    if (target->valid && target->index == index)
        return SL_OK;
    if (target->valid && target->dirty)
        SL_TRY(evict(spill, target));
    if (!target->block)
        target->block = malloc(SL_BLOCK_BYTES);
    if (!target->block)
        return sl_fail_nomem();
    *target = (slot){.block = target->block, .index = index};
    if (keep_content)
        SL_TRY(fetch(spill, index, target->block));
    target->valid = true;
    return SL_OK;
}

sl_status sl_spill_read(sl_spill *spill, uint64_t offset, void *out, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        const size_t within = (offset + done) % SL_BLOCK_BYTES;
        part = SL_MIN(size - done, SL_BLOCK_BYTES - within);
        slot *source = NULL;
        SL_TRY(load(spill, (offset + done) / SL_BLOCK_BYTES, true, &source));
        memcpy((uint8_t *)out + done, source->block + within, part);
    }
    return SL_OK;
}

sl_status sl_spill_write(sl_spill *spill, uint64_t offset, const void *data, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        const size_t within = (offset + done) % SL_BLOCK_BYTES;
        part = SL_MIN(size - done, SL_BLOCK_BYTES - within);
        slot *target = NULL;
        SL_TRY(load(spill, (offset + done) / SL_BLOCK_BYTES, part < SL_BLOCK_BYTES, &target));
        memcpy(target->block + within, (const uint8_t *)data + done, part);
        target->dirty = true;
        spill->size = SL_MAX(spill->size, offset + done + part);
    }
    return SL_OK;
}

/* Everything past the end is kept zero, so growing needs no writes. */
sl_status sl_spill_truncate(sl_spill *spill, uint64_t size) {
    const size_t kept = size % SL_BLOCK_BYTES;
    if (size < spill->size && kept != 0) {
        slot *last = NULL;
        SL_TRY(load(spill, size / SL_BLOCK_BYTES, true, &last));
        memset(last->block + kept, 0, SL_BLOCK_BYTES - kept);
        last->dirty = true;
    }
    const uint64_t blocks = sl_blocks_for(size);
    if (size < spill->size && spill->file) {
        SL_TRY(check_owner(spill));
        SL_TRY(sl_spill_truncate(spill->receipts, blocks * sizeof(receipt)));
        /* Only to give space back. SQLite does this after a commit, which an error would deny. */
        sl_ignore(sl_file_truncate(spill->file, blocks * SL_BLOCK_BYTES));
    }
    for (size_t i = 0; i < SLOTS; i++)
        spill->slots[i].valid &= spill->slots[i].index < blocks;
    spill->size = size;
    return SL_OK;
}
