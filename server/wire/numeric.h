/* PostgreSQL's binary format for numeric, whose digits are in base 10,000. */
#pragma once

#include "common/bytes.h"

/* `text` is an integer or a double as printf writes it, or an infinity. */
void sl_numeric_from_text(const char *text, sl_writer *out);

/* False if it is malformed. */
bool sl_numeric_to_text(sl_reader value, sl_writer *out);
