/* Rows in COPY's text and CSV formats. */
#pragma once

#include "common/bytes.h"
#include "common/status.h"

typedef struct {
    bool csv;
    uint8_t delimiter;
    uint8_t quote;  /* in CSV */
    uint8_t escape; /* likewise */
    char null[64];  /* how NULL is spelled */
} sl_copy_format;

/* The row being read. It starts zeroed, and the caller frees `text`. */
typedef struct {
    sl_writer text;
    uint64_t line;     /* where it begins, from 0 */
    uint64_t newlines; /* so far */
    size_t next;       /* where the next field begins; past the end after the last */
    bool quoted, escaped, after_return, complete;
} sl_copy_row;

typedef struct {
    const char *text; /* lasts as long as the row */
    size_t size;
    bool null;
} sl_copy_field;

/* Takes some of `piece`, and no more than completes the row. An empty piece is the data's end. */
SL_RESULT sl_copy_gather(const sl_copy_format *format, sl_copy_row *row, sl_reader *piece);

bool sl_is_utf8(sl_reader text);

/* Whether a complete row is UTF-8. The first row's byte order mark is passed over. */
bool sl_copy_accept_text(sl_copy_row *row);

/* Decodes the next field of a complete row. False if there is none. */
bool sl_copy_next_field(const sl_copy_format *format, sl_copy_row *row, sl_copy_field *field);

/* Quotes or escapes, in place, the value that `out` holds from `start` on. */
void sl_copy_encode(const sl_copy_format *format, sl_writer *out, size_t start, bool force_quote);
