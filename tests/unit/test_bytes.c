/* The bounded reader and writer. */
#include "common/bytes.h"
#include "tests/unit/check.h"

#include <string.h>

static const uint8_t sample[] = {1,  2,  3,  4,  5,   6,   7, 8,   9,   10,  11,
                                 12, 13, 14, 15, 'h', 'i', 0, 'f', 'e', '0', '1'};

static void write_sample(sl_writer *writer) {
    sl_put_u8(writer, 0x01);
    sl_put_u16(writer, 0x0203);
    sl_put_u32(writer, 0x04050607);
    sl_put_u64(writer, 0x08090a0b0c0d0e0f);
    sl_put_string(writer, "hi");
    sl_put_bytes(writer, "fe01", 4);
}

static void test_integers_are_big_endian(void) {
    sl_writer writer = {0};
    write_sample(&writer);
    CHECK(!writer.failed && writer.size == sizeof sample);
    CHECK(memcmp(writer.data, sample, sizeof sample) == 0);
    sl_writer_free(&writer);
}

/* Each input is a heap block of its exact size, so that ASan sees any overrun. */
static void test_every_shorter_input_fails(void) {
    for (size_t size = 1; size <= sizeof sample; size++) {
        uint8_t *input = malloc(size);
        CHECK(input);
        sl_reader reader = sl_reader_of(memcpy(input, sample, size), size);
        char tail[4];
        CHECK(sl_get_u8(&reader) == 0x01);
        CHECK(sl_get_u16(&reader) == (size >= 3 ? 0x0203 : 0));
        CHECK(sl_get_u32(&reader) == (size >= 7 ? 0x04050607 : 0));
        CHECK(sl_get_u64(&reader) == (size >= 15 ? 0x08090a0b0c0d0e0f : 0));
        CHECK(strcmp(sl_get_string(&reader), size >= 18 ? "hi" : "") == 0);
        sl_get_bytes(&reader, tail, sizeof tail);
        CHECK(memcmp(tail, size == sizeof sample ? "fe01" : "\0\0\0", sizeof tail) == 0);
        CHECK(sl_reader_done(&reader) == (size == sizeof sample));
        free(input);
    }
}

static void test_every_smaller_buffer_fails(void) {
    for (size_t size = 1; size <= sizeof sample; size++) {
        uint8_t *output = malloc(size);
        CHECK(output);
        sl_writer writer = sl_writer_of(output, size);
        write_sample(&writer);
        CHECK(writer.failed == (size < sizeof sample));
        CHECK(writer.size <= size && memcmp(output, sample, writer.size) == 0);
        free(output);
    }
}

static void test_a_slice_has_its_own_bounds(void) {
    sl_reader reader = sl_reader_of(sample, sizeof sample);
    sl_reader slice = sl_get_slice(&reader, 2);
    CHECK(sl_get_u32(&slice) == 0 && slice.failed);
    CHECK(sl_get_u8(&reader) == 3 && !reader.failed && !sl_reader_done(&reader));
    CHECK(sl_get_slice(&reader, SIZE_MAX).failed && sl_get_slice(&reader, 0).failed);

    sl_reader empty = sl_reader_of(NULL, 0);
    CHECK(!sl_get_slice(&empty, 0).failed && sl_reader_done(&empty));
    CHECK(*sl_get_string(&empty) == '\0' && empty.failed);
}

static void test_growth_keeps_the_content_and_has_a_limit(void) {
    sl_writer writer = {0};
    for (uint32_t i = 0; i < 100000; i++)
        sl_put_u32(&writer, i);
    CHECK(!sl_put_space(&writer, SIZE_MAX - 8) && !sl_put_space(&writer, 1));
    sl_reader reader = sl_reader_of(writer.data, writer.size);
    for (uint32_t i = 0; i < 100000; i++)
        CHECK(sl_get_u32(&reader) == i);
    CHECK(sl_reader_done(&reader));
    sl_writer_free(&writer);
}

static void test_a_patch_stays_inside_what_was_written(void) {
    for (size_t offset = 0; offset < 16; offset++) {
        uint8_t bytes[16] = {0};
        uint8_t expected[16] = {0};
        sl_writer writer = sl_writer_of(bytes, sizeof bytes);
        sl_put_u64(&writer, 0);
        sl_patch_u32(&writer, offset, 0x01020304);
        if (offset <= 4)
            memcpy(expected + offset, sample, 4);
        CHECK(writer.failed == (offset > 4) && memcmp(bytes, expected, sizeof bytes) == 0);
    }
}

static void test_decimal(void) {
    sl_writer writer = {0};
    sl_put_decimal(&writer, 0);
    sl_put_decimal(&writer, 10);
    sl_put_decimal(&writer, UINT64_MAX);
    sl_put_u8(&writer, 0);
    CHECK(strcmp((const char *)writer.data, "01018446744073709551615") == 0);
    sl_writer_free(&writer);
}

static void test_hexadecimal(void) {
    uint8_t bytes[2];
    CHECK(sl_from_hex(bytes, 2, "Fe01", 4) && bytes[0] == 0xfe && bytes[1] == 1);
    char text[4]; /* an exact fit */
    sl_writer writer = sl_writer_of(text, sizeof text);
    sl_put_hex(&writer, bytes, 2);
    CHECK(!writer.failed && memcmp(text, "fe01", 4) == 0);
    CHECK(!sl_from_hex(bytes, 2, "fe0", 3) && !sl_from_hex(bytes, 2, "fe0102", 6));
    CHECK(!sl_from_hex(bytes, 2, "fe0g", 4) && !sl_from_hex(bytes, 2, "fe  ", 4));
}

int main(void) {
    test_integers_are_big_endian();
    test_every_shorter_input_fails();
    test_every_smaller_buffer_fails();
    test_a_slice_has_its_own_bounds();
    test_growth_keeps_the_content_and_has_a_limit();
    test_a_patch_stays_inside_what_was_written();
    test_decimal();
    test_hexadecimal();
}
