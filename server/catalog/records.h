/* A volume as a list of records, each with a format version and a length. */
#pragma once

#include "sqlite-vfs/store/store.h"

#define SL_RECORD_HEADER_BYTES 6
#define SL_RECORD_MAX_BYTES ((size_t)1 << 20)

#define sl_fail_malformed_record() sl_fail(SL_TAMPER, "a record of the catalog is malformed")

SL_RESULT sl_record_append(sl_txn *txn, unsigned volume, sl_reader body);

/* Ends the transaction. If `status` is SL_OK, first commits it, and returns once it is anchored. */
SL_RESULT sl_records_finish(sl_store *store, sl_txn *txn, sl_status status);

/* `body` lasts for the call. */
typedef sl_status (*sl_record_visitor)(void *context, sl_reader body);

SL_RESULT sl_records_read(const sl_snapshot *snapshot, unsigned volume, sl_record_visitor visit,
                          void *context);
