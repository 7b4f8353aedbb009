#include "server/wire/copy.h"

void sl_copy_begin(sl_wire *wire, sl_copy_direction direction, bool binary, unsigned columns) {
    sl_writer *out = sl_wire_begin(wire, (uint8_t)direction);
    sl_put_u8(out, binary);
    sl_put_u16(out, (uint16_t)columns);
    for (unsigned i = 0; i < columns; i++)
        sl_put_u16(out, binary);
    sl_wire_end(wire);
}

void sl_copy_end(sl_wire *wire) {
    sl_wire_put_empty(wire, 'c');
}

sl_status sl_copy_receive(sl_wire *wire, sl_reader *piece) {
    uint8_t type = 0;
    do { /* a client may have sent Flush or Sync before it learnt that the statement is a COPY */
        const sl_status status = sl_wire_receive(wire, &type, piece);
        wire->broken |= status == SL_INVALID; /* where the next message starts is unknown */
        SL_TRY(status);
    } while (type == 'H' || type == 'S' || (type == 'd' && piece->left == 0));
    if (type == 'c')
        *piece = (sl_reader){0};
    else if (type != 'd')
        return sl_fail(SL_INVALID, "the client ended the transfer early");
    return SL_OK;
}
