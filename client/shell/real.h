/* libsqlite3's own versions of the functions that this library replaces.
 *
 * Every replacement hands what is not its own to these. That covers the files that the shell opens
 * on the side, as for .backup, and libsqlite3's calls to itself, which arrive here too. */
#pragma once

/* A function named as in sqlite3.h is exported, and no other unless it is marked with this. */
#define SQLITE_API __attribute__((visibility("default")))
#define SQLITE_ENABLE_SESSION
#include <sqlite3.h>

/* New in 3.43, so the header may lack it. Only a shell whose library has it calls it. */
SQLITE_API int sqlite3_stmt_explain(sqlite3_stmt *, int);

/* REAL(step) is libsqlite3's sqlite3_step. Each use looks it up once. */
#define REAL(name) REAL_SYMBOL(sqlite3_##name)
#define REAL_SYMBOL(symbol)                                                                       \
    __extension__({                                                                               \
        static void *real_address;                                                                \
        (__typeof__(&(symbol)))(real_address ? real_address : (real_address = sh_real(#symbol))); \
    })

void *sh_real(const char *symbol);
