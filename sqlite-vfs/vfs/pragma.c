/* The pragmas that the VFS answers in SQLite's place.
 *
 * Exclusive locking would hold one snapshot for ever, and without a journal a failed statement
 * cannot be undone. Programs do ask for these, so they get what SQLite itself gives them for WAL
 * mode here: no error, and the mode that stays in force. */
#include "sqlite-vfs/vfs/files.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BUDGET "sealite_budget"
#define REPLY_BUDGET "sealite_reply_budget"
#define ACCESSES "sealite_accesses"

static int answer(char **arguments, const char *text) {
    arguments[0] = sqlite3_mprintf("%s", text);
    return arguments[0] ? SQLITE_OK : SQLITE_NOMEM;
}

static int answer_number(char **arguments, uint64_t number) {
    char text[24];
    return answer(arguments, sqlite3_snprintf(sizeof text, text, "%llu", (sqlite3_uint64)number));
}

static int refuse(char **arguments, const char *why) {
    arguments[0] = sqlite3_mprintf("%s: %s", arguments[1], why);
    return SQLITE_ERROR;
}

sl_status sl_parse_budget(const char *text, uint32_t *budget) {
    char *end = NULL;
    const unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number > SL_ORAM_BUDGET_MAX)
        return sl_fail(SL_INVALID, "a budget is a whole number up to %" PRIu32 ", or 0 for none",
                       SL_ORAM_BUDGET_MAX);
    *budget = (uint32_t)number;
    return SL_OK;
}

static int budget(char **arguments, uint32_t *setting) {
    if (arguments[2] && sl_parse_budget(arguments[2], setting) != SL_OK)
        return refuse(arguments, sl_message());
    return answer_number(arguments, *setting);
}

int sl_oblivious_pragma(sl_database_file *file, char **arguments) {
    sl_oram_terms *terms = sl_terms_of(file);
    const char *name = arguments[1];
    if (sqlite3_stricmp(name, BUDGET) == 0)
        return budget(arguments, &terms->budget);
    if (sqlite3_stricmp(name, REPLY_BUDGET) == 0)
        return file->hint ? budget(arguments, &file->hint->reply_budget)
                          : refuse(arguments, "only a server sends replies");
    if (sqlite3_stricmp(name, ACCESSES) == 0)
        return arguments[2] ? refuse(arguments, "it can only be read")
                            : answer_number(arguments, terms->accesses);
    return sl_database_pragma(file, arguments);
}

static int journal_mode(sl_database_file *file, char **arguments, const char *value) {
    /* SQLite takes the first of these that the value is a prefix of. */
    static const char *const modes[] = {"delete", "persist", "off", "truncate", "memory"};
    for (size_t i = 0; i < SL_COUNT(modes); i++) {
        if (sqlite3_strnicmp(value, modes[i], (int)strlen(value)) != 0)
            continue;
        if (strcmp(modes[i], "off") == 0)
            return answer(arguments, file->journal_mode);
        file->journal_mode = modes[i];
        break;
    }
    return SQLITE_NOTFOUND;
}

int sl_database_pragma(sl_database_file *file, char **arguments) {
    const char *name = arguments[1];
    const char *value = arguments[2];
    /* An empty answer would have a column without a name, which drivers take for lack of memory. */
    if (sqlite3_stricmp(name, "sealite_error") == 0 && file->last_error[0])
        return answer(arguments, file->last_error);
    /* SQLite ignores an unknown pragma, and the caller would think itself protected. */
    if (sqlite3_stricmp(name, BUDGET) == 0 || sqlite3_stricmp(name, REPLY_BUDGET) == 0 ||
        sqlite3_stricmp(name, ACCESSES) == 0)
        return refuse(arguments, file->store ? "the database is not oblivious" : file->last_error);
    if (value && sqlite3_stricmp(name, "journal_mode") == 0)
        return journal_mode(file, arguments, value);
    if (value && sqlite3_stricmp(name, "locking_mode") == 0 &&
        sqlite3_stricmp(value, "exclusive") == 0)
        return answer(arguments, "normal");
    return SQLITE_NOTFOUND;
}
