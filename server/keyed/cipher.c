#include "server/keyed/cipher.h"

#include "common/crypto.h"
#include "server/wire/native.h"

#include <sodium.h>
#include <string.h>

#define NONCE_BYTES 16

enum {
    RANDOMIZED = 1,
    DETERMINISTIC = 2,
};

static sl_status result_of(gcry_error_t error) {
    return error ? sl_fail(SL_IO, "libgcrypt failed: %s", gcry_strerror(error)) : SL_OK;
}

sl_status sl_cipher_open(sl_reader bytes, sl_column_cipher *cipher) {
    *cipher = (sl_column_cipher){0};
    if (bytes.left != SL_CIPHER_BYTES || (*bytes.at != RANDOMIZED && *bytes.at != DETERMINISTIC))
        return sl_fail(SL_INVALID, "a column's cipher is malformed, or of a newer kind");
    uint8_t digest[SL_DIGEST_BYTES];
    sl_digest(digest, bytes.at, bytes.left);
    sodium_bin2hex(cipher->name, sizeof cipher->name, digest, sizeof digest);
    sl_get_bytes(&bytes, cipher->header, sizeof cipher->header);
    sl_writer literal = sl_writer_of(cipher->header_sql, sizeof cipher->header_sql);
    sl_put_text(&literal, "x'");
    sl_put_hex(&literal, cipher->header, sizeof cipher->header);
    sl_put_string(&literal, "'");
    SL_TRY(
        result_of(gcry_cipher_open(&cipher->handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_SIV, 0)));
    return result_of(gcry_cipher_setkey(cipher->handle, bytes.at, bytes.left));
}

void sl_cipher_close(sl_column_cipher *cipher) {
    gcry_cipher_close(cipher->handle);
    cipher->handle = NULL;
}

bool sl_cipher_is_deterministic(const sl_column_cipher *cipher) {
    return *cipher->header == DETERMINISTIC;
}

static size_t nonce_bytes(const sl_column_cipher *cipher) {
    return sl_cipher_is_deterministic(cipher) ? 0 : NONCE_BYTES;
}

static size_t overhead_bytes(const sl_column_cipher *cipher) {
    return SL_CIPHER_HEADER_BYTES + nonce_bytes(cipher) + SL_TAG_BYTES;
}

/* Only a blob that starts with the header sorts between it and the next. NULL passes any CHECK. */
char *sl_cipher_constraint(const sl_column_cipher *cipher, const char *column, const char *label) {
    sl_reader header = sl_reader_of(cipher->header, sizeof cipher->header);
    return sqlite3_mprintf(" CONSTRAINT \"" SL_KEYED_CONSTRAINT "%w\" CHECK (length(\"%w\") > %d "
                           "AND \"%w\" < x'%016llx' AND \"%w\" > %s)",
                           label, column, (int)overhead_bytes(cipher), column,
                           (sqlite3_uint64)sl_get_u64(&header) + 1, column, cipher->header_sql);
}

sl_status sl_cipher_expect(const sl_column_cipher *cipher, const sl_table *table,
                           const sl_column *column) {
    const size_t size = strlen(cipher->header_sql);
    const sl_token keyed = column->keyed;
    if (keyed.size > size && !memcmp(keyed.text + keyed.size - size - 1, cipher->header_sql, size))
        return SL_OK;
    char message[SL_MESSAGE_BYTES];
    sl_restore_message(sqlite3_snprintf(
        sizeof message, message,
        "%.99s.%.99s is not kept under this key, label and mode; see `sealite column list`",
        table->name, column->name));
    return SL_LOCKED;
}

/* One system call serves several. */
static void draw_nonce(uint8_t *out) {
    static _Thread_local uint8_t drawn[16][NONCE_BYTES];
    static _Thread_local size_t left;
    if (left == 0) {
        sl_random(drawn, sizeof drawn);
        left = SL_COUNT(drawn);
    }
    memcpy(out, drawn[--left], NONCE_BYTES);
}

static sl_status begin_message(const sl_column_cipher *cipher, const uint8_t *nonce) {
    SL_TRY(result_of(gcry_cipher_reset(cipher->handle)));
    SL_TRY(
        result_of(gcry_cipher_authenticate(cipher->handle, cipher->header, sizeof cipher->header)));
    return nonce_bytes(cipher) ? result_of(gcry_cipher_setiv(cipher->handle, nonce, NONCE_BYTES))
                               : SL_OK;
}

