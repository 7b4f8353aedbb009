/* The client of the simulated platform, which runs outside the server. */
#include "attestation/platform.h"
#include "common/socket.h"

#include <string.h>
#include <unistd.h>

#define TIMEOUT_MS 30000

static sl_status exchange(int fd, const sl_writer *request, sl_writer *out) {
    uint8_t header[4];
    SL_TRY(sl_socket_send(fd, request->data, request->size));
    SL_TRY(sl_socket_receive(fd, header, sizeof header));
    sl_reader reader = sl_reader_of(header, sizeof header);
    const uint32_t size = sl_get_u32(&reader);
    uint8_t *reply = size <= SL_QUOTE_MAX_BYTES ? sl_put_space(out, size) : NULL;
    return reply ? sl_socket_receive(fd, reply, size) : sl_fail(SL_IO, "its reply is too long");
}

static sl_status ask(const sl_platform *platform, uint8_t operation, const uint8_t *report_data,
                     sl_writer *out) {
    uint8_t bytes[SL_PLATFORM_TOKEN_BYTES + 1 + SL_REPORT_DATA_BYTES];
    sl_writer request = sl_writer_of(bytes, sizeof bytes);
    sl_put_bytes(&request, platform->token, SL_PLATFORM_TOKEN_BYTES);
    sl_put_u8(&request, operation);
    sl_put_bytes(&request, report_data, SL_REPORT_DATA_BYTES);

    int fd = -1;
    sl_status status = sl_socket_connect(platform->location, TIMEOUT_MS, &fd);
    if (status == SL_OK) {
        status = exchange(fd, &request, out);
        close(fd);
    }
    if (status != SL_OK)
        return sl_fail(SL_ATTESTATION,
                       "the simulated platform failed (%s), or is older than this build",
                       sl_message());
    return SL_OK;
}

static sl_status simulated_quote(const sl_platform *platform, const uint8_t *report_data,
                                 sl_writer *out) {
    return ask(platform, 'Q', report_data, out);
}

/* For what a real CPU would tell the enclave directly. */
static sl_status ask_cpu(const sl_platform *platform, uint8_t operation, uint8_t *out,
                         size_t size) {
    static const uint8_t no_data[SL_REPORT_DATA_BYTES];
    sl_writer reply = sl_writer_of(out, size);
    SL_TRY(ask(platform, operation, no_data, &reply));
    if (reply.size != size)
        return sl_fail(SL_ATTESTATION, "the simulated platform's reply is too short");
    return SL_OK;
}

sl_status sl_platform_open_simulated(const char *address, const char *token_hex,
                                     sl_platform *platform) {
    *platform = (sl_platform){.quote = simulated_quote, .location = address};
    if (!sl_from_hex(platform->token, sizeof platform->token, token_hex, strlen(token_hex)))
        return sl_fail(SL_INVALID, "the simulated platform's token must be 64 hexadecimal digits");

    SL_TRY(ask_cpu(platform, 'K', platform->sealing_key, SL_SEALING_KEY_BYTES));
    return ask_cpu(platform, 'M', platform->measurement, SL_MEASUREMENT_BYTES);
}
