#include "server/wire/wire.h"

#include "server/wire/padding.h"

#include <stdio.h>
#include <string.h>

#define STARTUP_MAX_BYTES 65536
#define CANCEL_CHECK_MS 100
#define GLIMPSE_BYTES 256
#define KEPT_BUFFER_BYTES ((size_t)4 * SL_WIRE_FLUSH_BYTES)

void sl_wire_free(sl_wire *wire) {
    sl_writer_free(&wire->in);
    sl_writer_free(&wire->early);
    sl_writer_free(&wire->out);
}

void sl_wire_empty(sl_writer *buffer) {
    if (buffer->capacity > KEPT_BUFFER_BYTES)
        sl_writer_free(buffer);
    buffer->size = 0;
}

static sl_status receive(sl_wire *wire, void *out, size_t size) {
    sl_span_begin(&wire->receiving);
    wire->ended = wire->ended || wire->receive(wire->stream, out, size) != SL_OK;
    sl_span_end(&wire->receiving);
    return wire->ended ? sl_fail(SL_IO, "the connection was lost") : SL_OK;
}

static sl_status skip_unread(sl_wire *wire) {
    uint8_t skipped[16384];
    for (size_t step = 0; wire->unread > 0; wire->unread -= step) {
        step = SL_MIN(wire->unread, sizeof skipped);
        SL_TRY(receive(wire, skipped, step));
    }
    return SL_OK;
}

static void keep_only_start(sl_wire *wire, sl_reader *body) {
    char start[GLIMPSE_BYTES + 1] = "";
    SL_WIPE_ON_EXIT(start);
    sl_get_bytes(&(sl_reader){.at = wire->in.data, .left = wire->in.size}, start,
                 SL_MIN(wire->in.size, GLIMPSE_BYTES));
    sl_writer_free(&wire->in);
    sl_put_bytes(&wire->in, start, sizeof start);
    wire->in.failed = false;
    *body = sl_reader_of(wire->in.data, wire->in.size);
}

/* Memory follows the bytes that arrive, not the length that is claimed. */
static sl_status receive_body(sl_wire *wire, size_t size, sl_reader *body) {
    for (size_t step = 0; wire->in.size < size; wire->unread -= step) {
        step = SL_MIN(size - wire->in.size, SL_WIRE_STEP_BYTES);
        uint8_t *space = sl_put_space(&wire->in, step);
        if (!space) {
            keep_only_start(wire, body);
            return sl_fail_nomem();
        }
        SL_TRY(receive(wire, space, step));
    }
    *body = sl_reader_of(wire->in.data, wire->in.size);
    return SL_OK;
}

static sl_status expect(sl_wire *wire, uint32_t length, uint32_t most) {
    if (length < 4 || length > most)
        return sl_fail(SL_INVALID, "a message claims to be %u bytes long; the limit is %u", length,
                       most);
    wire->unread = length - 4;
    return SL_OK;
}

sl_status sl_wire_receive_startup(sl_wire *wire, sl_reader *body) {
    uint8_t header[4] = {0};
    sl_wire_empty(&wire->in);
    SL_TRY(receive(wire, header, sizeof header));
    sl_reader reader = sl_reader_of(header, sizeof header);
    SL_TRY(expect(wire, sl_get_u32(&reader), STARTUP_MAX_BYTES));
    return receive_body(wire, wire->unread, body);
}

static sl_status receive_next(sl_wire *wire, uint8_t *type, sl_reader *body) {
    uint8_t header[5] = {0};
    sl_wire_empty(&wire->in);
    SL_TRY(skip_unread(wire));
    SL_TRY(receive(wire, header, sizeof header));
    sl_reader reader = sl_reader_of(header, sizeof header);
    *type = sl_get_u8(&reader);
    const uint32_t length = sl_get_u32(&reader);
    SL_TRY(expect(wire, length, SL_MESSAGE_MAX_BYTES));
    if (length <= sl_limit_for(SL_LIMIT_MESSAGE_SIZE, wire->owner))
        return receive_body(wire, wire->unread, body);
    SL_TRY(receive_body(wire, wire->await_input(wire->stream, 0) ? GLIMPSE_BYTES : 0, body));
    keep_only_start(wire, body);
    return sl_fail(SL_FULL, "a message is too large");
}

sl_status sl_wire_receive(sl_wire *wire, uint8_t *type, sl_reader *body) {
    sl_writer *early = &wire->early;
    if (early->size == 0 || wire->ended)
        return receive_next(wire, type, body);
    sl_reader rest = sl_reader_of(early->data + wire->early_taken, early->size - wire->early_taken);
    *type = sl_get_u8(&rest);
    const sl_reader kept = sl_get_slice(&rest, sl_get_u32(&rest));
    sl_wire_empty(&wire->in);
    sl_put_bytes(&wire->in, kept.at, kept.left);
    wire->early_taken = early->size - rest.left;
    if (wire->early_taken >= rest.left) { /* a client may always be ahead */
        memmove(early->data, rest.at, rest.left);
        early->size = rest.left;
        wire->early_taken = 0;
    }
    if (early->size == 0)
        sl_wire_empty(early);
    *body = sl_reader_of(wire->in.data, wire->in.size);
    if (!wire->in.failed)
        return SL_OK;
    sl_writer_free(&wire->in);
    return sl_fail_nomem();
}

