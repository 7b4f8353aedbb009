/* Which table or index each page of a snapshot belongs to. */
#pragma once

#include "server/admin/btree.h"
#include "server/engine/database.h"

typedef struct {
    sqlite3 *scratch; /* a temporary database, so that memory stays bounded */
    sqlite3_stmt *insert;
    sl_btree_walker walker;
} sl_page_owners;

/* `db` reads the schema of that same snapshot, as far as it can. Free it after a failure too. */
SL_RESULT sl_page_owners_build(sl_page_owners *owners, sqlite3 *db, const sl_snapshot *snapshot);
void sl_page_owners_free(sl_page_owners *owners);

/* Appends what owns the given blocks of the database's volume, such as "table t, index i on t". */
SL_RESULT sl_page_owners_describe(sl_page_owners *owners, uint64_t first_block, uint64_t count,
                                  sqlite3_str *out);
