/* Dates and times, between ISO 8601 text and PostgreSQL's count of microseconds: from 2000-01-01
 * in UTC, or for a time of day from midnight. `type` is one of the four that have such a count. */
#pragma once

#include "server/wire/wire.h"

#define SL_DAY_MICROSECONDS INT64_C(86400000000)

/* Reads a stored value, in UTC if it has an offset. False if the text is no such value, or if the
 * type would lose more of it than a part of a microsecond. */
bool sl_calendar_read(uint32_t type, sl_reader text, int64_t *microseconds);

/* Reads a parameter as PostgreSQL does, leaving out the parts that the type does not have. Drivers
 * count on that: they send a local time with its offset, and read it back as a local time. */
bool sl_calendar_read_parameter(uint32_t type, sl_reader text, int64_t *microseconds);

/* False outside the years 1 to 9999, where the text would not sort. */
bool sl_calendar_write(uint32_t type, int64_t microseconds, sl_writer *out);
