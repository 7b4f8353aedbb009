#include "server/keyed/converter.h"

#include "server/limits/meter.h"
#include "server/wire/native.h"

/* Some versions of SQLite say that a statement uses the primary key, whatever it selects. */
#define DECLARATION                                                                \
    "CREATE TABLE x(sealite_sealed, sealite_number HIDDEN, sealite_value HIDDEN, " \
    "sealite_row HIDDEN, sealite_plain PRIMARY KEY%s) WITHOUT ROWID"
#define SEALED_COLUMN 0
#define FIRST_ARGUMENT 1

typedef struct {
    sqlite3_vtab_cursor base;
    sl_writer result;
    bool seals;
    bool ended;
} cursor;

static int connect_table(sqlite3 *db, void *context, int count, const char *const *arguments,
                         sqlite3_vtab **out, char **error) {
    (void)count, (void)error;
    char *declaration = sqlite3_mprintf(DECLARATION, ((sl_converter *)context)->columns);
    const int code = sl_own_table_open(db, context, arguments, SL_CONVERTER, declaration,
                                       sizeof(sl_own_table), out);
    sqlite3_free(declaration);
    return code;
}

static int plan_use(sqlite3_vtab *table, sqlite3_index_info *plan) {
    (void)table;
    plan->idxNum = (int)(plan->colUsed >> SEALED_COLUMN & 1);
    return sl_own_table_take_arguments(plan, FIRST_ARGUMENT);
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    cursor *one = sl_meter_zeroed(sizeof *one);
    if (!one)
        return SQLITE_NOMEM;
    one->result = sl_meter_writer();
    *out = &one->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    sl_writer_free(&((cursor *)base)->result);
    sl_meter_free(base);
    return SQLITE_OK;
}

static sl_status convert(cursor *one, sqlite3_value **arguments) {
    const sl_converter *converter = ((sl_own_table *)one->base.pVtab)->context;
    const sl_column_cipher *cipher = NULL;
    SL_TRY(converter->find(converter->context, sqlite3_value_int64(arguments[0]), &cipher));
    return (one->seals ? sl_cipher_seal : sl_cipher_unseal)(cipher, arguments[1], &one->result);
}

static int start(sqlite3_vtab_cursor *base, int seals, const char *unused, int count,
                 sqlite3_value **arguments) {
    (void)unused;
    cursor *one = (cursor *)base;
    one->seals = seals;
    one->ended = false;
    return count < 2 ? SQLITE_ERROR : sl_own_table_result(convert(one, arguments));
}

static int advance(sqlite3_vtab_cursor *base) {
    ((cursor *)base)->ended = true;
    return SQLITE_OK;
}

static int has_ended(sqlite3_vtab_cursor *base) {
    return ((cursor *)base)->ended;
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    (void)column;
    const cursor *one = (cursor *)base;
    const sl_writer *result = &one->result;
    if (result->size == 0)
        return SQLITE_OK;
    if (!one->seals)
        return sl_give_native(context, sl_reader_of(result->data, result->size)) ? SQLITE_OK
                                                                                 : SQLITE_MISMATCH;
    sqlite3_result_blob64(context, result->data, result->size, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

SL_OWN_MODULE(sl_own_table_close, NULL);

sl_status sl_converter_create(sqlite3 *db, sl_converter *converter) {
    SL_TRY(sl_sql_result(db, sqlite3_create_module(db, SL_CONVERTER, &module, converter)));
    return sl_sql_run(db, "CREATE VIRTUAL TABLE temp." SL_CONVERTER " USING " SL_CONVERTER);
}
