#include "server/session/names.h"

#include <search.h>
#include <string.h>

static int compare(const void *a, const void *b) {
    return strcmp(((const sl_named *)a)->name, ((const sl_named *)b)->name);
}

bool sl_names_add(sl_names *names, sl_named *item) {
    if (!*item->name)
        names->unnamed = item;
    else if (!tsearch(item, &names->tree, compare))
        return false;
    LIST_INSERT_HEAD(&names->all, item, link);
    names->count += *item->name != '\0';
    return true;
}

void sl_names_remove(sl_names *names, sl_named *item) {
    if (!item->link.le_prev)
        return;
    if (!*item->name)
        names->unnamed = NULL;
    else
        (void)tdelete(item, &names->tree, compare);
    LIST_REMOVE(item, link);
    names->count -= *item->name != '\0';
}

void *sl_names_find(const sl_names *names, const char *name) {
    if (!*name)
        return names->unnamed;
    void *const *node = tfind(&(sl_named){.name = (char *)name}, &names->tree, compare);
    return node ? *node : NULL;
}
