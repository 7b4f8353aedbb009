#include "client/shell/error.h"

#include "client/shell/real.h"

#include <stddef.h>

int sh_error_code(const sh_error *error) {
    return error->code & 0xff;
}

bool sh_error_is_hosts(const sh_error *error) {
    const int code = sh_error_code(error);
    return code == SQLITE_TOOBIG || code == SQLITE_NOMEM || code == SQLITE_FULL ||
           code == SQLITE_IOERR || code == SQLITE_INTERRUPT || code == SQLITE_BUSY ||
           code == SQLITE_SCHEMA;
}

const char *sh_error_message(const sh_error *error) {
    return error->message ? error->message : sqlite3_errstr(error->code);
}

int sh_fail(sh_error *error, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    const int primary = sh_error_set(error, code);
    error->message = message;
    return primary;
}

int sh_error_set(sh_error *error, int code) {
    sqlite3_free(error->message);
    *error = (sh_error){.code = code};
    return sh_error_code(error);
}

int sh_error_copy(sh_error *to, const sh_error *from) {
    sh_error_set(to, from->code);
    to->position = from->position;
    to->message = from->message ? sqlite3_mprintf("%s", from->message) : NULL;
    return sh_error_code(to);
}

void sh_error_clear(sh_error *error) {
    sh_error_set(error, SQLITE_OK);
}
