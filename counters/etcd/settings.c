#include "counters/etcd/settings.h"

#include "common/crypto.h"
#include "common/socket.h"

#include <string.h>

static sl_status parse_pin(sl_reader pin, sl_etcd_settings *out) {
    out->cluster_id = sl_get_u64(&pin);
    out->server_name = sl_get_string(&pin);
    out->key = sl_get_string(&pin);
    out->authorities = pin;
    if (pin.failed || !*out->server_name || !*out->key || strlen(out->key) > SL_ETCD_MAX_KEY_BYTES)
        return sl_fail(SL_INVALID, "the charter's etcd pin is malformed");
    return SL_OK;
}

static sl_status parse_credentials(sl_reader credentials, sl_etcd_settings *out) {
    out->user = sl_get_string(&credentials);
    out->password = sl_get_string(&credentials);
    out->private_key = sl_get_slice(&credentials, sl_get_u16(&credentials));
    out->chain = credentials;
    return credentials.failed ? sl_fail(SL_INVALID, "the etcd credentials are malformed") : SL_OK;
}

static sl_status parse_location(char *location, sl_etcd_settings *out) {
    while (location) {
        if (out->endpoint_count == SL_ETCD_MAX_ENDPOINTS)
            return sl_fail(SL_INVALID, "etcd has over %d endpoints", SL_ETCD_MAX_ENDPOINTS);
        const char *endpoint = strsep(&location, ",");
        SL_TRY(sl_socket_check_address(endpoint));
        out->endpoints[out->endpoint_count++] = endpoint;
    }
    return SL_OK;
}

sl_status sl_etcd_settings_parse(const sl_register_settings *given, sl_etcd_settings *out) {
    sl_put_string(&out->copy, given->location);
    sl_put_bytes(&out->copy, given->pin.at, given->pin.left);
    sl_put_bytes(&out->copy, given->credentials.at, given->credentials.left);
    if (out->copy.failed)
        return sl_fail_nomem();

    sl_reader copy = sl_reader_of(out->copy.data, out->copy.size);
    (void)sl_get_string(&copy);
    SL_TRY(parse_pin(sl_get_slice(&copy, given->pin.left), out));
    SL_TRY(parse_credentials(copy, out));
    return parse_location((char *)out->copy.data, out);
}
