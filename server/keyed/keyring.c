#include "server/keyed/keyring.h"

#include "server/columns/reclass.h"
#include "server/limits/meter.h"

#include <string.h>

static sl_status fail_malformed(void) {
    return sl_fail(SL_INVALID, "the option sealite.keys is malformed");
}

static sl_status read_pin(sl_keyring *keyring, sl_reader *given) {
    const char *name = sl_get_string(given);
    const sl_reader digest = sl_get_slice(given, SL_DIGEST_BYTES);
    unsigned count = sl_get_u16(given);
    if (count == 0 || sl_keyring_pin(keyring, sl_token_of(name)))
        return fail_malformed();
    sl_pin *pin = &keyring->pins[keyring->pin_count++];
    *pin = (sl_pin){.name = name, .digest = digest.at};
    for (; count > 0; count--) {
        const char *column = sl_get_string(given);
        const sl_reader bytes = sl_get_slice(given, SL_CIPHER_BYTES);
        if (given->failed)
            return fail_malformed();
        sl_column_key *key = &keyring->keys[keyring->key_count++];
        *key = (sl_column_key){.pin = pin, .column = column};
        SL_TRY(sl_cipher_open(bytes, &key->cipher));
    }
    return SL_OK;
}

sl_status sl_keyring_parse(sl_token hex, sl_keyring **out) {
    sl_keyring *keyring = *out = sl_meter_zeroed(sizeof *keyring);
    if (!keyring)
        return sl_fail_nomem();
    const size_t size = hex.size / 2;
    const size_t most = size / SL_CIPHER_BYTES + 1; /* of keys, and so of pins */
    keyring->given = sl_meter_writer();
    keyring->pins = sl_meter_zeroed(most * sizeof *keyring->pins);
    keyring->keys = sl_meter_zeroed(most * sizeof *keyring->keys);
    uint8_t *bytes = sl_put_space(&keyring->given, size + 1);
    if (!keyring->pins || !keyring->keys || !bytes)
        return sl_fail_nomem();
    if (size == 0 || !sl_from_hex(bytes, size, hex.text, hex.size))
        return fail_malformed();
    for (sl_reader given = sl_reader_of(bytes, size); given.left > 0;)
        SL_TRY(read_pin(keyring, &given));
    return SL_OK;
}

void sl_keyring_free(sl_keyring *keyring) {
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->pin_count; i++)
        sl_table_free(&keyring->pins[i].stored);
    for (size_t i = 0; i < keyring->key_count; i++)
        sl_cipher_close(&keyring->keys[i].cipher);
    sqlite3_free(keyring->converter.columns);
    sl_writer_free(&keyring->given);
    sl_meter_free(keyring->pins);
    sl_meter_free(keyring->keys);
    sl_meter_free(keyring);
}

sl_pin *sl_keyring_pin(const sl_keyring *keyring, sl_token name) {
    for (size_t i = 0; keyring && i < keyring->pin_count; i++)
        if (sl_token_names(name, keyring->pins[i].name))
            return &keyring->pins[i];
    return NULL;
}

const sl_column_cipher *sl_keyring_cipher(const sl_keyring *keyring, const sl_column *column) {
    return column->number ? &keyring->keys[column->number - 1].cipher : NULL;
}

sl_status sl_keyring_hold(sl_keyring *keyring) {
    if (!keyring || !keyring->watch || sqlite3_stmt_busy(keyring->watch))
        return SL_OK;
    sl_access *access = keyring->access;
    const bool was_own = access->runs_own_sql;
    access->runs_own_sql = true;
    const sl_status status = sl_sql_result(access->db, sqlite3_step(keyring->watch));
    access->runs_own_sql = was_own;
    /* A transaction or a running statement keeps the snapshot by itself. */
    if (status != SL_OK || !sqlite3_get_autocommit(access->db) || access->stepping)
        sl_keyring_let_go(keyring);
    return status;
}

void sl_keyring_let_go(sl_keyring *keyring) {
    if (keyring)
        sqlite3_reset(keyring->watch);
}

sl_status sl_keyring_check(sl_keyring *keyring, sl_pin *pin) {
    /* A rewritten statement runs only on the schema that it was compiled for. So the last look
     * still holds, unless something has been compiled since. */
    const bool is_known =
        keyring->watched_step == keyring->access->steps ||
        (!keyring->has_compiled && sl_is_rewritten(sqlite3_sql(keyring->access->stepping)));
    if (!is_known)
        SL_TRY(sl_keyring_hold(keyring));
    keyring->watched_step = keyring->access->steps;
    keyring->has_compiled &= is_known;
    const int compiled = sqlite3_stmt_status(keyring->watch, SQLITE_STMTSTATUS_REPREPARE, 0) + 1;
    if (pin->checked == compiled)
        return SL_OK;
    bool matches = false;
    keyring->access->runs_own_sql = true;
    const sl_status status =
        sl_table_matches(keyring->access->db, pin->name, pin->digest, &matches);
    keyring->access->runs_own_sql = false;
    SL_TRY(status);
    if (!matches)
        return sl_fail(SL_DENIED,
                       "not authorized: the table %s is not as it was pinned; see `sealite column "
                       "list`",
                       pin->name);
    pin->checked = compiled;
    return SL_OK;
}

