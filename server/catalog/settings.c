#include "server/catalog/settings.h"

#include <string.h>

typedef struct {
    const char *name;
    bool found;
} search;

static sl_status look(void *context, const sl_entry *entry) {
    search *wanted = context;
    wanted->found |= strcmp(entry->name, wanted->name) == 0;
    return SL_OK;
}

sl_status sl_setting_read(sl_store *store, const char *name, bool *on) {
    search wanted = {.name = name};
    SL_TRY(sl_catalog_visit(store, SL_ENTRY_SETTING, look, &wanted));
    *on = wanted.found;
    return SL_OK;
}