static sl_status overtake(sl_wire *wire, uint8_t wanted, const atomic_bool *cancelled) {
    for (;;) {
        sl_span_begin(&wire->receiving);
        while (!*cancelled && !wire->await_input(wire->stream, CANCEL_CHECK_MS)) {
        }
        sl_span_end(&wire->receiving);
        if (*cancelled)
            return SL_BUSY;
        uint8_t type = 0;
        sl_reader body = {0};
        const sl_status status = receive_next(wire, &type, &body);
        if (type == wanted && status != SL_INVALID)
            return status;
        sl_put_u8(&wire->early, type);
        sl_put_u32(&wire->early, (uint32_t)body.left);
        if (body.at)
            sl_put_bytes(&wire->early, body.at, body.left);
        wire->ended |= status != SL_OK || wire->early.failed;
        if (wire->ended)
            return status == SL_OK ? sl_fail_nomem() : status;
    }
}

sl_status sl_wire_receive_ahead(sl_wire *wire, uint8_t wanted, const atomic_bool *cancelled,
                                sl_writer *out) {
    const sl_writer current = wire->in; /* which is still being carried out */
    wire->in = *out;
    const sl_status status = overtake(wire, wanted, cancelled);
    *out = wire->in;
    wire->in = current;
    return status;
}

sl_writer *sl_wire_begin(sl_wire *wire, uint8_t type) {
    sl_put_u8(&wire->out, type);
    wire->length_offset = wire->out.size;
    sl_put_u32(&wire->out, 0);
    return &wire->out;
}

void sl_wire_end(sl_wire *wire) {
    const size_t length = wire->out.size - wire->length_offset;
    wire->out.failed |= length > INT32_MAX;
    sl_patch_u32(&wire->out, wire->length_offset, (uint32_t)length);
}

void sl_wire_put_empty(sl_wire *wire, uint8_t type) {
    (void)sl_wire_begin(wire, type);
    sl_wire_end(wire);
}

void sl_wire_put_parameter(sl_wire *wire, const char *name, const char *value) {
    sl_writer *out = sl_wire_begin(wire, 'S');
    sl_put_string(out, name);
    sl_put_string(out, value);
    sl_wire_end(wire);
}

void sl_put_column(sl_writer *out, const char *name, const char *suffix, sl_column_format format) {
    const bool eight_bytes = format.type == SL_PG_INT8 || format.type == SL_PG_FLOAT8;
    sl_put_text(out, name);
    sl_put_string(out, suffix);
    sl_put_u32(out, 0); /* no table */
    sl_put_u16(out, 0); /* no column of one */
    sl_put_u32(out, format.type);
    sl_put_u16(out, eight_bytes ? 8 : UINT16_MAX);
    sl_put_u32(out, (uint32_t)format.modifier);
    sl_put_u16(out, format.binary);
}

void sl_wire_rewind(sl_wire *wire, size_t size) {
    wire->out.size = SL_MIN(wire->out.size, size);
    wire->out.failed = false;
}

static void put_field(sl_writer *out, uint8_t code, const char *text) {
    sl_put_u8(out, code);
    sl_put_string(out, text);
}

static void put_number_field(sl_writer *out, uint8_t code, int number) {
    char text[16];
    (void)snprintf(text, sizeof text, "%d", number);
    put_field(out, code, text);
}

/* A message can quote a value of any size, and so is cut under a budget, between characters. */
static void put_message_field(sl_wire *wire, const char *text) {
    const bool budgeted = wire->reply_budget && *wire->reply_budget;
    size_t size = strnlen(text, budgeted ? SL_MESSAGE_BYTES : SIZE_MAX / 2);
    while (size > 0 && (text[size] & 0xc0) == 0x80)
        size--;
    sl_put_u8(&wire->out, 'M');
    sl_put_bytes(&wire->out, text, size);
    sl_put_u8(&wire->out, 0);
}

void sl_wire_put_error(sl_wire *wire, uint8_t type, const sl_wire_error *error) {
    sl_writer *out = sl_wire_begin(wire, type);
    put_field(out, 'S', error->severity);
    put_field(out, 'V', error->severity);
    put_field(out, 'C', error->sqlstate);
    put_message_field(wire, error->message);
    if (error->routine)
        put_field(out, 'R', error->routine);
    if (error->sqlite_code != 0)
        put_number_field(out, 'e', error->sqlite_code);
    if (error->offset >= 0)
        put_number_field(out, 'o', error->offset);
    sl_put_u8(out, 0);
    sl_wire_end(wire);
}

bool sl_wire_is_due(const sl_wire *wire) {
    return !wire->reply_budget && wire->out.size >= SL_WIRE_FLUSH_BYTES;
}

sl_status sl_wire_check_budget(sl_wire *wire) {
    return wire->reply_budget ? sl_padding_check(&wire->out, *wire->reply_budget) : SL_OK;
}
