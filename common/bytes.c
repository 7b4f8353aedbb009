#include "common/bytes.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

void sl_get_bytes(sl_reader *reader, void *out, size_t size) {
    const sl_reader slice = sl_get_slice(reader, size);
    if (slice.at)
        memcpy(out, slice.at, size);
    else
        memset(out, 0, size);
}

const char *sl_get_string(sl_reader *reader) {
    const size_t length = reader->left ? strnlen((const char *)reader->at, reader->left) : 0;
    const sl_reader slice = sl_get_slice(reader, length + 1);
    return slice.failed ? "" : (const char *)slice.at;
}

bool sl_reader_done(const sl_reader *reader) {
    return !reader->failed && reader->left == 0;
}

sl_writer sl_writer_of(void *data, size_t capacity) {
    return (sl_writer){.data = data, .capacity = capacity, .fixed = true};
}

void sl_writer_free(sl_writer *writer) {
    if (!writer->fixed)
        (writer->heap ? writer->heap->free : sl_free)(writer->data);
    *writer = (sl_writer){.heap = writer->heap};
}

bool sl_writer_grow(sl_writer *writer, size_t more) {
    if (writer->fixed || more > SIZE_MAX / 4 - writer->size)
        return false;
    const size_t capacity = SL_MAX(writer->size + more, writer->capacity + writer->capacity / 2);
    uint8_t *data = (writer->heap ? writer->heap->resize : sl_resize)(writer->data, capacity + 64);
    if (!data)
        return false;
    writer->data = data;
    writer->capacity = capacity + 64;
    return true;
}

void sl_put_hex(sl_writer *writer, const void *data, size_t size) {
    uint8_t *space = sl_put_space(writer, size <= SIZE_MAX / 2 ? 2 * size : SIZE_MAX);
    if (!space || size == 0)
        return;
    /* libsodium ends with a NUL, for which only the last byte's place has room. */
    char last[3];
    sodium_bin2hex((char *)space, 2 * size - 1, data, size - 1);
    sodium_bin2hex(last, sizeof last, (const uint8_t *)data + size - 1, 1);
    memcpy(space + 2 * size - 2, last, 2);
}

/* It is in every reply, where printf would take a hundredth of a small query's time. */
void sl_put_decimal(sl_writer *writer, uint64_t value) {
    if (value >= 10)
        sl_put_decimal(writer, value / 10);
    sl_put_u8(writer, (uint8_t)('0' + value % 10));
}

void sl_put_text(sl_writer *writer, const char *text) {
    sl_put_bytes(writer, text, strlen(text));
}

void sl_put_string(sl_writer *writer, const char *text) {
    sl_put_bytes(writer, text, strlen(text) + 1);
}

void sl_patch_u32(sl_writer *writer, size_t offset, uint32_t value) {
    const uint32_t big_endian = htobe32(value);
    writer->failed |= offset >= writer->size || writer->size - offset < sizeof big_endian;
    if (!writer->failed)
        memcpy(writer->data + offset, &big_endian, sizeof big_endian);
}

bool sl_from_hex(void *out, size_t size, const char *hex, size_t hex_size) {
    size_t decoded = 0;
    return hex_size == 2 * size &&
           sodium_hex2bin(out, size, hex, hex_size, NULL, &decoded, NULL) == 0 && decoded == size;
}
