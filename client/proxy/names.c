#include "client/proxy/names.h"

#include <string.h>

#define MOST_NAMES 4096

typedef struct {
    uint32_t hash; /* spares a search most comparisons of names */
    px_effect effect;
    char *name;
} entry;

static entry *entries_of(const px_names *names) {
    return (entry *)(void *)names->entries.data;
}

static size_t count_of(const px_names *names) {
    return names->entries.size / sizeof(entry);
}

static uint32_t hash_of(const char *name) {
    uint32_t hash = 0;
    for (; *name; name++)
        hash = 31 * hash + (uint8_t)*name;
    return hash;
}

static entry *find(const px_names *names, const char *name) {
    const uint32_t hash = hash_of(name);
    entry *entries = entries_of(names);
    for (size_t i = count_of(names); i-- > 0;)
        if (entries[i].hash == hash && strcmp(entries[i].name, name) == 0)
            return &entries[i];
    return NULL;
}

static void forget(px_names *names, entry *old) {
    const size_t later = count_of(names) - (size_t)(old - entries_of(names)) - 1;
    sl_free(old->name);
    memmove(old, old + 1, later * sizeof *old);
    names->entries.size -= sizeof *old;
}

bool px_names_has(const px_names *names, const char *name) {
    return find(names, name) != NULL;
}

px_effect px_names_get(const px_names *names, const char *name) {
    if (!*name)
        return names->unnamed;
    const entry *found = find(names, name);
    return found ? found->effect : PX_COMMIT;
}

bool px_names_set(px_names *names, const char *name, px_effect effect) {
    entry *found = *name ? find(names, name) : NULL;
    if (found || !*name) {
        *(found ? &found->effect : &names->unnamed) = effect;
        return true;
    }
    const entry added = {.hash = hash_of(name), .effect = effect, .name = strdup(name)};
    uint8_t *space = added.name ? sl_put_space(&names->entries, sizeof added) : NULL;
    if (!space) {
        sl_free(added.name);
        return false;
    }
    *(entry *)(void *)space = added;
    const bool is_full = count_of(names) > MOST_NAMES;
    if (is_full)
        forget(names, entries_of(names));
    return !is_full;
}

void px_names_remove(px_names *names, const char *name) {
    entry *found = find(names, name);
    if (found)
        forget(names, found);
    else if (!*name)
        names->unnamed = PX_COMMIT;
}

void px_names_free(px_names *names) {
    for (size_t i = 0; i < count_of(names); i++)
        sl_free(entries_of(names)[i].name);
    sl_writer_free(&names->entries);
}
