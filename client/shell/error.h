/* An error as SQLite's API reports it. */
#pragma once

#include <stdbool.h>

/* A zeroed one is success. */
typedef struct {
    int code;      /* extended */
    int position;  /* in the statement, from 1; 0 if there is none */
    char *message; /* NULL for the code's standard text */
} sh_error;

/* The functions that give an int give the primary result code, for the caller to return. */
int sh_error_code(const sh_error *error);
const char *sh_error_message(const sh_error *error);

/* Whether the host can bring it about: by a limit, by its disk, or by a delay. */
bool sh_error_is_hosts(const sh_error *error);

/* The format is sqlite3_mprintf's. An argument may be the error's current message. */
int sh_fail(sh_error *error, int code, const char *format, ...);
int sh_error_set(sh_error *error, int code);
int sh_error_copy(sh_error *to, const sh_error *from);
void sh_error_clear(sh_error *error);

#define SH_TRY(expression)              \
    do {                                \
        const int tried = (expression); \
        if (tried != SQLITE_OK)         \
            return tried;               \
    } while (0)
