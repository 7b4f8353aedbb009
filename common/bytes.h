/* The bounded reader and writer behind every format and message. Integers are big-endian.
 *
 * Failure is sticky: after an overrun reads give zeros and writes do nothing, so a caller handles
 * a whole structure and then checks `failed` once. */
#pragma once

#include "common/memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SL_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct {
    const uint8_t *at;
    size_t left;
    bool failed;
} sl_reader;

sl_reader sl_reader_of(const void *data, size_t size);
uint8_t sl_get_u8(sl_reader *reader);
uint16_t sl_get_u16(sl_reader *reader);
uint32_t sl_get_u32(sl_reader *reader);
uint64_t sl_get_u64(sl_reader *reader);
void sl_get_bytes(sl_reader *reader, void *out, size_t size);

/* The next `size` bytes, in place, as a reader of their own. */
sl_reader sl_get_slice(sl_reader *reader, size_t size);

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
void sl_put_u8(sl_writer *writer, uint8_t value);
void sl_put_u16(sl_writer *writer, uint16_t value);
void sl_put_u32(sl_writer *writer, uint32_t value);
void sl_put_u64(sl_writer *writer, uint64_t value);
void sl_put_bytes(sl_writer *writer, const void *data, size_t size);
void sl_put_hex(sl_writer *writer, const void *data, size_t size);
void sl_put_decimal(sl_writer *writer, uint64_t value);

/* The first leaves out the NUL, and the second writes it too. */
void sl_put_text(sl_writer *writer, const char *text);
void sl_put_string(sl_writer *writer, const char *text);

/* Appends `size` bytes for the caller to fill; NULL on failure. */
uint8_t *sl_put_space(sl_writer *writer, size_t size);

/* Overwrites four bytes written earlier, for a length that is known only afterwards. */
void sl_patch_u32(sl_writer *writer, size_t offset, uint32_t value);

/* Whether `hex` is exactly `size` bytes in hexadecimal. */
bool sl_from_hex(void *out, size_t size, const char *hex, size_t hex_size);
