/* A backup as a stream: every volume of one snapshot, sealed under a key of its own that is shared
 * among the owners, and signed by the database. docs/internals/file-format.md is the specification.
 */
#pragma once

#include "attestation/key_slots.h"
#include "sqlite-vfs/store/store.h"

#include <sodium.h>

#define SL_BACKUP_PIECE_BYTES 65536

typedef struct {
    void (*begin)(void *context, uint64_t total_bytes);
    sl_status (*write)(void *context, const void *data, size_t size);
    void *context;
} sl_backup_sink;

SL_RESULT sl_backup_write(const sl_snapshot *snapshot, const sl_secrets *secrets,
                          const sl_charter *charter, sl_backup_sink sink);

typedef struct {
    /* The next bytes, which last until the next call. There are none only at the end. */
    sl_status (*next)(void *context, sl_reader *bytes);
    void *context;
} sl_backup_source;

/* What it takes to retire the counter of the database that was backed up. */
typedef struct {
    const char *kind;
    sl_reader pin;
    sl_reader credentials;
} sl_backup_counter;

/* A backup that is being read. It starts zeroed, and must be wiped. */
typedef struct {
    crypto_generichash_state hash;
    sl_backup_counter counter; /* points into `counter_bytes` */
    sl_backup_source source;
    sl_reader unread;
    uint8_t public_key[SL_PUBLIC_KEY_BYTES];
    uint64_t sizes[SL_VOLUMES];
    uint8_t key[SL_KEY_BYTES];
    size_t counter_size;
    uint8_t counter_bytes[SL_BACKUP_PIECE_BYTES];
    uint8_t piece[SL_BACKUP_PIECE_BYTES + SL_TAG_BYTES];
} sl_backup;

/* Reads the header, and finds the key. */
SL_RESULT sl_backup_open(sl_backup *backup, sl_backup_source source, const sl_share *shares,
                         unsigned count);

/* Reads the rest into an empty store. Succeeds only if the stream is whole and has that digest. */
SL_RESULT sl_backup_load(sl_backup *backup, sl_txn *txn, const uint8_t digest[SL_DIGEST_BYTES]);
