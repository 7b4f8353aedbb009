/* SEALITE PROTECT, which puts columns under a cipher, under another, or under none; and SEALITE
 * PURGE, which removes what is left of their old values. */
#include "server/admin/commands.h"
#include "server/admin/reply.h"
#include "server/columns/reclass.h"
#include "server/keyed/converter.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define VALUES_BETWEEN_REPORTS 65536

enum {
    OLD,
    NEW,
};

typedef struct {
    const char *table;
    uint8_t digest[SL_DIGEST_BYTES];
    const char *column;
    sl_reader ciphers[2]; /* empty for none */
    const char *label;
} item;

typedef struct {
    sl_session *session;
    sl_reclass change;
    sl_converter converter;
    item *items;
    size_t count;

    /* Of the column that is being converted. */
    sl_table table;
    sl_column_cipher ciphers[2];
    char *name;
    uint64_t values;
} protection;

static sl_status send_row(sl_session *session, const char *kind, const char *name,
                          const char *detail) {
    sl_writer *row = sl_reply_begin_row(session->wire, 3);
    sl_put_text_value(row, kind);
    sl_put_text_value(row, name);
    sl_put_text_value(row, detail);
    return sl_reply_send_row(session);
}

static sl_status report(const protection *run) {
    char count[24];
    (void)snprintf(count, sizeof count, "%" PRIu64, run->values);
    return send_row(run->session, "progress", run->name, count);
}

static sl_status find_cipher(void *context, int64_t number, const sl_column_cipher **out) {
    protection *run = context;
    *out = &run->ciphers[number != OLD];
    const bool is_last = number != OLD || !run->ciphers[NEW].handle;
    return is_last && ++run->values % VALUES_BETWEEN_REPORTS == 0 ? report(run) : SL_OK;
}

static const char *obstacle_to_sealing(const protection *run, const sl_column *column) {
    if (column == run->table.rowid)
        return "is the rowid; declare it INT PRIMARY KEY instead";
    if (column->is_generated)
        return "is generated";
    if (run->table.is_strict && strcasecmp(column->type, "any") != 0)
        return "is in a STRICT table, where only a column of type ANY can be keyed";
    if (sl_cipher_is_deterministic(&run->ciphers[NEW]) &&
        !sl_is_binary_collation(column->collation))
        return "has a collation, which deterministic values cannot keep";
    return NULL;
}

static sl_status check_column(const protection *run, const sl_column *column) {
    if (run->ciphers[OLD].handle)
        SL_TRY(sl_cipher_expect(&run->ciphers[OLD], &run->table, column));
    else if (column->keyed.size)
        return sl_fail(SL_INVALID, "%s is keyed already", run->name);
    const char *obstacle = run->ciphers[NEW].handle ? obstacle_to_sealing(run, column) : NULL;
    return obstacle ? sl_fail(SL_INVALID, "%s %s", run->name, obstacle) : SL_OK;
}

/* SQLite documents this way to add or drop a CHECK. */
static sl_status replace_constraint(const protection *run, const item *one, sl_token old) {
    const char *sql = run->table.sql;
    const char *start =
        old.text - (old.size && old.text[-1] == ' ' && strchr(" ,)\n\r\t", old.text[old.size]));
    char *constraint = run->ciphers[NEW].handle
                           ? sl_cipher_constraint(&run->ciphers[NEW], one->column, one->label)
                           : NULL; /* a lack of memory has left a mark */
    const sl_status status =
        sl_sql_run(run->change.db,
                   "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = '%.*q%q%q' "
                   "WHERE type = 'table' AND name = %Q; PRAGMA writable_schema = RESET",
                   (int)(start - sql), sql, constraint ? constraint : "", old.text + old.size,
                   run->table.name);
    sqlite3_free(constraint);
    return status;
}

/* Only who has a cipher can take it off the list, and only once no column has it. */
static sl_status list_ciphers(protection *run) {
    const sl_column_cipher *ciphers = run->ciphers;
    int64_t uses = 0;
    if (ciphers[OLD].handle) {
        SL_TRY(sl_sql_each(
            run->change.db, sl_keep_number, &uses,
            "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND instr(sql, %Q)",
            ciphers[OLD].header_sql));
        sl_classes_set(&run->change.classes, (sl_class_entry){SL_KEYED_ENTRY, ciphers[OLD].name},
                       uses > 0);
    }
    if (ciphers[NEW].handle)
        sl_classes_set(&run->change.classes, (sl_class_entry){SL_KEYED_ENTRY, ciphers[NEW].name},
                       true);
    return SL_OK;
}

