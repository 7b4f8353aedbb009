/* The record of administrative acts: a volume that only grows. An act is written in the transaction
 * that performs it. */
#pragma once

#include "sqlite-vfs/store/store.h"

typedef struct {
    const char *actor; /* names, separated by commas */
    const char *act;
    const char *detail;
    uint64_t time_s; /* by the host's clock; sl_audit_append takes 0 for now */
} sl_act;

SL_RESULT sl_audit_append(sl_txn *txn, sl_act act);

/* For an act that changes nothing else. Returns once it is anchored. */
SL_RESULT sl_audit_record(sl_store *store, sl_patience patience, sl_act act);

/* Oldest first. */
SL_RESULT sl_audit_read(const sl_snapshot *snapshot, sl_status (*visit)(void *, const sl_act *),
                        void *context);
