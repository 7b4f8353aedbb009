/* PostgreSQL's COPY sub-protocol, as a stream of bytes in either direction. */
#pragma once

#include "server/wire/wire.h"

typedef enum {
    SL_COPY_IN = 'G',
    SL_COPY_OUT = 'H',
} sl_copy_direction;

void sl_copy_begin(sl_wire *wire, sl_copy_direction direction, bool binary, unsigned columns);
void sl_copy_end(sl_wire *wire);

/* The next piece, which lasts until the next receive, and is empty only at the end of the stream.
 * SL_INVALID if the client gave up. The session skips whatever an error leaves unread. */
SL_RESULT sl_copy_receive(sl_wire *wire, sl_reader *piece);
