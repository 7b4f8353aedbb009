/* Replies whose columns are all text. */
#pragma once

#include "server/session/session.h"

#define SL_REPLY_COLUMNS(wire, ...) \
    sl_reply_columns(wire, (const char *[]){__VA_ARGS__}, SL_COUNT(((const char *[]){__VA_ARGS__})))

void sl_reply_columns(sl_wire *wire, const char *const *names, size_t count);

/* A row is this, then `count` values, then sl_wire_end. */
sl_writer *sl_reply_begin_row(sl_wire *wire, uint16_t count);

/* `text` may be NULL. */
void sl_put_text_value(sl_writer *row, const char *text);
void sl_put_hex_value(sl_writer *row, const void *bytes, size_t size);
void sl_put_number_value(sl_writer *row, uint64_t number);

/* Ends a row of a long reply and sends it. Fails if the client is gone. */
SL_RESULT sl_reply_send_row(sl_session *session);

/* Starts a CopyOut of `size` bytes, which the client is told first. */
void sl_reply_begin_transfer(sl_wire *wire, uint64_t size);
