/* The counter: one small value outside the host's reach, which names the database's latest state.
 * A state that it names is "anchored". */
#pragma once

#include "common/bytes.h"
#include "common/crypto.h"

#define SL_ID_BYTES 16
#define SL_COUNTER_VALUE_BYTES 80

typedef struct {
    uint8_t database_id[SL_ID_BYTES];
    uint64_t epoch;                   /* rises at each open */
    uint8_t instance_id[SL_ID_BYTES]; /* random at each open, so two openers never agree */
    uint64_t sequence;                /* of the anchored link */
    uint8_t digest[SL_DIGEST_BYTES];  /* of that link: a crash can leave two with one sequence */
} sl_counter_value;

typedef struct sl_counter sl_counter;

/* Both operations may be called from any thread. */
typedef struct {
    /* Authenticated, fresh and durable. */
    sl_status (*read)(sl_counter *counter, sl_counter_value *value, bool *present);

    /* Atomically replaces `old`, or nothing if that is NULL, with `next`. SL_OK is authenticated
     * success. SL_CONFLICT means that this call changed nothing and never will. After any other
     * result the swap may have happened, or may yet. */
    sl_status (*swap)(sl_counter *counter, const sl_counter_value *old,
                      const sl_counter_value *next);
    void (*close)(sl_counter *counter);
} sl_counter_ops;

struct sl_counter {
    const sl_counter_ops *ops;
};

SL_RESULT sl_counter_read(sl_counter *counter, sl_counter_value *value, bool *present);

/* As sl_counter_read, for a database that exists: a counter with no value is SL_COUNTER. */
SL_RESULT sl_counter_read_existing(sl_counter *counter, sl_counter_value *value);

/* Swaps, and finds out what happened if the answer is anything but success.
 *
 *   SL_OK          the counter holds `next`
 *   SL_SUPERSEDED  it holds some third value
 *   SL_COUNTER     unknown, or it holds nothing: repeat the call with the same arguments
 *
 * `in_doubt` starts false, and becomes true once an attempt may have landed unseen. */
SL_RESULT sl_counter_advance(sl_counter *counter, const sl_counter_value *old,
                             const sl_counter_value *next, bool *in_doubt);

/* Succeeds if `held` names a database that was never opened, or `replaced_id`, which may be NULL.
 */
SL_RESULT sl_counter_check_replaceable(const sl_counter_value *held, const uint8_t *replaced_id);

/* Puts `first` in the place of nothing, or of a value that is replaceable. */
SL_RESULT sl_counter_take_over(sl_counter *counter, const uint8_t *replaced_id,
                               const sl_counter_value *first);

/* Accepts NULL. */
void sl_counter_close(sl_counter *counter);

bool sl_counter_value_equal(const sl_counter_value *a, const sl_counter_value *b);
void sl_put_counter_value(sl_writer *writer, const sl_counter_value *value);
void sl_get_counter_value(sl_reader *reader, sl_counter_value *value);
