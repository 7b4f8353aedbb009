#include "server/sql/command.h"

#include "common/bytes.h"
#include "server/sql/tokens.h"

#include <ctype.h>
#include <stdio.h>

#define ALONE_PRAGMAS "foreign_keys journal_mode synchronous temp_store wal_checkpoint"
#define STORED_PRAGMAS "user_version application_id" /* they act only as they run */

static const struct {
    const char *verbs;
    sl_command_kind kind;
    const char *tag;
} known[] = {
    {"select values", SL_COMMAND_SELECT, "SELECT"},
    {"insert replace", SL_COMMAND_INSERT, "INSERT"},
    {"update", SL_COMMAND_CHANGE, "UPDATE"},
    {"delete", SL_COMMAND_CHANGE, "DELETE"},
    {"begin start", SL_COMMAND_BEGIN, "BEGIN"},
    {"commit end", SL_COMMAND_COMMIT, "COMMIT"},
    {"rollback", SL_COMMAND_ROLLBACK, "ROLLBACK"},
    {"savepoint", SL_COMMAND_SAVEPOINT, "SAVEPOINT"},
    {"release", SL_COMMAND_RELEASE, "RELEASE"},
    {"deallocate", SL_COMMAND_DEALLOCATE, "DEALLOCATE"},
    {"set", SL_COMMAND_POOLING, "SET"},
    {"reset", SL_COMMAND_POOLING, "RESET"},
    {"discard", SL_COMMAND_POOLING, "DISCARD ALL"},
    {"close", SL_COMMAND_POOLING, "CLOSE CURSOR ALL"},
    {"unlisten", SL_COMMAND_POOLING, "UNLISTEN"},
    {"show", SL_COMMAND_SHOW, "SHOW"},
    {"copy", SL_COMMAND_COPY, "COPY"},
    {"call", SL_COMMAND_CALL, "CALL"},
    {"truncate", SL_COMMAND_OTHER, "TRUNCATE TABLE"},
};

/* The verb is the first word after a closing parenthesis that does not go on with the clause. */
static sl_token skip_with_clause(sl_token token) {
    sl_scan scan = {.at = token};
    do {
        scan.at = sl_token_find(scan.at, "(");
        (void)sl_scan_take(&scan);
        (void)sl_scan_close(&scan);
    } while (sl_token_is(scan.at, ", as"));
    return scan.at;
}

sl_token sl_command_verb(const char *sql) {
    sl_scan scan = sl_scan_of(sql);
    (void)(SL_SCAN_ALL(&scan, "explain", "query", "plan") || sl_scan_accept(&scan, "explain"));
    return sl_token_is(scan.at, "with") ? skip_with_clause(scan.at) : scan.at;
}

static bool has_word(sl_token token, const char *words) {
    return !sl_token_ends_statement(sl_token_find(token, words));
}

static sl_token pragma_name(sl_token pragma) {
    sl_scan scan = {.at = sl_token_after(pragma)};
    const sl_token first = sl_scan_take(&scan);
    return sl_token_unquoted(sl_scan_accept(&scan, ".") ? scan.at : first);
}

static sl_command other(sl_token verb) {
    sl_token object = {.text = ""};
    if (sl_token_is(verb, "create drop alter")) {
        object = sl_token_after(verb);
        while (sl_token_is(object, "temp temporary unique virtual"))
            object = sl_token_after(object);
    }
    const bool alone =
        sl_token_is(verb, "vacuum attach detach") ||
        (sl_token_is(verb, "pragma") && sl_token_is(pragma_name(verb), ALONE_PRAGMAS));
    sl_command command = {
        .kind = alone ? SL_COMMAND_ALONE : SL_COMMAND_OTHER,
        .is_pragma = sl_token_is(verb, "pragma explain") && has_word(verb, "pragma") &&
                     !sl_token_is(pragma_name(verb), STORED_PRAGMAS),
    };
    (void)snprintf(command.tag, sizeof command.tag, "%.*s%s%.*s", (int)SL_MIN(verb.size, 10),
                   verb.text, object.size ? " " : "", (int)SL_MIN(object.size, 10), object.text);
    for (char *at = command.tag; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return command;
}

sl_command sl_command_of(const char *sql) {
    sl_token verb = sl_token_first(sql);
    if (verb.size == 0)
        return (sl_command){.kind = SL_COMMAND_EMPTY};
    if (sl_token_is(verb, "with"))
        verb = skip_with_clause(verb);
    for (size_t i = 0; i < SL_COUNT(known); i++) {
        if (!sl_token_is(verb, known[i].verbs))
            continue;
        sl_command command = {.kind = known[i].kind};
        /* By this tag pgjdbc learns that its statements are gone. */
        const bool all = command.kind == SL_COMMAND_DEALLOCATE && has_word(verb, "all");
        (void)snprintf(command.tag, sizeof command.tag, "%s%s", known[i].tag, all ? " ALL" : "");
        command.read_write = command.kind == SL_COMMAND_BEGIN && has_word(verb, "write");
        command.read_only = command.kind == SL_COMMAND_BEGIN && has_word(verb, "only");
        command.concurrent = command.kind == SL_COMMAND_BEGIN && has_word(verb, "concurrent");
        if (command.kind == SL_COMMAND_ROLLBACK && has_word(verb, "to"))
            command.kind = SL_COMMAND_ROLLBACK_TO;
        return command;
    }
    return other(verb);
}
