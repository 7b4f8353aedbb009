/* A session's statements, or its portals, by their names. Owners may have any number of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* The first member of whatever is named. The unnamed statement or portal has the name "". */
typedef struct sl_named {
    char *name;
    LIST_ENTRY(sl_named) link;
} sl_named;

typedef struct {
    void *tree;        /* tsearch's */
    sl_named *unnamed; /* kept apart, since it comes and goes with most requests */
    LIST_HEAD(, sl_named) all;
    uint64_t count; /* without the unnamed one */
} sl_names;

/* The name must be new. False if there is no memory. */
bool sl_names_add(sl_names *names, sl_named *item);

/* Does nothing with an item that was never added. */
void sl_names_remove(sl_names *names, sl_named *item);

/* Each gives what begins with the sl_named, or NULL. */
void *sl_names_find(const sl_names *names, const char *name);

static inline void *sl_names_first(const sl_names *names) {
    return LIST_FIRST(&names->all);
}

static inline void *sl_names_next(const sl_named *item) {
    return LIST_NEXT(item, link);
}
