/* The two kinds of file that the VFS opens: a main database, and a temporary file. */
#pragma once

#include "sqlite-vfs/vfs/vfs.h"

#define SL_HEADER_BYTES 100 /* of SQLite's header, at the start of the first page */
#define SL_CACHE_CHECK_OFFSET 24
#define SL_CACHE_CHECK_BYTES 16

typedef struct sl_database_file sl_database_file;

/* A back end keeps a database's bytes in a store. database_file.c turns SQLite's calls into these,
 * and makes `peek` and the file controls at any time, and the rest only between `begin` and the
 * last `release`. */
typedef struct {
    /* Start a transaction, and make it one that may write. */
    sl_status (*begin)(sl_database_file *file);
    sl_status (*reserve)(sl_database_file *file);

    uint64_t (*size)(const sl_database_file *file);
    sl_status (*read)(sl_database_file *file, uint64_t offset, void *out, size_t size);
    sl_status (*write)(sl_database_file *file, uint64_t offset, const void *data, size_t size);
    sl_status (*truncate)(sl_database_file *file, uint64_t size);

    /* Commits the changes, if there are any, and waits until they are anchored. */
    sl_status (*commit)(sl_database_file *file);

    /* Discards what was not committed. With `ends`, the transaction is over as well. */
    sl_status (*release)(sl_database_file *file, bool ends);

    /* Gives the bytes by which SQLite decides whether its page cache still holds. */
    sl_status (*check_cache)(sl_database_file *file, void *out);

    /* Gives the file's size, and its header unless that is NULL, outside any transaction. */
    sl_status (*peek)(const sl_snapshot *snapshot, uint64_t *size, void *header);

    /* These carry out the file controls of the same names. All but the last may be NULL. */
    sl_status (*take_turn)(sl_database_file *file);
    sl_status (*end_replay)(sl_database_file *file);
    sl_status (*end_statement)(sl_database_file *file);
    sl_status (*settle)(sl_database_file *file);
    int (*pragma)(sl_database_file *file, char **arguments);
} sl_backend;

extern const sl_backend sl_ordinary_backend;
extern const sl_backend sl_oblivious_backend;

/* What an ordinary connection with a hint must still wait for before it tells anybody. */
typedef struct {
    uint64_t sequence; /* the latest commit that it has seen and that may not be anchored, or 0 */
    bool check;        /* it owes the counter read that `fresh_reads` promises */
    sl_status failure; /* of the wait for its own commit, which settling does not repeat */
    char message[SL_MESSAGE_BYTES];
    bool reported; /* settling has failed, so the debt ends with the snapshot */
} sl_debt;

struct sl_database_file {
    sqlite3_file base;
    const sl_vfs *vfs;
    const char *name; /* SQLite's, with the URI parameters behind it */
    int open_flags;
    sqlite3 **connection;
    sl_vfs_hint *hint;

    /* These are NULL until the file has been attached. open_files.c sets them, under its mutex. */
    const sl_backend *backend;
    sl_store *store;
    sl_oram *oram;
    bool inherited; /* from the parent process, so that it will never be attached */

    int lock;           /* what SQLite believes that it holds */
    bool cache_invalid; /* SQLite's page cache is outdated, and SQLite has not been told yet */
    const char *journal_mode;
    char last_error[SL_MESSAGE_BYTES + 24];

    /* The ordinary back end's. */
    sl_snapshot *snapshot; /* from SHARED on */
    sl_txn *txn;           /* from RESERVED on; with a hint to write, from SHARED on */
    sl_txn *kept_txn;      /* for a replay, until that has ended */
    sl_snapshot *former;   /* what the transaction that is being replayed had */
    sl_debt debt;
    bool write_failed;       /* so that SQLite is rolling back */
    bool freed_space;        /* so that compaction may pay off */
    uint64_t cached_version; /* of the content in SQLite's page cache; 0 before the first read */
    uint8_t cache_check[SL_CACHE_CHECK_BYTES]; /* as SQLite last read or wrote them */

    /* The oblivious back end's, for a connection that gives no hint. */
    sl_oram_terms terms;

    /* These two are under the mutex in open_files.c. */
    sl_database_file *next;
    const sqlite3 *writing_for; /* the connection, while it holds RESERVED */
};

/* database_file.c */
void sl_database_file_open(const sl_vfs *vfs, const char *name, int flags, sl_database_file *file);
sl_patience sl_database_patience(const sl_database_file *file);

static inline bool sl_is_drafting(const sl_database_file *file) {
    return file->hint && file->hint->course >= SL_COURSE_DRAFT && !file->txn;
}

/* open_files.c */
SL_RESULT sl_open_files_init(void);
void sl_open_files_add(sl_database_file *file);
void sl_open_files_remove(sl_database_file *file);
void sl_open_files_attach(sl_database_file *file, sl_attachment attachment);
bool sl_open_files_any_oblivious(void);

/* False if the file's connection is writing to another sealed database. */
bool sl_open_files_start_writing(sl_database_file *file);
void sl_open_files_stop_writing(sl_database_file *file);

/* pragma.c: SQLITE_FCNTL_PRAGMA. */
int sl_database_pragma(sl_database_file *file, char **arguments);
int sl_oblivious_pragma(sl_database_file *file, char **arguments);

static inline sl_oram_terms *sl_terms_of(sl_database_file *file) {
    return file->hint ? &file->hint->terms : &file->terms;
}

/* temp_file.c */
int sl_temp_file_open(const sl_vfs *vfs, sqlite3_file *file);

/* vfs.c: turns a status into SQLite's result code, and tells the VFS's owner of a failure. */
int sl_vfs_result(const sl_vfs *vfs, sl_status status);

/* SQLite's allocator, which a server meters. */
const sl_heap *sl_sqlite_heap(void);

/* What both kinds answer alike. Durability comes from the commit, never from xSync. */
int sl_sync_nothing(sqlite3_file *file, int flags);
int sl_nobody_reserved(sqlite3_file *file, int *reserved);
int sl_sector_size(sqlite3_file *file);
int sl_device_characteristics(sqlite3_file *file);
