/* A counter kept by a service. Its value carries a MAC, so that whoever can write to the service
 * cannot make one up. */
#pragma once

#include "counters/counter.h"
#include "counters/remote/register.h"

/* `kind` is "etcd" or "tpm". `secret` is the database's own, and the same for its whole life. */
SL_RESULT sl_remote_counter_open(const char *kind, const sl_register_settings *settings,
                                 const uint8_t secret[SL_KEY_BYTES], sl_counter **out);

/* Before any other use: makes the value of that database count as none, so that a first swap
 * overwrites it. */
void sl_remote_counter_replace(sl_counter *base, const uint8_t database_id[SL_ID_BYTES]);

/* Whether it holds any value, even one that counts as none. */
SL_RESULT sl_remote_counter_is_used(sl_counter *base, bool *used);

/* Goes on with the credentials of `other`, if those can read and write. Close `other` anyway. */
SL_RESULT sl_remote_counter_adopt(sl_counter *base, sl_counter *other);
