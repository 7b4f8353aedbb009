/* The oblivious back end, which keeps the database in an ORAM.
 *
 * Every transaction has the writer's turn, and sees only what is anchored, so there is nothing to
 * settle. SQLite's cache is emptied between statements, since its hits would show. SQLite tells a
 * VFS nothing of statements: unless the connection does, by SL_FCNTL_END_STATEMENT, a whole
 * transaction is padded as one. */
#include "sqlite-vfs/vfs/files.h"

#include <string.h>

static void empty_cache(sl_database_file *file) {
    if (file->connection) /* unlike a failed check of the cache, this restarts no backup */
        (void)sqlite3_db_release_memory(*file->connection);
    else
        file->cache_invalid = true;
}

static sl_status begin(sl_database_file *file) {
    const sl_patience patience = sl_database_patience(file);
    if (patience.cancelled && sl_store_turn_stats(file->store).holder == patience.cancelled)
        return sl_fail(SL_BUSY, "this session's own transaction or cursor has the turn");
    if (file->hint && file->hint->fresh_reads)
        SL_TRY(sl_store_check(file->store));
    SL_TRY(sl_oram_begin(file->oram, patience, sl_sqlite_heap(), sl_terms_of(file)));
    empty_cache(file);
    return SL_OK;
}

static sl_status reserve(sl_database_file *file) {
    (void)file;
    return SL_OK;
}

static sl_status release(sl_database_file *file, bool ends) {
    file->cache_invalid |= sl_oram_discard(file->oram);
    return ends ? sl_oram_end(file->oram) : SL_OK;
}

static sl_status end_statement(sl_database_file *file) {
    /* Pages that the statement has changed leave the cache too. A write that fails says so. */
    if (file->connection)
        (void)sqlite3_db_cacheflush(*file->connection);
    empty_cache(file);
    return sl_oram_end_statement(file->oram);
}

static uint64_t size_of(const sl_database_file *file) {
    return sl_oram_size(file->oram);
}

static sl_status read_at(sl_database_file *file, uint64_t offset, void *out, size_t size) {
    return sl_oram_read(file->oram, offset, out, size);
}

static sl_status write_at(sl_database_file *file, uint64_t offset, const void *data, size_t size) {
    return sl_oram_write(file->oram, offset, data, size);
}

static sl_status truncate_to(sl_database_file *file, uint64_t size) {
    return sl_oram_truncate(file->oram, size);
}

static sl_status commit(sl_database_file *file) {
    const bool changes = sl_oram_has_changes(file->oram);
    SL_TRY(sl_oram_commit(file->oram));
    if (file->hint)
        file->hint->commits += changes;
    return SL_OK;
}

static sl_status check_cache(sl_database_file *file, void *out) {
    if (file->lock > SQLITE_LOCK_SHARED) { /* under exclusive locking, after an error */
        file->cache_invalid |= sl_oram_discard(file->oram);
        SL_TRY(sl_oram_recover(file->oram));
    }
    return read_at(file, SL_CACHE_CHECK_OFFSET, out, SL_CACHE_CHECK_BYTES);
}

/* The header cannot be read outside a transaction, and SQLite does without it. */
static sl_status peek(const sl_snapshot *snapshot, uint64_t *size, void *header) {
    if (!header)
        return sl_oram_stored_size(snapshot, size);
    memset(header, 0, SL_HEADER_BYTES);
    return SL_OK;
}

const sl_backend sl_oblivious_backend = {
    .begin = begin,
    .reserve = reserve,
    .size = size_of,
    .read = read_at,
    .write = write_at,
    .truncate = truncate_to,
    .commit = commit,
    .release = release,
    .check_cache = check_cache,
    .peek = peek,
    .end_statement = end_statement,
    .pragma = sl_oblivious_pragma,
};
