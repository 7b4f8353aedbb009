/* The gateway follows protobuf's mapping to JSON: bytes are base64, 64-bit numbers are strings,
 * and a field that is false or empty is left out. */
#include "counters/etcd/messages.h"

#include "counters/etcd/settings.h"

#include <errno.h>
#include <jansson.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define BASE64 sodium_base64_VARIANT_ORIGINAL
#define MAX_BRACKETS 32
#define MAX_VALUE_BYTES 4096

_Static_assert(SL_REGISTER_BYTES <= SL_ETCD_MAX_KEY_BYTES, "one buffer encodes both");

/* Jansson's strings hold the password and the token. This runs before any thread exists. */
__attribute__((constructor)) static void make_jansson_wipe(void) {
    json_set_alloc_funcs(malloc, sl_free);
}

static json_t *encode(const void *data, size_t size) {
    char text[sodium_base64_ENCODED_LEN(SL_ETCD_MAX_KEY_BYTES, BASE64)];
    return json_string(sodium_bin2base64(text, sizeof text, data, size, BASE64));
}

static json_t *encode_key(const char *key) {
    return encode(key, strlen(key));
}

static char *render(json_t *request) {
    char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    return text;
}

char *sl_etcd_login_request(const char *user, const char *password) {
    return render(json_pack("{ss ss}", "name", user, "password", password));
}

char *sl_etcd_read_request(const char *key) {
    /* Not serializable means linearizable: the member first confirms with a quorum. */
    return render(json_pack("{so sb}", "key", encode_key(key), "serializable", false));
}

char *sl_etcd_swap_request(const char *key, const uint8_t *old, const uint8_t *next) {
    json_t *compare = old ? json_pack("{so ss ss so}", "key", encode_key(key), "result", "EQUAL",
                                      "target", "VALUE", "value", encode(old, SL_REGISTER_BYTES))
                          : json_pack("{so ss ss ss}", "key", encode_key(key), "result", "EQUAL",
                                      "target", "CREATE", "create_revision", "0");
    json_t *put =
        json_pack("{so so}", "key", encode_key(key), "value", encode(next, SL_REGISTER_BYTES));
    return render(json_pack("{s[o] s[{so}]}", "compare", compare, "success", "request_put", put));
}

static json_t *load(sl_reader body) {
    /* Jansson recurses deeper than an enclave's stack may allow. */
    size_t brackets = 0;
    for (sl_reader rest = body; rest.left > 0;) {
        const uint8_t byte = sl_get_u8(&rest);
        brackets += byte == '[' || byte == '{';
    }
    if (brackets > MAX_BRACKETS)
        return NULL;
    return json_loadb((const char *)body.at, body.left, JSON_REJECT_DUPLICATES, NULL);
}

static bool is_printable(char character) {
    return character >= ' ' && character <= '~';
}

static bool parse_cluster_id(const char *digits, sl_etcd_reply *reply) {
    char *end = NULL;
    errno = 0;
    reply->cluster_id = strtoull(digits, &end, 10);
    return *digits >= '0' && *digits <= '9' && !*end && errno == 0;
}

static bool parse_token(const char *token, sl_etcd_reply *reply) {
    for (size_t i = 0; token[i]; i++) {
        if (i + 1 == sizeof reply->token || !is_printable(token[i]))
            return false;
        reply->token[i] = token[i];
    }
    return true;
}

static bool parse_pairs(json_t *pairs, sl_etcd_reply *reply) {
    if (!pairs || (json_is_array(pairs) && json_array_size(pairs) == 0))
        return true;
    const char *text = "";
    uint8_t value[MAX_VALUE_BYTES];
    if (json_unpack(pairs, "[{s?s}!]", "value", &text) != 0 ||
        sodium_base642bin(value, sizeof value, text, strlen(text), NULL, &reply->value_size, NULL,
                          BASE64) != 0)
        return false;
    reply->present = true;
    if (reply->value_size == sizeof reply->value)
        memcpy(reply->value, value, sizeof reply->value);
    return true;
}

bool sl_etcd_parse_reply(sl_reader body, sl_etcd_reply *reply) {
    *reply = (sl_etcd_reply){0};
    json_t *root = load(body);
    json_t *pairs = NULL;
    const char *cluster_id = "";
    const char *token = "";
    int succeeded = false;
    const bool well_formed =
        json_unpack(root, "{s{ss} s?b s?o s?s}", "header", "cluster_id", &cluster_id, "succeeded",
                    &succeeded, "kvs", &pairs, "token", &token) == 0 &&
        parse_cluster_id(cluster_id, reply) && parse_pairs(pairs, reply) &&
        parse_token(token, reply);
    reply->succeeded = succeeded;
    json_decref(root);
    return well_formed;
}

void sl_etcd_parse_refusal(sl_reader body, char *reason, size_t size) {
    json_t *root = load(body);
    const char *message = json_string_value(json_object_get(root, "message"));
    /* What the gateway refuses by itself, it explains in plain text. */
    sl_reader text = message ? sl_reader_of(message, strlen(message)) : body;
    size_t length = 0;
    while (text.left > 0 && length + 1 < size) {
        const char character = (char)sl_get_u8(&text);
        if (is_printable(character))
            reason[length++] = character;
    }
    reason[length] = '\0';
    json_decref(root);
}
