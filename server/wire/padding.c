/* The padding is ParameterStatus messages, which every client takes at any time. It goes first,
 * since a client stops reading at the end of what it waits for. */
#include "server/wire/padding.h"

#include <inttypes.h>
#include <string.h>

#define NAME "sealite.padding"
#define MESSAGE_MIN_BYTES (1 + 4 + sizeof NAME + 1)
#define MESSAGE_STEP_BYTES 16384 /* libpq takes one of over 30,000 for a lost connection */
#define REPLY_MIN_BYTES 1024
#define TRAILER_BYTES 256

static size_t padded_size(size_t size, uint32_t budget) {
    size_t padded = REPLY_MIN_BYTES;
    while (padded < size)
        padded *= 2;
    return size <= budget ? SL_MAX(budget, REPLY_MIN_BYTES) : padded;
}

void sl_padding_add(sl_writer *messages, uint32_t budget) {
    const size_t size = messages->size;
    size_t left = padded_size(size + MESSAGE_MIN_BYTES, budget) - size;
    if (size == 0 || !sl_put_space(messages, left))
        return;
    memmove(messages->data + left, messages->data, size);
    sl_writer front = sl_writer_of(messages->data, left);
    for (size_t step = 0; left > 0; left -= step) {
        step = left < MESSAGE_STEP_BYTES + MESSAGE_MIN_BYTES ? left : MESSAGE_STEP_BYTES;
        sl_put_u8(&front, 'S');
        sl_put_u32(&front, (uint32_t)step - 1);
        sl_put_string(&front, NAME);
        memset(sl_put_space(&front, step - MESSAGE_MIN_BYTES), ' ', step - MESSAGE_MIN_BYTES);
        sl_put_u8(&front, 0);
    }
}

sl_status sl_padding_fits(uint64_t size, uint32_t budget) {
    if (budget != 0 && size + TRAILER_BYTES > SL_MAX(budget, REPLY_MIN_BYTES))
        return sl_fail(SL_OVER_BUDGET, "the reply is larger than its budget of %" PRIu32 " bytes",
                       SL_MAX(budget, REPLY_MIN_BYTES));
    return SL_OK;
}

sl_status sl_padding_check(sl_writer *messages, uint32_t budget) {
    const size_t size = messages->size;
    SL_TRY(sl_padding_fits(size, budget));
    const bool reserved = sl_put_space(messages, padded_size(size + TRAILER_BYTES, budget) - size);
    messages->size = size;
    return reserved ? SL_OK : sl_fail_nomem();
}