static sl_status find_cipher(void *context, int64_t number, const sl_column_cipher **out) {
    sl_keyring *keyring = context;
    if (number < 1 || (uint64_t)number > keyring->key_count)
        return sl_fail(SL_INVALID, "there is no such cipher");
    *out = &keyring->keys[number - 1].cipher;
    return sl_keyring_check(keyring, keyring->keys[number - 1].pin);
}

static sl_status read_tables(sl_keyring *keyring) {
    sqlite3 *db = keyring->access->db;
    for (sl_pin *pin = keyring->pins; pin < keyring->pins + keyring->pin_count; pin++) {
        bool matches = false;
        sl_table_free(&pin->stored);
        pin->checked = 0;
        SL_TRY(sl_table_matches(db, pin->name, pin->digest, &matches));
        if (matches)
            SL_TRY(sl_table_read(db, pin->name, &pin->stored));
    }
    for (size_t i = 0; i < keyring->key_count; i++) {
        sl_column_key *key = &keyring->keys[i];
        const sl_table *table = &key->pin->stored;
        sl_column *column = NULL;
        if (table->count == 0)
            continue;
        SL_TRY(sl_table_column(table, key->column, &column));
        SL_TRY(sl_cipher_expect(&key->cipher, table, column));
        column->number = (int)i + 1;
        key->cipher.affinity = column->affinity;
    }
    return SL_OK;
}

/* A lack of memory leaves a mark. */
static char *typed_columns(const sl_keyring *keyring) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (const sl_pin *pin = keyring->pins; pin < keyring->pins + keyring->pin_count; pin++) {
        for (int i = 0; i < pin->stored.count; i++) {
            if (!pin->stored.columns[i].number)
                continue;
            sqlite3_str_appendf(sql, ", sealite_typed_%d", pin->stored.columns[i].number);
            sl_put_column_type(sql, &pin->stored, &pin->stored.columns[i]);
        }
    }
    return sqlite3_str_finish(sql);
}

static sl_status attach(sl_keyring *keyring) {
    static const char watch[] = "SELECT count(*) FROM main.sqlite_schema WHERE 0";
    sqlite3 *db = keyring->access->db;
    SL_TRY(sl_sql_result(db, sqlite3_prepare_v2(db, watch, -1, &keyring->watch, NULL)));
    SL_TRY(sl_keyring_hold(keyring));
    SL_TRY(read_tables(keyring));
    sl_keyring_let_go(keyring);
    sqlite3_free(keyring->converter.columns);
    keyring->converter = (sl_converter){find_cipher, keyring, typed_columns(keyring)};
    SL_TRY(sl_converter_create(db, &keyring->converter));
    SL_TRY(sl_shadows_register(keyring));
    return sl_shadows_show(keyring, true);
}

sl_status sl_keyring_attach(sl_keyring *keyring, sl_access *access) {
    if (!keyring)
        return SL_OK;
    keyring->access = access;
    keyring->watched_step = 0;
    access->runs_own_sql = access->has_own_tables = true;
    const sl_status status = attach(keyring);
    access->runs_own_sql = false;
    return status;
}

void sl_keyring_detach(sl_keyring *keyring) {
    if (!keyring)
        return;
    sl_shapes_drop(&keyring->shapes);
    sqlite3_finalize(keyring->watch);
    keyring->watch = NULL;
}

/* A cipher's header is public, so only a stored value shows that it is the column's. */
static sl_status try_cipher(const sl_column_key *key, sqlite3 *db) {
    char *sql = sqlite3_mprintf("SELECT t.\"%w\" FROM main.\"%w\" t WHERE t.\"%w\" NOT NULL",
                                key->column, key->pin->name, key->column);
    sqlite3_stmt *query = NULL;
    sl_writer plain = sl_meter_writer();
    int code = sql ? sqlite3_prepare_v2(db, sql, -1, &query, NULL) : SQLITE_NOMEM;
    if (code == SQLITE_OK)
        code = sqlite3_step(query);
    const sl_status status =
        code == SQLITE_ROW ? sl_cipher_unseal(&key->cipher, sqlite3_column_value(query, 0), &plain)
                           : sl_sql_result(db, code);
    sl_writer_free(&plain);
    sqlite3_finalize(query);
    sqlite3_free(sql);
    return status;
}

static sl_status list_ciphers(const sl_keyring *keyring, sl_reclass *change) {
    for (const sl_column_key *key = keyring->keys; key < keyring->keys + keyring->key_count;
         key++) {
        if (key->pin->stored.count == 0)
            continue;
        SL_TRY(try_cipher(key, change->db));
        sl_classes_set(&change->classes, (sl_class_entry){SL_KEYED_ENTRY, key->cipher.name}, true);
        SL_TRY(sl_reclass_audit(change, "column adopt", key->pin->name, key->column));
    }
    return sl_reclass_commit(change);
}

sl_status sl_keyring_adopt(const sl_keyring *keyring, sl_store *store, sl_patience patience) {
    bool has_shadow = false;
    for (size_t i = 0; keyring && i < keyring->pin_count; i++)
        has_shadow |= keyring->pins[i].stored.count > 0;
    sl_reclass change = {0};
    sl_status status = has_shadow ? sl_classes_read_anchored(store, &change.classes) : SL_OK;
    if (has_shadow && status == SL_OK &&
        !sl_classes_find(&change.classes, SL_KEYED_ENTRY, NULL).table) {
        sl_writer_free(&change.classes);
        status = sl_reclass_begin(&change, keyring->access, patience);
        if (status == SL_OK)
            status = list_ciphers(keyring, &change);
    }
    sl_reclass_end(&change);
    return status;
}