static sl_status convert(protection *run, const item *one) {
    sl_column *column = NULL;
    SL_TRY(sl_table_read(run->change.db, one->table, &run->table));
    SL_TRY(sl_table_column(&run->table, one->column, &column));
    run->name = sqlite3_mprintf("%s.%s", run->table.name, column->name);
    for (int i = OLD; i <= NEW; i++) {
        if (one->ciphers[i].left > 0)
            SL_TRY(sl_cipher_open(one->ciphers[i], &run->ciphers[i]));
        run->ciphers[i].affinity = column->affinity;
    }
    SL_TRY(check_column(run, column));
    const bool had = run->ciphers[OLD].handle;
    const bool has = run->ciphers[NEW].handle;
    SL_TRY(sl_sql_run(run->change.db,
                      "UPDATE OR ABORT main.\"%w\" AS t SET \"%w\" = %s%st.\"%w\"%s%s",
                      run->table.name, column->name,
                      has ? "(SELECT sealite_sealed FROM temp." SL_CONVERTER "(1, " : "",
                      had ? "(SELECT sealite_plain FROM temp." SL_CONVERTER "(0, " : "",
                      column->name, had ? "))" : "", has ? "))" : ""));
    SL_TRY(report(run));
    SL_TRY(replace_constraint(run, one, column->keyed));
    SL_TRY(list_ciphers(run));
    return sl_reclass_audit(&run->change,
                            !had  ? "column protect"
                            : has ? "column rotate"
                                  : "column unprotect",
                            run->table.name, column->name);
}

static void forget_column(protection *run) {
    sl_table_free(&run->table);
    sl_cipher_close(&run->ciphers[OLD]);
    sl_cipher_close(&run->ciphers[NEW]);
    sqlite3_free(run->name);
    run->name = NULL;
    run->values = 0;
}

/* Gathers each table's name and text, which the client is to pin. */
static sl_status gather_text(protection *run, const item *one, sl_writer *texts) {
    SL_TRY(sl_table_read(run->change.db, one->table, &run->table));
    sl_put_string(texts, run->table.name);
    sl_put_string(texts, run->table.sql);
    forget_column(run);
    return texts->failed ? sl_fail_nomem() : SL_OK;
}

static sl_status protect(protection *run, sl_writer *texts) {
    sl_session *session = run->session;
    const item *end = run->items + run->count;
    SL_TRY(sl_reclass_begin(&run->change, &session->own.access, session->own.hint.patience));
    for (const item *one = run->items; one < end; one++) {
        bool matches = false;
        SL_TRY(sl_table_matches(run->change.db, one->table, one->digest, &matches));
        if (!matches)
            return sl_fail(SL_INVALID, "the table %s is missing, or has just changed", one->table);
    }
    SL_TRY(sl_converter_create(run->change.db, &run->converter));
    SL_REPLY_COLUMNS(session->wire, "kind", "name", "detail");
    for (const item *one = run->items; one < end; one++) {
        SL_TRY(convert(run, one));
        forget_column(run);
    }
    for (const item *one = run->items; one < end; one++)
        if (one == run->items || strcmp(one->table, one[-1].table) != 0)
            SL_TRY(gather_text(run, one, texts));
    SL_TRY(sl_reclass_commit(&run->change));
    for (sl_reader rest = sl_reader_of(texts->data, texts->size); rest.left > 0;) {
        const char *name = sl_get_string(&rest);
        SL_TRY(send_row(session, "table", name, sl_get_string(&rest)));
    }
    return SL_OK;
}

static item take_item(sl_request *request) {
    item one = {.table = sl_take_text(request)};
    sl_take_bytes(request, one.digest, sizeof one.digest);
    one.column = sl_take_text(request);
    for (int i = OLD; i <= NEW; i++)
        if (!sl_scan_accept(&request->arguments, "none"))
            one.ciphers[i] = sl_take_hex(request);
    if (one.ciphers[NEW].left > 0)
        one.label = sl_take_text(request);
    else
        request->arguments.failed |=
            !one.ciphers[OLD].left || !sl_scan_accept(&request->arguments, "none");
    return one;
}

sl_status sl_admin_protect(sl_request *request) {
    protection run = {.session = request->session,
                      .converter = {.find = find_cipher, .context = &run}};
    sl_writer items = sl_meter_writer();
    sl_writer texts = sl_meter_writer();
    do {
        const item one = take_item(request);
        sl_put_bytes(&items, &one, sizeof one);
    } while (sl_request_has_more(request));
    run.items = (item *)items.data;
    run.count = items.size / sizeof *run.items;
    sl_status status = items.failed ? sl_fail_nomem() : sl_request_done(request);
    if (status == SL_OK)
        status = protect(&run, &texts);
    sl_reclass_end(&run.change);
    forget_column(&run);
    sl_writer_free(&items);
    sl_writer_free(&texts);
    return status;
}

static sl_status drop_samples(sqlite3 *db) {
    for (int kind = 2; kind <= 4; kind++) {
        int64_t exists = 0;
        SL_TRY(sl_sql_each(db, sl_keep_number, &exists,
                           "SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_stat%d'", kind));
        if (exists)
            SL_TRY(sl_sql_run(db, "DELETE FROM sqlite_stat%d", kind));
    }
    return SL_OK;
}

/* Even with secure_delete, SQLite leaves copies of rows in the pages that they have moved from. */
sl_status sl_admin_purge(sl_request *request) {
    SL_TRY(sl_request_done(request));
    sl_session *session = request->session;
    sl_reclass change;
    sl_status status = sl_reclass_begin(&change, &session->own.access, session->own.hint.patience);
    if (status == SL_OK)
        status = drop_samples(change.db);
    if (status == SL_OK)
        status = sl_sql_run(change.db, "COMMIT; VACUUM");
    sl_reclass_end(&change);
    return status;
}
