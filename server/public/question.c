/* The virtual table that asks the host. Its question is the text `table WHERE column op constant
 * AND ...`, which EXPLAIN QUERY PLAN shows. The constants' values are its other arguments. */
#include "common/socket.h"
#include "server/engine/database.h"
#include "server/limits/meter.h"
#include "server/public/filter.h"
#include "server/public/host.h"
#include "server/wire/native.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECLARATION                                                                              \
    "CREATE TABLE x(sealite_first HIDDEN PRIMARY KEY, sealite_last HIDDEN, sealite_question "    \
    "HIDDEN, sealite_1 HIDDEN, sealite_2 HIDDEN, sealite_3 HIDDEN, sealite_4 HIDDEN, sealite_5 " \
    "HIDDEN, sealite_6 HIDDEN, sealite_7 HIDDEN, sealite_8 HIDDEN) WITHOUT ROWID"
#define FIRST_COLUMN 0
#define QUESTION_COLUMN 2
#define PATIENCE_MS 5000
#define ROWIDS_MAX 262144

typedef struct {
    sqlite3_vtab_cursor base;
    bool is_answered; /* or else there is one range, of all rows */
    int64_t *rowids;
    size_t count;
    size_t next;
} cursor;

static int connect_table(sqlite3 *db, void *filter, int count, const char *const *arguments,
                         sqlite3_vtab **out, char **error) {
    (void)count, (void)error;
    return sl_own_table_open(db, filter, arguments, SL_HOST_TABLE, DECLARATION,
                             sizeof(sl_own_table), out);
}

static int plan_use(sqlite3_vtab *table, sqlite3_index_info *plan) {
    (void)table;
    for (int i = 0; i < plan->nConstraint && !plan->idxStr; i++) {
        sqlite3_value *question = NULL;
        if (plan->aConstraint[i].iColumn == QUESTION_COLUMN &&
            sqlite3_vtab_rhs_value(plan, i, &question) == SQLITE_OK)
            plan->idxStr = sqlite3_mprintf("ask the host for %s", sqlite3_value_text(question));
    }
    plan->needToFreeIdxStr = true;
    return sl_own_table_take_arguments(plan, QUESTION_COLUMN);
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    *out = sl_meter_zeroed(sizeof(cursor));
    return *out ? SQLITE_OK : SQLITE_NOMEM;
}

static const sl_filter *filter_of(const sqlite3_vtab_cursor *base) {
    return ((sl_own_table *)base->pVtab)->context;
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    filter_of(base)->hint->spares_cache = false;
    sl_meter_free(((cursor *)base)->rowids);
    sl_meter_free(base);
    return SQLITE_OK;
}

