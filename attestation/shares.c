/* libgfshare has no `const`, but changes neither the key nor the shares. */
#include "attestation/shares.h"

#include <libgfshare.h>
#include <pthread.h>
#include <sodium.h>

_Static_assert(SL_SHARE_BOX_BYTES == SL_KEY_BYTES + crypto_box_SEALBYTES, "a sealed box");

static void fill_random(unsigned char *out, unsigned size) {
    sl_random(out, size);
}

static void set_up(void) {
    gfshare_fill_rand = fill_random;
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static sl_status put_entry(sl_writer *out, gfshare_ctx *context, uint8_t index,
                           const sl_owner *owner) {
    uint8_t share[SL_KEY_BYTES];
    uint8_t box[SL_SHARE_BOX_BYTES];
    gfshare_ctx_enc_getshare(context, index, share);
    const int refused = crypto_box_seal(box, share, sizeof share, owner->recovery_key);
    sl_wipe(share, sizeof share);
    if (refused)
        return sl_fail(SL_INVALID, "the charter's recovery key for %s is bad", owner->name);
    sl_put_bytes(out, owner->recovery_key, SL_RECOVERY_KEY_BYTES);
    sl_put_bytes(out, box, sizeof box);
    return SL_OK;
}

sl_status sl_put_share_list(sl_writer *out, const uint8_t key[SL_KEY_BYTES],
                            const sl_charter *charter) {
    pthread_once(&once, set_up);
    uint8_t points[SL_OWNERS_MAX];
    for (uint8_t i = 0; i < SL_OWNERS_MAX; i++)
        points[i] = i + 1;
    gfshare_ctx *context = gfshare_ctx_init_enc(points, charter->owner_count,
                                                (uint8_t)charter->threshold, SL_KEY_BYTES);
    if (!context)
        return sl_fail_nomem();
    gfshare_ctx_enc_setsecret(context, (uint8_t *)key);
    sl_put_u8(out, (uint8_t)charter->threshold);
    sl_put_u8(out, (uint8_t)charter->owner_count);
    sl_status status = SL_OK;
    for (unsigned i = 0; i < charter->owner_count && status == SL_OK; i++)
        status = put_entry(out, context, (uint8_t)i, &charter->owners[i]);
    gfshare_ctx_free(context);
    return status;
}

void sl_get_share_list(sl_reader *reader, sl_share_list *list) {
    list->threshold = sl_get_u8(reader);
    list->count = sl_get_u8(reader);
    reader->failed |=
        list->threshold == 0 || list->threshold > list->count || list->count > SL_OWNERS_MAX;
    for (unsigned i = 0; i < list->count && !reader->failed; i++) {
        sl_get_bytes(reader, list->entries[i].recovery_key, SL_RECOVERY_KEY_BYTES);
        sl_get_bytes(reader, list->entries[i].box, SL_SHARE_BOX_BYTES);
    }
}

/* Combines the shares whose bits are in `set`. SL_LOCKED if two claim one index. */
static sl_status combine(const sl_share *shares, unsigned set, uint8_t key[SL_KEY_BYTES]) {
    uint8_t points[SL_OWNERS_MAX];
    const sl_share *chosen[SL_OWNERS_MAX];
    uint8_t count = 0;
    for (unsigned i = 0, taken = 0; set >> i; i++) {
        if (!(set >> i & 1))
            continue;
        if (shares[i].index >= SL_OWNERS_MAX || taken >> shares[i].index & 1)
            return SL_LOCKED;
        taken |= 1U << shares[i].index;
        points[count] = shares[i].index + 1;
        chosen[count++] = &shares[i];
    }
    gfshare_ctx *context = gfshare_ctx_init_dec(points, count, SL_KEY_BYTES);
    if (!context)
        return sl_fail_nomem();
    for (uint8_t i = 0; i < count; i++)
        gfshare_ctx_dec_giveshare(context, i, (uint8_t *)chosen[i]->value);
    gfshare_ctx_dec_extract(context, key);
    gfshare_ctx_free(context);
    return SL_OK;
}

sl_status sl_shares_recover(const sl_share *shares, unsigned count, unsigned threshold,
                            sl_key_test test, void *context) {
    pthread_once(&once, set_up);
    uint8_t key[SL_KEY_BYTES];
    sl_status status = SL_LOCKED;
    for (unsigned set = 1; set < 1U << count && status == SL_LOCKED; set++) {
        if ((unsigned)__builtin_popcount(set) != threshold)
            continue;
        status = combine(shares, set, key);
        if (status == SL_OK)
            status = test(context, key);
    }
    sl_wipe(key, sizeof key);
    if (status == SL_LOCKED)
        return sl_fail(SL_LOCKED, "no %u of the owners' %u shares give the key", threshold, count);
    return status;
}
