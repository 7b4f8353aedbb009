/* The process's open database files, for the questions that no one file can answer: whether its
 * connection is writing to another, whether a fork has carried it into a child, and whether a
 * temporary file may belong to an oblivious database. */
#include "sqlite-vfs/vfs/files.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sl_database_file *files;
static atomic_uint oblivious_count;

static void lock_list(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock_list(void) {
    pthread_mutex_unlock(&mutex);
}

/* Parent and child would write to the same free blocks. So the child lets go of the store without
 * touching it, since even a rollback writes. */
static void disown_in_child(void) {
    for (sl_database_file *file = files; file; file = file->next) {
        file->inherited = true;
        file->backend = NULL;
        file->store = NULL;
        file->oram = NULL;
        file->snapshot = NULL;
        file->txn = NULL;
        file->writing_for = NULL;
    }
    oblivious_count = 0;
    unlock_list();
}

sl_status sl_open_files_init(void) {
    static bool watching_forks;
    if (!watching_forks && pthread_atfork(lock_list, unlock_list, disown_in_child) != 0)
        return sl_fail_nomem();
    watching_forks = true;
    return SL_OK;
}

void sl_open_files_add(sl_database_file *file) {
    lock_list();
    file->next = files;
    files = file;
    unlock_list();
}

void sl_open_files_remove(sl_database_file *file) {
    lock_list();
    sl_database_file **link = &files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    oblivious_count -= file->oram != NULL;
    unlock_list();
}

void sl_open_files_attach(sl_database_file *file, sl_attachment attachment) {
    lock_list();
    file->backend = attachment.oram ? &sl_oblivious_backend : &sl_ordinary_backend;
    file->store = attachment.store;
    file->oram = attachment.oram;
    file->terms.budget = attachment.budget;
    oblivious_count += file->oram != NULL;
    unlock_list();
}

bool sl_open_files_any_oblivious(void) {
    return oblivious_count > 0;
}

bool sl_open_files_start_writing(sl_database_file *file) {
    if (!file->connection)
        return true;
    lock_list();
    const sl_database_file *other = files;
    while (other && other->writing_for != *file->connection)
        other = other->next;
    if (!other)
        file->writing_for = *file->connection;
    unlock_list();
    return !other;
}

void sl_open_files_stop_writing(sl_database_file *file) {
    if (!file->writing_for)
        return;
    lock_list();
    file->writing_for = NULL;
    unlock_list();
}
