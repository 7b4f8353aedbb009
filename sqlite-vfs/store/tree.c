#include "sqlite-vfs/store/tree.h"

#include <assert.h>

/* Which child of a node at `level` leads to block `index`. */
static size_t child_of(uint64_t index, unsigned level) {
    return index / sl_tree_span(level - 1) % SL_FANOUT;
}

static sl_ref get_child(const uint8_t *node, size_t child) {
    sl_ref ref;
    sl_reader reader = sl_reader_of(node + child * SL_REF_BYTES, SL_REF_BYTES);
    sl_get_ref(&reader, &ref);
    return ref;
}

static void set_child(uint8_t *node, size_t child, const sl_ref *ref) {
    sl_writer writer = sl_writer_of(node + child * SL_REF_BYTES, SL_REF_BYTES);
    sl_put_ref(&writer, ref);
}

static bool is_empty(const uint8_t *node) {
    for (size_t child = 0; child < SL_FANOUT; child++)
        if (get_child(node, child).address != 0)
            return false;
    return true;
}

/* Steps from the node `ref`, of `level`, to its child on the way to block `index`. */
static sl_status descend(sl_blocks *blocks, sl_ref *ref, unsigned level, uint64_t index) {
    uint8_t bytes[SL_REF_BYTES];
    SL_TRY(sl_blocks_read(blocks, ref, child_of(index, level) * SL_REF_BYTES, bytes, sizeof bytes));
    *ref = get_child(bytes, 0);
    return SL_OK;
}

sl_status sl_tree_find(sl_blocks *blocks, const sl_tree *tree, uint64_t index, unsigned level,
                       sl_ref *ref) {
    const bool inside = level <= tree->height && index < sl_tree_span(tree->height);
    *ref = inside ? tree->root : (sl_ref){0};
    for (unsigned at = tree->height; at > level && ref->address != 0; at--)
        SL_TRY(descend(blocks, ref, at, index));
    return SL_OK;
}

sl_status sl_tree_next(sl_blocks *blocks, const sl_tree *tree, uint64_t *index, sl_ref *ref) {
    while (*index < sl_tree_span(tree->height)) {
        unsigned level = tree->height;
        for (*ref = tree->root; level > 0 && ref->address != 0; level--)
            SL_TRY(descend(blocks, ref, level, *index));
        if (ref->address != 0)
            return SL_OK;
        *index = (*index / sl_tree_span(level) + 1) * sl_tree_span(level);
    }
    *index = SL_VOLUME_MAX_BLOCKS;
    *ref = (sl_ref){0};
    return SL_OK;
}

static sl_status merge_node(sl_blocks *blocks, sl_ref *ref, unsigned level,
                            const sl_change *changes, size_t count) {
    if (level == 0) {
        assert(count == 1);
        *ref = changes[0].ref;
        return SL_OK;
    }
    uint8_t node[SL_BLOCK_BYTES];
    SL_WIPE_ON_EXIT(node);
    SL_TRY(sl_blocks_read(blocks, ref, 0, node, sizeof node));
    for (size_t first = 0, end = 0; first < count; first = end) {
        const size_t child = child_of(changes[first].block_id, level);
        while (end < count && child_of(changes[end].block_id, level) == child)
            end++;
        sl_ref child_ref = get_child(node, child);
        SL_TRY(merge_node(blocks, &child_ref, level - 1, changes + first, end - first));
        set_child(node, child, &child_ref);
    }
    SL_TRY(sl_space_drop(blocks->space, ref));
    *ref = (sl_ref){0};
    if (is_empty(node))
        return SL_OK;
    return sl_blocks_write(blocks, node, ref);
}

static sl_status grow(sl_blocks *blocks, sl_tree *tree) {
    tree->height++;
    if (tree->root.address == 0)
        return SL_OK;
    uint8_t node[SL_BLOCK_BYTES] = {0};
    SL_WIPE_ON_EXIT(node);
    set_child(node, 0, &tree->root);
    SL_TRY(sl_blocks_write(blocks, node, &tree->root));
    return sl_blocks_flush(blocks);
}

sl_status sl_tree_merge(sl_blocks *blocks, sl_tree *tree, const sl_change *changes, size_t count) {
    if (count == 0)
        return SL_OK;
    const uint64_t last_index = sl_block_id_index(changes[count - 1].block_id);
    while (tree->height == 0 || last_index >= sl_tree_span(tree->height))
        SL_TRY(grow(blocks, tree));
    SL_TRY(merge_node(blocks, &tree->root, tree->height, changes, count));
    if (tree->root.address == 0)
        tree->height = 0;
    return sl_blocks_flush(blocks);
}

static sl_status walk(sl_blocks *blocks, sl_tree_item item, sl_tree_visitor visit, void *context) {
    if (item.ref.address == 0)
        return SL_OK;
    if (item.level == 0)
        return visit(context, &item);

    uint8_t node[SL_BLOCK_BYTES];
    SL_WIPE_ON_EXIT(node);
    const sl_status status = sl_blocks_fetch(blocks, &item.ref, node);
    if (status != SL_OK && status != SL_TAMPER)
        return status;
    item.damaged = status == SL_TAMPER;
    SL_TRY(visit(context, &item));
    for (size_t child = 0; child < SL_FANOUT && !item.damaged; child++) {
        const sl_tree_item below = {
            .ref = get_child(node, child),
            .level = item.level - 1,
            .first_index = item.first_index + child * sl_tree_span(item.level - 1),
        };
        SL_TRY(walk(blocks, below, visit, context));
    }
    return SL_OK;
}

sl_status sl_tree_walk(sl_blocks *blocks, const sl_tree *tree, sl_tree_visitor visit,
                       void *context) {
    return walk(blocks, (sl_tree_item){.ref = tree->root, .level = tree->height}, visit, context);
}
