#include "server/admin/request.h"

#include <string.h>

bool sl_request_has_more(const sl_request *request) {
    return !request->malformed && sl_token_first(request->next.text).size > 0;
}

bool sl_take_word(sl_request *request, const char *word) {
    const bool found = sl_token_is(request->next, word);
    if (found)
        request->next = sl_token_after(request->next);
    return found;
}

sl_reader sl_take_hex(sl_request *request) {
    const sl_token token = request->next;
    request->next = sl_token_after(token);
    const size_t size = token.size / 2;
    uint8_t *bytes = sl_put_space(&request->decoded, size);
    sl_put_u8(&request->decoded, 0);
    request->malformed |=
        request->decoded.failed || size == 0 || !sl_from_hex(bytes, size, token.text, token.size);
    return request->malformed ? sl_reader_of("", 0) : sl_reader_of(bytes, size);
}

const char *sl_take_text(sl_request *request) {
    const sl_reader bytes = sl_take_hex(request);
    request->malformed |= strlen((const char *)bytes.at) != bytes.left;
    return (const char *)bytes.at;
}

void sl_take_bytes(sl_request *request, void *out, size_t size) {
    sl_reader bytes = sl_take_hex(request);
    sl_get_bytes(&bytes, out, size);
    request->malformed |= !sl_reader_done(&bytes);
}

sl_status sl_request_done(const sl_request *request) {
    if (request->malformed || sl_request_has_more(request))
        return sl_fail(SL_INVALID, "usage: SEALITE %s", request->usage);
    return SL_OK;
}
