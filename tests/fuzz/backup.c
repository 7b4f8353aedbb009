/* The enclave's reader of backups, before and behind their authentication.
 *
 * The input is how much to cut or add, the size of the upload's messages, and a list of edits. Some
 * change the counter's piece on its way into the seal. The others change the stream. */
#include "counters/file_counter.h"
#include "server/instance/backup_file.h"
#include "tests/fuzz/fuzz.h"

#define VOLUME_BYTES (SL_BACKUP_PIECE_BYTES + 100)
#define HEADER_BYTES 512 /* and the counter's piece, and a little more */

enum {
    EDIT_SEALED,
    EDIT_HEADER,
    EDIT_ANYWHERE,
    EDIT_KINDS
};

static const uint8_t key[SL_KEY_BYTES];
static const uint8_t id[SL_ID_BYTES];
static const sl_store_options options = {.log_records = 1};
static const sl_secrets secrets = {.credentials_size = 40};
static sl_charter charter = {.owner_count = 2, .threshold = 2, .counter_kind = "etcd"};
static uint8_t recovery_keys[2][crypto_box_SECRETKEYBYTES];
static sl_snapshot *original;
static sl_reader sealed_edits;

static void apply(sl_reader edits, unsigned kind, uint8_t *bytes, size_t size) {
    while (edits.left >= 6 && size > 0) {
        const bool chosen = sl_get_u8(&edits) % EDIT_KINDS == kind;
        const size_t offset = sl_get_u32(&edits) % size;
        const uint8_t mask = sl_get_u8(&edits);
        bytes[offset] ^= chosen ? mask : 0;
    }
}

sl_status real_seal(sl_cipher cipher, uint8_t *out, const uint8_t *in, size_t size, uint8_t *tag)
    REAL(sl_seal);
sl_status edit_and_seal(sl_cipher cipher, uint8_t *out, const uint8_t *in, size_t size,
                        uint8_t *tag) WRAP(sl_seal);

sl_status edit_and_seal(sl_cipher cipher, uint8_t *out, const uint8_t *in, size_t size,
                        uint8_t *tag) {
    memmove(out, in, size);
    apply(sealed_edits, EDIT_SEALED, out, size);
    sealed_edits = (sl_reader){0};
    return real_seal(cipher, out, out, size, tag);
}

static sl_storage empty_storage(memory_file files[3]) {
    sl_storage storage = {.root = memory_file_empty(&files[0]),
                          .blocks = memory_file_empty(&files[1])};
    CHECK_OK(sl_file_counter_open(memory_file_empty(&files[2]), &storage.counter));
    return storage;
}

static sl_status fill(void *context, sl_txn *txn) {
    (void)context;
    SL_TRY(sl_txn_write(txn, SL_VOLUME_DATABASE, VOLUME_BYTES - 1, "x", 1));
    return sl_txn_write(txn, SL_VOLUMES - 1, 0, "y", 1);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    static memory_file files[3];
    static sl_store *store;
    CHECK_OK(sl_crypto_init());
    for (unsigned i = 0; i < 2; i++)
        crypto_box_keypair(charter.owners[i].recovery_key, recovery_keys[i]);
    const sl_storage storage = empty_storage(files);
    CHECK_OK(sl_store_create_filled(storage, options, id, key, NULL, &(sl_filling){.fill = fill}));
    CHECK_OK(sl_store_open(storage, options, key, &store));
    CHECK_OK(sl_store_snapshot(store, &original));
    return 0;
}

typedef struct {
    sl_backup backup;
    sl_writer written;
    uint64_t announced;
    uint8_t digest[SL_DIGEST_BYTES];
    sl_share shares[2];
    sl_reader unsent;
    size_t message_bytes;
} trial;

static void announce(void *context, uint64_t total_bytes) {
    ((trial *)context)->announced = total_bytes;
}

static sl_status collect(void *context, const void *data, size_t size) {
    sl_put_bytes(&((trial *)context)->written, data, size);
    return SL_OK;
}

static sl_status next_message(void *context, sl_reader *bytes) {
    trial *run = context;
    *bytes = sl_get_slice(&run->unsent, SL_MIN(run->unsent.left, run->message_bytes));
    return SL_OK;
}

/* What the owners do with a good backup. */
static void approve(trial *run) {
    const size_t boxes_at = 114 + SL_RECOVERY_KEY_BYTES;
    sl_digest(run->digest, run->written.data, run->written.size - SL_SIGNATURE_BYTES);
    for (uint8_t i = 0; i < 2; i++) {
        run->shares[i].index = i;
        CHECK(crypto_box_seal_open(run->shares[i].value,
                                   run->written.data + boxes_at + (size_t)i * SL_SHARE_ENTRY_BYTES,
                                   SL_SHARE_BOX_BYTES, charter.owners[i].recovery_key,
                                   recovery_keys[i]) == 0);
    }
}

static sl_status restore(void *context, sl_txn *txn) {
    trial *run = context;
    SL_TRY(sl_backup_open(&run->backup, (sl_backup_source){next_message, run}, run->shares, 2));
    const sl_backup_counter *counter = &run->backup.counter;
    CHECK(strlen(counter->kind) + 3 + counter->pin.left + counter->credentials.left ==
          run->backup.counter_size);
    SL_TRY(sl_backup_load(&run->backup, txn, run->digest));
    CHECK(sl_txn_size(txn, SL_VOLUME_DATABASE) == VOLUME_BYTES);
    return SL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static memory_file files[3];
    static trial run;
    sl_reader input = sl_reader_of(data, size);
    const size_t extra = sl_get_u32(&input);
    run = (trial){.message_bytes = 1 + (uint16_t)~sl_get_u16(&input)};
    sealed_edits = input;
    CHECK_OK(
        sl_backup_write(original, &secrets, &charter, (sl_backup_sink){announce, collect, &run}));
    CHECK(run.announced == run.written.size);
    approve(&run);

    const size_t total = (run.written.size + extra) % (run.written.size + HEADER_BYTES);
    uint8_t *bytes = calloc(total + 1, 1);
    CHECK(bytes);
    memcpy(bytes, run.written.data, SL_MIN(total, run.written.size));
    apply(input, EDIT_HEADER, bytes, SL_MIN(total, HEADER_BYTES));
    apply(input, EDIT_ANYWHERE, bytes, total);
    run.unsent = sl_reader_of(bytes, total);
    const bool same = total == run.written.size && memcmp(bytes, run.written.data, total) == 0;

    sl_storage storage = empty_storage(files);
    const sl_status status =
        sl_store_create_filled(storage, options, id, key, NULL, &(sl_filling){restore, &run, NULL});
    CHECK(status == SL_OK ? same : files[2].size == 0 && (!same || input.left > 0));
    sl_storage_close(&storage);
    sl_writer_free(&run.written);
    free(bytes);
    return 0;
}