static bool is_whole(double real) {
    return real > -0x1p63 && real < 0x1p63 && real == (double)(int64_t)real;
}

static sl_status put_plain(const sl_column_cipher *cipher, sqlite3_value *value, sl_writer *out) {
    const sl_affinity affinity = cipher->affinity;
    int type = affinity >= SL_AFFINITY_NUMERIC ? sqlite3_value_numeric_type(value)
                                               : sqlite3_value_type(value);
    const bool is_number = type == SQLITE_INTEGER || type == SQLITE_FLOAT;
    const bool whole = type == SQLITE_FLOAT && is_whole(sqlite3_value_double(value));
    /* No affinity makes an INTEGER of the least, although it equals one. */
    const bool is_least = type == SQLITE_FLOAT && sqlite3_value_double(value) == -0x1p63 &&
                          affinity != SL_AFFINITY_TEXT && affinity != SL_AFFINITY_REAL;
    if ((is_least || (whole && affinity == SL_AFFINITY_BLOB)) && sl_cipher_is_deterministic(cipher))
        return sl_fail(SL_DENIED, "not authorized: this deterministic column cannot hold a whole "
                                  "REAL, which would differ from the equal INTEGER");
    if (is_number && affinity == SL_AFFINITY_REAL && sqlite3_value_double(value) == 0) {
        sl_put_u8(out, SQLITE_FLOAT); /* without its sign */
        sl_put_u64(out, 0);
        return SL_OK;
    }
    if (is_number && affinity == SL_AFFINITY_TEXT)
        type = SQLITE_TEXT;
    else if (is_number && affinity == SL_AFFINITY_REAL)
        type = SQLITE_FLOAT;
    else if (whole && affinity != SL_AFFINITY_BLOB)
        type = SQLITE_INTEGER;
    sl_put_native_as(out, type, value);
    return SL_OK;
}

sl_status sl_cipher_seal(const sl_column_cipher *cipher, sqlite3_value *value, sl_writer *out) {
    out->size = 0;
    if (sqlite3_value_type(value) == SQLITE_NULL)
        return SL_OK;
    const size_t start = overhead_bytes(cipher);
    (void)sl_put_space(out, start);
    SL_TRY(put_plain(cipher, value, out));
    if (out->failed)
        return sl_fail_nomem();
    uint8_t *nonce = mempcpy(out->data, cipher->header, sizeof cipher->header);
    if (nonce_bytes(cipher))
        draw_nonce(nonce);
    SL_TRY(begin_message(cipher, nonce));
    SL_TRY(result_of(
        gcry_cipher_encrypt(cipher->handle, out->data + start, out->size - start, NULL, 0)));
    return result_of(
        gcry_cipher_gettag(cipher->handle, out->data + start - SL_TAG_BYTES, SL_TAG_BYTES));
}

static sl_status fail_forged(void) {
    sl_restore_message("a keyed column holds a value that was not made with its key and label; "
                       "replace or delete that row, or restore a backup");
    return SL_TAMPER;
}

sl_status sl_cipher_unseal(const sl_column_cipher *cipher, sqlite3_value *value, sl_writer *out) {
    out->size = 0;
    const int type = sqlite3_value_type(value);
    if (type != SQLITE_BLOB)
        return type == SQLITE_NULL ? SL_OK : fail_forged();
    const void *data = sqlite3_value_blob(value);
    sl_reader stored = sl_reader_of(data, data ? (size_t)sqlite3_value_bytes(value) : 0);
    const sl_reader header = sl_get_slice(&stored, sizeof cipher->header);
    const sl_reader nonce = sl_get_slice(&stored, nonce_bytes(cipher));
    const sl_reader tag = sl_get_slice(&stored, SL_TAG_BYTES);
    if (stored.failed || stored.left == 0 || memcmp(header.at, cipher->header, header.left) != 0)
        return fail_forged();
    if (!sl_put_space(out, stored.left))
        return sl_fail_nomem();
    SL_TRY(begin_message(cipher, nonce.at));
    SL_TRY(result_of(gcry_cipher_set_decryption_tag(cipher->handle, (void *)tag.at, tag.left)));
    return gcry_cipher_decrypt(cipher->handle, out->data, out->size, stored.at, stored.left)
               ? fail_forged()
               : SL_OK;
}
