/* The private catalog: users, procedures and settings, each under a name. It is a volume of its
 * own, so it is as fresh as the data, and no SQL can reach it. */
#pragma once

#include "sqlite-vfs/store/store.h"

typedef enum {
    SL_ENTRY_USER = 1,
    SL_ENTRY_PROCEDURE = 2,
    SL_ENTRY_SETTING = 3,
    SL_ENTRY_SCHEMA = 4, /* the digests of the steps of a multi-party schema */
} sl_entry_kind;

typedef struct {
    sl_entry_kind kind;
    const char *name; /* ASCII case is ignored */
    sl_reader body;
} sl_entry;

/* `entry` lasts for the call. */
typedef sl_status (*sl_entry_visitor)(void *context, const sl_entry *entry);

/* Visits the anchored entries of one kind. */
SL_RESULT sl_catalog_visit(sl_store *store, sl_entry_kind kind, sl_entry_visitor visit,
                           void *context);

/* Changes whenever the anchored entries do. */
SL_RESULT sl_catalog_version(sl_store *store, uint64_t *version);

/* Replaces or adds the entry, or removes it if its body is empty. */
SL_RESULT sl_catalog_put(sl_txn *txn, const sl_entry *entry);

/* As sl_catalog_put, without the search, for an entry that has a body and is known to be new. */
SL_RESULT sl_catalog_add(sl_txn *txn, const sl_entry *entry);