/* Leaves `out` empty unless each column is public in this snapshot. */
static sl_status put_question(sl_access *access, const sl_writer *classes, int count,
                              sqlite3_value **arguments, sl_writer *out) {
    const char *text = (const char *)sqlite3_value_text(arguments[0]);
    sl_scan scan = sl_scan_of(text ? text : "");
    const sl_token table = sl_scan_take(&scan);
    const size_t start = sl_host_begin_message(out, 'Q');
    sl_put_u64(out, sl_snapshot_version(sl_database_snapshot(access->db), SL_VOLUME_DATABASE));
    sl_class_entry entry = {0};
    for (int i = 1; i < count; i++) {
        scan.at = sl_token_find(scan.at, "where and");
        (void)sl_scan_take(&scan);
        entry = sl_filter_find(classes, table, sl_scan_take(&scan));
        if (!entry.table)
            break;
        if (i == 1)
            sl_put_string(out, entry.table);
        sl_put_string(out, entry.column);
        sl_put_bytes(out, scan.at.text, strspn(scan.at.text, "=<>!"));
        sl_put_u8(out, 0);
        sl_put_native_field(out, arguments[i]);
    }
    sl_host_end_message(out, start);
    if (!entry.table)
        out->size = 0;
    return out->failed ? sl_fail_nomem() : SL_OK;
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static sl_status exchange(int fd, const sl_writer *question, const atomic_bool *cancelled,
                          cursor *answer) {
    uint8_t header[4];
    SL_TRY(sl_socket_send(fd, question->data, question->size));
    SL_TRY(sl_socket_receive(fd, header, sizeof header));
    sl_reader reader = sl_reader_of(header, sizeof header);
    const size_t count = sl_get_u32(&reader);
    const size_t size = count * sizeof *answer->rowids;
    int64_t *rowids = answer->rowids = count <= ROWIDS_MAX ? sl_meter_resize(NULL, size + 1) : NULL;
    if (!rowids)
        return SL_FULL;
    for (size_t total = 0, done = 0; total < size; total += done)
        SL_TRY(*cancelled
                   ? SL_BUSY
                   : sl_socket_receive_some(fd, (uint8_t *)rowids + total, size - total, &done));
    reader = sl_reader_of(rowids, size);
    for (size_t i = 0; i < count; i++)
        rowids[i] = (int64_t)sl_get_u64(&reader);
    qsort(rowids, count, sizeof *rowids, by_value);
    answer->count = count;
    return SL_OK;
}

/* What a transaction writes must not depend on the host. And the copy has only anchored states. */
static bool may_ask(const sl_filter *filter) {
    sqlite3 *db = filter->access->db;
    sl_txn *turn = NULL;
    (void)sqlite3_file_control(db, "main", SL_FCNTL_TXN, (void *)&turn);
    return !turn && sl_database_snapshot(db) &&
           (sqlite3_get_autocommit(db) || *filter->read_only ||
            sqlite3_db_readonly(db, "main") == 1);
}

static int start(sqlite3_vtab_cursor *base, int number, const char *shown, int count,
                 sqlite3_value **arguments) {
    (void)number, (void)shown;
    cursor *answer = (cursor *)base;
    const sl_filter *filter = filter_of(base);
    sl_access *access = filter->access;
    sl_meter_free(answer->rowids);
    *answer = (cursor){.base = *base, .count = 1};
    if (count < 2 || !may_ask(filter))
        return SQLITE_OK;
    sl_writer classes = sl_meter_writer();
    sl_writer question = sl_meter_writer();
    sl_status status = sl_classes_read(sl_database_snapshot(access->db), &classes);
    if (status == SL_OK)
        status = put_question(access, &classes, count, arguments, &question);
    int fd = -1;
    if (status == SL_OK && question.size > 0 &&
        sl_host_connect(SL_HOST_QUESTION, PATIENCE_MS, &fd) == SL_OK) {
        sl_meter_watch_values(false); /* the answer is no value */
        answer->is_answered = exchange(fd, &question, access->cancelled, answer) == SL_OK;
        sl_meter_watch_values(true);
        close(fd);
        filter->hint->spares_cache = answer->is_answered; /* the enclave's memory is the point */
    }
    sl_writer_free(&classes);
    sl_writer_free(&question);
    return sl_own_table_result(status);
}

static int advance(sqlite3_vtab_cursor *base) {
    cursor *answer = (cursor *)base;
    do
        answer->next++;
    while (answer->next < answer->count &&
           answer->rowids[answer->next] == answer->rowids[answer->next - 1]);
    return SQLITE_OK;
}

static int has_ended(sqlite3_vtab_cursor *base) {
    return ((cursor *)base)->next >= ((cursor *)base)->count;
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    const cursor *answer = (cursor *)base;
    sqlite3_result_int64(context, answer->is_answered      ? answer->rowids[answer->next]
                                  : column == FIRST_COLUMN ? INT64_MIN
                                                           : INT64_MAX);
    return SQLITE_OK;
}

SL_OWN_MODULE(sl_own_table_close, NULL);

sl_status sl_filter_attach(sl_filter *filter) {
    sl_access *access = filter->access;
    SL_TRY(sl_sql_result(access->db,
                         sqlite3_create_module(access->db, SL_HOST_TABLE, &module, filter)));
    access->runs_own_sql = access->has_own_tables = true;
    const sl_status status =
        sl_sql_run(access->db, "CREATE VIRTUAL TABLE temp." SL_HOST_TABLE " USING " SL_HOST_TABLE);
    access->runs_own_sql = false;
    return status;
}
