/* Shamir's k-of-n sharing of a key among a charter's owners, by libgfshare. */
#pragma once

#include "attestation/charter.h"

#define SL_SHARE_BOX_BYTES (SL_KEY_BYTES + 48)
#define SL_SHARE_ENTRY_BYTES (SL_RECOVERY_KEY_BYTES + SL_SHARE_BOX_BYTES)

/* As stored: each share encrypted to one owner. */
typedef struct {
    unsigned threshold;
    unsigned count;
    struct {
        uint8_t recovery_key[SL_RECOVERY_KEY_BYTES];
        uint8_t box[SL_SHARE_BOX_BYTES];
    } entries[SL_OWNERS_MAX];
} sl_share_list;

SL_RESULT sl_put_share_list(sl_writer *out, const uint8_t key[SL_KEY_BYTES],
                            const sl_charter *charter);

/* Fails the reader if the list is impossible. */
void sl_get_share_list(sl_reader *reader, sl_share_list *list);

/* As an owner returns it: the polynomial's value at `index` + 1. */
typedef struct {
    uint8_t index;
    uint8_t value[SL_KEY_BYTES];
} sl_share;

_Static_assert(sizeof(sl_share) == 1 + SL_KEY_BYTES, "sent as it is laid out");

/* SL_LOCKED if that is not the key. */
typedef sl_status (*sl_key_test)(void *context, const uint8_t key[SL_KEY_BYTES]);

/* Tests what each set of `threshold` shares gives, so that a wrong share cannot spoil enough right
 * ones. `count` is at most SL_OWNERS_MAX. */
SL_RESULT sl_shares_recover(const sl_share *shares, unsigned count, unsigned threshold,
                            sl_key_test test, void *context);
