#include "server/admin/request.h"

#include <string.h>

bool sl_request_has_more(const sl_request *request) {
    return !request->arguments.failed && sl_token_first(request->arguments.at.text).size > 0;
}

sl_reader sl_take_hex(sl_request *request) {
    const sl_token token = sl_scan_take(&request->arguments);
    const size_t size = token.size / 2;
    uint8_t *bytes = sl_put_space(&request->decoded, size);
    sl_put_u8(&request->decoded, 0);
    request->arguments.failed |=
        request->decoded.failed || size == 0 || !sl_from_hex(bytes, size, token.text, token.size);
    return request->arguments.failed ? sl_reader_of("", 0) : sl_reader_of(bytes, size);
}

const char *sl_take_text(sl_request *request) {
    const sl_reader bytes = sl_take_hex(request);
    request->arguments.failed |= strlen((const char *)bytes.at) != bytes.left;
    return (const char *)bytes.at;
}

void sl_take_bytes(sl_request *request, void *out, size_t size) {
    sl_reader bytes = sl_take_hex(request);
    sl_get_bytes(&bytes, out, size);
    request->arguments.failed |= !sl_reader_done(&bytes);
}

sl_status sl_request_done(const sl_request *request) {
    if (request->arguments.failed || sl_request_has_more(request))
        return sl_fail(SL_INVALID, "usage: SEALITE %s", request->usage);
    return SL_OK;
}
