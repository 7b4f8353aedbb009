#include "sqlite-vfs/extension/settings.h"

#include "common/host_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define KEY_FILE_MAX_BYTES 1024
#define CACHE_DEFAULT_MIB 64
#define CACHE_MAX_MIB (1024UL * 1024)
#define COUNTER_SCHEME "file:"

static sl_status parse_key(const char *path, const char *text, size_t size,
                           uint8_t key[SL_KEY_BYTES]) {
    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return sl_fail(SL_LOCKED, "the key file %s is UTF-16, and must be saved as UTF-8", path);
    size_t start = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (start < size && isspace((unsigned char)text[start]))
        start++;
    while (size > start && isspace((unsigned char)text[size - 1]))
        size--;
    if (!sl_from_hex(key, SL_KEY_BYTES, text + start, size - start))
        return sl_fail(SL_LOCKED, "the key file %s must hold 64 hexadecimal digits and no more",
                       path);
    return SL_OK;
}

static sl_status read_key(const char *path, uint8_t key[SL_KEY_BYTES]) {
    if (!path || !*path)
        return sl_fail(SL_LOCKED, "the URI has no keyfile=PATH");
    char text[KEY_FILE_MAX_BYTES + 1];
    sl_writer content = sl_writer_of(text, sizeof text);
    const sl_status status = sl_host_file_slurp(path, KEY_FILE_MAX_BYTES, &content) == SL_OK
                                 ? parse_key(path, text, content.size, key)
                                 : sl_fail(SL_LOCKED, "%s", sl_message());
    sl_wipe(text, sizeof text);
    return status;
}

static sl_status read_cache_size(const char *text, size_t *cache_bytes) {
    char *end = NULL;
    const unsigned long mebibytes = text ? strtoul(text, &end, 10) : CACHE_DEFAULT_MIB;
    if (text && (!isdigit((unsigned char)*text) || *end || !mebibytes || mebibytes > CACHE_MAX_MIB))
        return sl_fail(SL_INVALID, "cache_mib must be a whole number from 1 to %lu, not '%s'",
                       CACHE_MAX_MIB, text);
    *cache_bytes = (size_t)mebibytes << 20;
    return SL_OK;
}

/* Refuses what is neither yes nor no, and a number like 256, which SQLite takes for no. */
static sl_status check_boolean(const char *name, const char *parameter) {
    const char *text = sqlite3_uri_parameter(name, parameter);
    if (text &&
        (sqlite3_uri_boolean(name, parameter, 0) != sqlite3_uri_boolean(name, parameter, 1) ||
         (isdigit((unsigned char)*text) && text[1])))
        return sl_fail(SL_INVALID, "%s must be 1 or 0, not '%s'", parameter, text);
    return SL_OK;
}

static sl_status read_mode(const char *name, sl_settings *settings) {
    SL_TRY(check_boolean(name, "oblivious"));
    const char *text = sqlite3_uri_parameter(name, "oblivious");
    const char *budget = sqlite3_uri_parameter(name, "budget");
    const bool oblivious = sqlite3_uri_boolean(name, "oblivious", 0);
    settings->mode = oblivious ? SL_MODE_OBLIVIOUS : text ? SL_MODE_ORDINARY : SL_MODE_UNSAID;
    settings->budget = 0;
    if (budget && !oblivious)
        return sl_fail(SL_INVALID, "budget=N needs oblivious=1 in the URI");
    return budget ? sl_parse_budget(budget, &settings->budget) : SL_OK;
}

sl_status sl_settings_read(const char *name, sl_settings *settings) {
    settings->directory = name;
    SL_TRY(read_key(sqlite3_uri_parameter(name, "keyfile"), settings->key));

    const char *counter = sqlite3_uri_parameter(name, "counter");
    const size_t scheme_size = strlen(COUNTER_SCHEME);
    if (!counter || strncmp(counter, COUNTER_SCHEME, scheme_size) != 0 || !counter[scheme_size])
        return sl_fail(SL_INVALID, "the URI needs counter=file:PATH");
    settings->counter_path = counter + scheme_size;
    SL_TRY(read_mode(name, settings));
    SL_TRY(check_boolean(name, "strict_temp"));
    return read_cache_size(sqlite3_uri_parameter(name, "cache_mib"), &settings->cache_bytes);
}
