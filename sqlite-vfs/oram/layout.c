/* The ORAM's two volumes, as docs/internals/file-format.md specifies them.
 *
 * The directory lists each slot's block and that block's leaf. So the position map is stored along
 * the paths, and where it is written says no more than they do. */
#include "sqlite-vfs/oram/internal.h"

#include <stdlib.h>

#define HEADER_BYTES (4 + 4 + 8 + SL_ID_BYTES + 8)
#define FIRST_BLOCK_OFFSET SL_BLOCK_BYTES
#define DIRECTORY_OFFSET (2 * SL_BLOCK_BYTES)
#define ENTRY_BYTES ((size_t)SL_BUCKET_SLOTS * (4 + 4))

#define fail_malformed() sl_fail(SL_TAMPER, "the oblivious tree is malformed")

static uint64_t entry_offset(uint64_t bucket) {
    return DIRECTORY_OFFSET + bucket * ENTRY_BYTES;
}

static uint64_t slot_offset(uint64_t bucket, unsigned slot) {
    return (bucket * SL_BUCKET_SLOTS + slot) * SL_BLOCK_BYTES;
}

static sl_status parse_header(const uint8_t bytes[HEADER_BYTES], sl_oram_header *out) {
    sl_reader reader = sl_reader_of(bytes, HEADER_BYTES);
    sl_oram_header header = {.capacity = sl_get_u32(&reader)};
    header.stash_buckets = sl_get_u32(&reader);
    header.size_bytes = sl_get_u64(&reader);
    sl_get_bytes(&reader, header.clean_id, SL_ID_BYTES);
    header.clean_epoch = sl_get_u64(&reader);
    if (header.capacity < SL_CAPACITY_MIN || header.capacity > SL_CAPACITY_MAX ||
        (header.capacity & (header.capacity - 1)) != 0 || header.stash_buckets > header.capacity ||
        header.size_bytes > header.capacity * SL_BLOCK_BYTES)
        return fail_malformed();
    *out = header;
    return SL_OK;
}

sl_status sl_header_load(sl_oram *oram) {
    uint8_t bytes[HEADER_BYTES];
    SL_TRY(sl_txn_read(oram->txn, SL_VOLUME_ORAM_MAP, 0, bytes, sizeof bytes));
    return parse_header(bytes, &oram->header);
}

sl_status sl_oram_stored_size(const sl_snapshot *snapshot, uint64_t *size) {
    uint8_t bytes[HEADER_BYTES];
    sl_oram_header header;
    SL_TRY(sl_snapshot_read(snapshot, SL_VOLUME_ORAM_MAP, 0, bytes, sizeof bytes));
    SL_TRY(parse_header(bytes, &header));
    *size = header.size_bytes;
    return SL_OK;
}

sl_status sl_header_save(sl_txn *txn, const sl_oram_header *header) {
    uint8_t block[SL_BLOCK_BYTES] = {0};
    sl_writer writer = sl_writer_of(block, sizeof block);
    sl_put_u32(&writer, header->capacity);
    sl_put_u32(&writer, header->stash_buckets);
    sl_put_u64(&writer, header->size_bytes);
    sl_put_bytes(&writer, header->clean_id, SL_ID_BYTES);
    sl_put_u64(&writer, header->clean_epoch);
    return sl_txn_write(txn, SL_VOLUME_ORAM_MAP, 0, block, sizeof block);
}

sl_status sl_first_block_load(sl_oram *oram) {
    return sl_txn_read(oram->txn, SL_VOLUME_ORAM_MAP, FIRST_BLOCK_OFFSET, oram->first_block,
                       SL_BLOCK_BYTES);
}

sl_status sl_first_block_save(sl_oram *oram) {
    return sl_txn_write(oram->txn, SL_VOLUME_ORAM_MAP, FIRST_BLOCK_OFFSET, oram->first_block,
                        SL_BLOCK_BYTES);
}

typedef struct {
    uint32_t index; /* 0 if the slot is empty */
    uint32_t leaf;
} occupant;

