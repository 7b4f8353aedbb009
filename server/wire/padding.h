/* Replies whose size tells the host little of their content, for an oblivious database. */
#pragma once

#include "common/bytes.h"
#include "common/status.h"

/* Fills whole messages up to the budget, or if there is none or they exceed it, to a power of two.
 */
void sl_padding_add(sl_writer *messages, uint32_t budget);

/* Refuses rows of a size that leaves too little of the budget for the messages that end a reply. */
SL_RESULT sl_padding_fits(uint64_t size, uint32_t budget);

/* Likewise, and reserves the memory for their padding. After a failure, take the rows back. */
SL_RESULT sl_padding_check(sl_writer *messages, uint32_t budget);
