/* The bounded reader and writer behind every format and message. Integers are big-endian.
 *
 * Failure is sticky: after an overrun reads give zeros and writes do nothing, so a caller handles
 * a whole structure and then checks `failed` once. What runs for every value is inline. */
#pragma once

#include "common/memory.h"

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SL_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct {
    const uint8_t *at;
    size_t left;
    bool failed;
} sl_reader;

static inline sl_reader sl_reader_of(const void *data, size_t size) {
    return (sl_reader){.at = data, .left = size};
}

/* The next `size` bytes, in place, as a reader of their own. */
static inline sl_reader sl_get_slice(sl_reader *reader, size_t size) {
    if (reader->failed || size > reader->left) {
        reader->failed = true;
        reader->left = 0;
        return (sl_reader){.failed = true};
    }
    const sl_reader slice = sl_reader_of(reader->at, size);
    if (size > 0)
        reader->at += size;
    reader->left -= size;
    return slice;
}

static inline uint64_t sl_get_integer(sl_reader *reader, size_t size) {
    const sl_reader slice = sl_get_slice(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; i < slice.left; i++)
        value = value << 8 | slice.at[i];
    return value;
}

static inline uint8_t sl_get_u8(sl_reader *reader) {
    return (uint8_t)sl_get_integer(reader, 1);
}

static inline uint16_t sl_get_u16(sl_reader *reader) {
    return (uint16_t)sl_get_integer(reader, 2);
}

static inline uint32_t sl_get_u32(sl_reader *reader) {
    return (uint32_t)sl_get_integer(reader, 4);
}

static inline uint64_t sl_get_u64(sl_reader *reader) {
    return sl_get_integer(reader, 8);
}

void sl_get_bytes(sl_reader *reader, void *out, size_t size);

/* The next NUL-terminated string, in place; "" on failure. */
const char *sl_get_string(sl_reader *reader);

/* Whether everything was read, and no more. */
bool sl_reader_done(const sl_reader *reader);

typedef struct {
    void *(*resize)(void *data, size_t size);
    void (*free)(void *data);
} sl_heap;

/* A zeroed writer grows on the C library's heap. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
    const sl_heap *heap; /* another to grow on, or NULL; it outlasts sl_writer_free */
    bool fixed;          /* `data` is the caller's, and cannot grow */
    bool failed;
} sl_writer;

sl_writer sl_writer_of(void *data, size_t capacity);
void sl_writer_free(sl_writer *writer);

/* Makes room for `more` bytes. */
bool sl_writer_grow(sl_writer *writer, size_t more);

/* Appends `size` bytes for the caller to fill; NULL on failure. */
static inline uint8_t *sl_put_space(sl_writer *writer, size_t size) {
    const bool fits = writer->data && size <= writer->capacity - writer->size;
    if (writer->failed || (!fits && !sl_writer_grow(writer, size))) {
        writer->failed = true;
        return NULL;
    }
    writer->size += size;
    return writer->data + writer->size - size;
}

static inline void sl_put_bytes(sl_writer *writer, const void *data, size_t size) {
    uint8_t *space = sl_put_space(writer, size);
    if (space && size > 0)
        memcpy(space, data, size);
}

static inline void sl_put_integer(sl_writer *writer, uint64_t value, size_t size) {
    const uint64_t big_endian = htobe64(value << 8 * (sizeof value - size));
    uint8_t *space = sl_put_space(writer, size);
    if (space)
        memcpy(space, &big_endian, size);
}

static inline void sl_put_u8(sl_writer *writer, uint8_t value) {
    sl_put_integer(writer, value, 1);
}

static inline void sl_put_u16(sl_writer *writer, uint16_t value) {
    sl_put_integer(writer, value, 2);
}

static inline void sl_put_u32(sl_writer *writer, uint32_t value) {
    sl_put_integer(writer, value, 4);
}

static inline void sl_put_u64(sl_writer *writer, uint64_t value) {
    sl_put_integer(writer, value, 8);
}

void sl_put_hex(sl_writer *writer, const void *data, size_t size);
void sl_put_decimal(sl_writer *writer, uint64_t value);

/* The first leaves out the NUL, and the second writes it too. */
void sl_put_text(sl_writer *writer, const char *text);
void sl_put_string(sl_writer *writer, const char *text);

/* Overwrites four bytes written earlier, for a length that is known only afterwards. */
void sl_patch_u32(sl_writer *writer, size_t offset, uint32_t value);

/* Whether `hex` is exactly `size` bytes in hexadecimal. */
bool sl_from_hex(void *out, size_t size, const char *hex, size_t hex_size);