static sl_status read_entry(sl_oram *oram, uint32_t bucket, occupant slots[SL_BUCKET_SLOTS]) {
    uint8_t bytes[ENTRY_BYTES];
    SL_TRY(sl_txn_read(oram->txn, SL_VOLUME_ORAM_MAP, entry_offset(bucket), bytes, sizeof bytes));
    sl_reader reader = sl_reader_of(bytes, sizeof bytes);
    for (unsigned i = 0; i < SL_BUCKET_SLOTS; i++) {
        slots[i].index = sl_get_u32(&reader);
        slots[i].leaf = sl_get_u32(&reader);
        if (slots[i].index >= oram->header.capacity || slots[i].leaf >= sl_leaf_count(oram))
            return fail_malformed();
    }
    return SL_OK;
}

sl_status sl_leaves_load(sl_oram *oram) {
    SL_TRY(sl_leaves_draw(oram)); /* for the blocks that are not stored yet */
    const uint32_t count = sl_tree_buckets(oram) + oram->header.stash_buckets;
    for (uint32_t bucket = 0; bucket < count; bucket++) {
        occupant slots[SL_BUCKET_SLOTS];
        SL_TRY(read_entry(oram, bucket, slots));
        for (unsigned i = 0; i < SL_BUCKET_SLOTS; i++)
            oram->leaves[slots[i].index] = slots[i].leaf;
    }
    return SL_OK;
}

/* A block that was cut off the file goes no further than this. */
sl_status sl_bucket_read(sl_oram *oram, uint32_t bucket, sl_block **list) {
    occupant slots[SL_BUCKET_SLOTS];
    SL_TRY(read_entry(oram, bucket, slots));
    for (unsigned i = 0; i < SL_BUCKET_SLOTS; i++) {
        SL_TRY(sl_block_add(list, slots[i].index, NULL));
        SL_TRY(sl_txn_read(oram->txn, SL_VOLUME_ORAM_SLOTS, slot_offset(bucket, i), (*list)->own,
                           SL_BLOCK_BYTES));
        if (slots[i].index == 0 || slots[i].index >= sl_blocks_for(oram->header.size_bytes))
            sl_free(sl_block_pop(list));
    }
    return SL_OK;
}

sl_status sl_bucket_write(sl_oram *oram, uint32_t bucket, sl_block **list) {
    static const uint8_t zeros[SL_BLOCK_BYTES];
    uint8_t bytes[ENTRY_BYTES];
    sl_writer entry = sl_writer_of(bytes, sizeof bytes);
    for (unsigned i = 0; i < SL_BUCKET_SLOTS; i++) {
        const sl_block *block = *list;
        sl_put_u32(&entry, block ? block->index : 0);
        sl_put_u32(&entry, block ? oram->leaves[block->index] : 0);
        SL_TRY(sl_txn_write(oram->txn, SL_VOLUME_ORAM_SLOTS, slot_offset(bucket, i),
                            block ? block->content : zeros, SL_BLOCK_BYTES));
        if (block)
            sl_free(sl_block_pop(list));
    }
    return sl_txn_write(oram->txn, SL_VOLUME_ORAM_MAP, entry_offset(bucket), bytes, sizeof bytes);
}

/* An overflow takes more buckets. The host would see that, but nothing is lost. */
sl_status sl_stash_write(sl_oram *oram, sl_block **list) {
    uint32_t count = 0;
    for (; count < SL_STASH_BUCKETS || *list; count++)
        SL_TRY(sl_bucket_write(oram, sl_tree_buckets(oram) + count, list));
    oram->header.stash_buckets = count;
    const uint64_t end = (uint64_t)sl_tree_buckets(oram) + count;
    SL_TRY(sl_txn_truncate(oram->txn, SL_VOLUME_ORAM_SLOTS, slot_offset(end, 0)));
    return sl_txn_truncate(oram->txn, SL_VOLUME_ORAM_MAP, entry_offset(end));
}
