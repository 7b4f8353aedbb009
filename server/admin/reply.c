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

void sl_reply_row(sl_wire *wire, const char *const *values, size_t count) {
    sl_writer *out = sl_wire_begin(wire, 'D');
    sl_put_u16(out, (uint16_t)count);
    for (size_t i = 0; i < count; i++) {
        const size_t size = values[i] ? strlen(values[i]) : 0;
        sl_put_u32(out, values[i] ? (uint32_t)size : SL_NULL_LENGTH);
        sl_put_bytes(out, values[i], size);
    }
    sl_wire_end(wire);
}
