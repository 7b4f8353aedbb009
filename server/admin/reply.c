#include "server/admin/reply.h"

#include "server/wire/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void sl_reply_begin_transfer(sl_wire *wire, uint64_t size) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, size);
    sl_wire_put_parameter(wire, "sealite.transfer_bytes", text);
    sl_copy_begin(wire, SL_COPY_OUT, true, 0);
}

void sl_reply_columns(sl_wire *wire, const char *const *names, size_t count) {
    sl_writer *out = sl_wire_begin(wire, 'T');
    sl_put_u16(out, (uint16_t)count);
    for (size_t i = 0; i < count; i++)
        sl_put_column(out, names[i], "", (sl_column_format){.type = SL_PG_TEXT, .modifier = -1});
    sl_wire_end(wire);
}

sl_writer *sl_reply_begin_row(sl_wire *wire, uint16_t count) {
    sl_writer *row = sl_wire_begin(wire, 'D');
    sl_put_u16(row, count);
    return row;
}

void sl_put_text_value(sl_writer *row, const char *text) {
    sl_put_u32(row, text ? (uint32_t)strlen(text) : SL_NULL_LENGTH);
    if (text)
        sl_put_text(row, text);
}

void sl_put_hex_value(sl_writer *row, const void *bytes, size_t size) {
    sl_put_u32(row, (uint32_t)(2 * size));
    sl_put_hex(row, bytes, size);
}

void sl_put_number_value(sl_writer *row, uint64_t number) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    sl_put_text_value(row, text);
}

sl_status sl_reply_send_row(sl_session *session) {
    sl_wire_end(session->wire);
    return sl_gate(session, SL_SEND_NOW);
}
