#include "server/session/answers.h"

#include "common/bytes.h"
#include "server/limits/mark.h"

#include <string.h>

void sl_answers_begin(sl_answers *answers, uint64_t nonce) {
    answers->cipher.nonce = nonce;
    answers->size = 0;
}

void sl_answers_finish(sl_answers *answers, uint8_t digest[SL_TAG_BYTES]) {
    answers->cipher.associated = answers->pending;
    answers->cipher.associated_size = answers->size;
    const sl_status status = sl_seal(answers->cipher, digest, digest, 0, digest);
    if (status != SL_OK)
        sl_mark_fault(status);
}

static void fold(sl_answers *answers) {
    uint8_t tag[SL_TAG_BYTES] = {0};
    sl_answers_finish(answers, tag);
    memcpy(answers->pending, tag, sizeof tag);
    answers->size = sizeof tag;
}

static inline void absorb(sl_answers *answers, const void *data, size_t size) {
    while (size > SL_ANSWERS_BYTES - answers->size) {
        const size_t part = SL_ANSWERS_BYTES - answers->size;
        memcpy(answers->pending + answers->size, data, part);
        answers->size += part;
        fold(answers);
        data = (const uint8_t *)data + part;
        size -= part;
    }
    memcpy(answers->pending + answers->size, data, size);
    answers->size += size;
}

static void add_value(sl_answers *answers, sqlite3_value *value) {
    struct {
        int64_t held;
        union {
            int64_t integer;
            double real;
            uint64_t size;
        };
    } head = {.held = sqlite3_value_type(value)};
    const void *bytes = NULL; /* which SQLite gives too if it runs out of memory, with a mark */
    if (head.held == SQLITE_INTEGER)
        head.integer = sqlite3_value_int64(value);
    else if (head.held == SQLITE_FLOAT)
        head.real = sqlite3_value_double(value);
    else if ((head.size = (uint64_t)sqlite3_value_bytes(value)) <= answers->value_bytes)
        bytes = head.held == SQLITE_TEXT ? sqlite3_value_text(value) : sqlite3_value_blob(value);
    absorb(answers, &head, sizeof head);
    if (bytes)
        absorb(answers, bytes, head.size);
}

void sl_answers_add(sl_answers *answers, const sl_ambient *ambient, sqlite3_stmt *compiled,
                    int code) {
    if (code == SQLITE_ROW) {
        for (int i = 0, count = sqlite3_column_count(compiled); i < count; i++)
            add_value(answers, sqlite3_column_value(compiled, i));
        return;
    }
    sl_counts counts = sl_ambient_counts(ambient);
    if (!answers->has_counts)
        counts = (sl_counts){.changes = code == SQLITE_DONE && !sqlite3_stmt_readonly(compiled)
                                            ? counts.changes
                                            : 0};
    const int64_t ending[] = {-code, /* so that it is not the head of a value */
                              sqlite3_get_autocommit(ambient->db)};
    const char *message = code == SQLITE_DONE ? "" : sqlite3_errmsg(ambient->db);
    absorb(answers, ending, sizeof ending);
    absorb(answers, &counts, sizeof counts);
    absorb(answers, message, strlen(message));
}
