/* generate_series(start [, stop [, step]]), which the sqlite3 shell has but its library lacks. */
#pragma once

#include <sqlite3.h>

int sl_series_register(sqlite3 *db);
