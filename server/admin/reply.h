/* Replies whose columns are all text. */
#pragma once

#include "server/wire/wire.h"

void sl_reply_columns(sl_wire *wire, const char *const *names, size_t count);

/* Starts a CopyOut of `size` bytes, which the client is told first. */
void sl_reply_begin_transfer(sl_wire *wire, uint64_t size);

/* A value may be NULL. */
void sl_reply_row(sl_wire *wire, const char *const *values, size_t count);
