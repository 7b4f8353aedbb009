/* COPY's rows, and the values in them or in a Bind message. */
#include "server/session/values.h"
#include "server/wire/copy_rows.h"
#include "tests/fuzz/fuzz.h"

static const sl_copy_format formats[] = {
    {.delimiter = '\t', .null = "\\N"},
    {.csv = true, .delimiter = ',', .quote = '"', .escape = '"'},
    {.csv = true, .delimiter = ';', .quote = '\'', .escape = '\\', .null = "-"},
};

static void check_round_trip(const sl_copy_format *format, const void *data, size_t size) {
    sl_writer line = {0};
    sl_put_bytes(&line, data, size);
    sl_copy_encode(format, &line, 0, false);
    sl_put_u8(&line, '\n');
    sl_copy_row row = {0};
    sl_reader piece = sl_reader_of(line.data, line.size);
    while (!row.complete)
        CHECK(piece.left > 0 && sl_copy_gather(format, &row, &piece) == SL_OK);
    sl_copy_field field;
    CHECK(piece.left == 0 && sl_copy_next_field(format, &row, &field));
    CHECK(!field.null && field.size == size && memcmp(field.text, data, size) == 0);
    CHECK(!sl_copy_next_field(format, &row, &field));
    sl_writer_free(&row.text);
    sl_writer_free(&line);
}

static void read_rows(const sl_copy_format *format, sl_reader piece) {
    sl_copy_row row = {0};
    for (bool more = true; more;) {
        more = piece.left > 0;
        if (sl_copy_gather(format, &row, &piece) != SL_OK)
            break;
        if (row.complete)
            (void)sl_copy_accept_text(&row);
        for (sl_copy_field field; row.complete && sl_copy_next_field(format, &row, &field);)
            check_round_trip(format, field.text, field.size);
    }
    sl_writer_free(&row.text);
}

/* Whatever is bound as one type is sent back as each. */
static void convert(sl_reader value) {
    static const uint32_t types[] = {SL_PG_BOOL,        SL_PG_BYTEA,   SL_PG_INT8, SL_PG_TEXT,
                                     SL_PG_FLOAT8,      SL_PG_DATE,    SL_PG_TIME, SL_PG_TIMESTAMP,
                                     SL_PG_TIMESTAMPTZ, SL_PG_NUMERIC, SL_PG_UUID, SL_PG_JSONB};
    static sqlite3 *db;
    static sqlite3_stmt *echo;
    if (!db)
        CHECK(sqlite3_open(":memory:", &db) == SQLITE_OK &&
              sqlite3_prepare_v2(db, "SELECT ?", -1, &echo, NULL) == SQLITE_OK);
    const size_t choice = sl_get_u8(&value);
    if (sl_bind_value(echo, 1, types[choice / 2 % SL_COUNT(types)], choice % 2, value) != SQLITE_OK)
        return;
    CHECK(sqlite3_step(echo) == SQLITE_ROW && sqlite3_column_type(echo, 0) != SQLITE_NULL);
    sl_writer out = {0};
    for (size_t i = 0; i < 2 * SL_COUNT(types); i++)
        (void)sl_put_value(&out, types[SL_COUNT(types) - 1 - i / 2], i % 2,
                           sqlite3_column_value(echo, 0));
    CHECK(!out.failed);
    sl_writer_free(&out);
    sqlite3_reset(echo);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t i = 0; i < SL_COUNT(formats); i++) {
        check_round_trip(&formats[i], data, size);
        read_rows(&formats[i], sl_reader_of(data, size));
    }
    if (size > 0)
        convert(sl_reader_of(data, size));
    return 0;
}
