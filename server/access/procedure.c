#include "server/access/procedure.h"

#include "server/sql/command.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char *const type_names[] = {
    [0] = "ANY",
    [SQLITE_INTEGER] = "INTEGER",
    [SQLITE_FLOAT] = "REAL",
    [SQLITE_TEXT] = "TEXT",
    [SQLITE_BLOB] = "BLOB",
};

void sl_procedure_free(sl_procedure *procedure) {
    for (unsigned i = 0; i < procedure->statement_count; i++)
        sqlite3_finalize(procedure->statements[i]);
    sl_writer_free(&procedure->definition);
}

static bool is_name(sl_token token) {
    return token.size > 0 && token.size < SL_NAME_BYTES &&
           (isalpha((unsigned char)*token.text) || *token.text == '_');
}

/* Its index, or the count if there is none. */
static unsigned find_parameter(const sl_procedure *procedure, sl_token name) {
    unsigned i = 0;
    while (i < procedure->parameter_count && !sl_token_same(procedure->parameters[i].name, name))
        i++;
    return i;
}

static bool add_parameter(sl_procedure *procedure, sl_token name, sl_token type) {
    const unsigned index = procedure->parameter_count;
    if (index == SL_PROCEDURE_PARAMETERS_MAX || !is_name(name) ||
        find_parameter(procedure, name) < index)
        return false;
    for (int code = 0; code < (int)SL_COUNT(type_names); code++) {
        if (sl_token_is(type, type_names[code])) {
            procedure->parameters[index].name = name;
            procedure->parameters[index].type = code;
            procedure->parameter_count++;
        }
    }
    return procedure->parameter_count > index;
}

sl_status sl_procedure_parse(const char *definition, sl_procedure *procedure) {
    sl_scan scan = {.at = sl_token_at(definition)};
    const sl_token name = sl_scan_take(&scan);
    sl_scan_expect(&scan, "(");
    if (!sl_scan_accept(&scan, ")")) {
        do {
            const sl_token parameter = sl_scan_take(&scan);
            const bool added = add_parameter(procedure, parameter, sl_scan_take(&scan));
            scan.failed |= !added;
        } while (sl_scan_accept(&scan, ","));
        sl_scan_expect(&scan, ")");
    }
    procedure->audits_failures = SL_SCAN_ALL(&scan, "audit", "failures");
    if (scan.failed || !is_name(name) || !sl_token_is(scan.at, "as"))
        return sl_fail(SL_INVALID,
                       "a procedure is `name(parameter TYPE, ...) AS statements`, with up to %d "
                       "distinct parameters of the types INTEGER, REAL, TEXT, BLOB or ANY, and "
                       "perhaps AUDIT FAILURES before the AS",
                       SL_PROCEDURE_PARAMETERS_MAX);
    (void)snprintf(procedure->name, sizeof procedure->name, "%.*s", (int)name.size, name.text);
    procedure->body = scan.at.text + scan.at.size;
    return SL_OK;
}

typedef struct {
    sl_status (*visit)(void *context, const char *definition);
    void *context;
} visitor;

static sl_status visit_entry(void *context, const sl_entry *entry) {
    const visitor *outer = context;
    sl_reader body = entry->body;
    return outer->visit(outer->context, sl_get_string(&body));
}

sl_status sl_procedures_visit(const sl_charter *charter, sl_store *store,
                              sl_status (*visit)(void *context, const char *definition),
                              void *context) {
    if (!charter->multi_party)
        return sl_catalog_visit(store, SL_ENTRY_PROCEDURE, visit_entry, &(visitor){visit, context});
    for (sl_reader fixed = charter->procedures; fixed.left > 0;)
        SL_TRY(visit(context, sl_get_string(&fixed)));
    return SL_OK;
}

typedef struct {
    sl_token name;
    sl_writer *found;
} search;

static sl_status copy_if_named(void *context, const char *definition) {
    const search *wanted = context;
    if (wanted->found->size == 0 && sl_token_same(sl_token_at(definition), wanted->name))
        sl_put_string(wanted->found, definition);
    return wanted->found->failed ? sl_fail_nomem() : SL_OK;
}

sl_status sl_procedure_find(const sl_charter *charter, sl_store *store, const sl_user *user,
                            sl_token name, sl_procedure *procedure) {
    sl_writer *found = &procedure->definition;
    SL_TRY(sl_procedures_visit(charter, store, copy_if_named, &(search){name, found}));
    if (found->size > 0)
        SL_TRY(sl_procedure_parse((const char *)found->data, procedure));
    if (found->size == 0 || !sl_user_may(user, SL_CALL, procedure->name, NULL))
        return sl_fail(SL_DENIED, "there is no procedure %.*s that this user may call",
                       (int)SL_MIN(name.size, SL_NAME_BYTES), name.text);
    return SL_OK;
}

unsigned sl_procedure_parameter_at(const sl_procedure *procedure, sqlite3_stmt *statement,
                                   int index) {
    const char *name = sqlite3_bind_parameter_name(statement, index);
    if (!name || *name != ':')
        return procedure->parameter_count;
    return find_parameter(procedure, sl_token_of(name + 1));
}

sl_status sl_procedure_compile(sl_procedure *procedure, sqlite3 *db, int *code) {
    *code = SQLITE_OK;
    for (const char *sql = procedure->body; sl_token_first(sql).size > 0;) {
        const unsigned number = procedure->statement_count + 1;
        const sl_command_kind kind = sl_command_of(sql).kind;
        if (number > SL_PROCEDURE_STATEMENTS_MAX)
            return sl_fail(SL_INVALID, "a procedure has at most %u statements", number - 1);
        if (kind != SL_COMMAND_SELECT && kind != SL_COMMAND_INSERT && kind != SL_COMMAND_CHANGE)
            return sl_fail(SL_INVALID, "statement %u is not SELECT, INSERT, UPDATE or DELETE",
                           number);
        sqlite3_stmt **compiled = &procedure->statements[procedure->statement_count++];
        *code = sqlite3_prepare_v2(db, sl_token_first(sql).text, -1, compiled, &sql);
        if (*code != SQLITE_OK)
            return SL_OK;
        for (int i = 1; i <= sqlite3_bind_parameter_count(*compiled); i++)
            if (sl_procedure_parameter_at(procedure, *compiled, i) == procedure->parameter_count)
                return sl_fail(SL_INVALID,
                               "statement %u has a parameter that is not a declared :name", number);
    }
    if (procedure->statement_count == 0)
        return sl_fail(SL_INVALID, "a procedure needs at least one statement");
    return SL_OK;
}

/* As a STRICT table would take it. PostgreSQL's clients send numbers as text. */
static int bind_as(sqlite3_stmt *statement, int index, sqlite3_value *value, int type) {
    const bool numeric = type == SQLITE_INTEGER || type == SQLITE_FLOAT;
    const int found = numeric ? sqlite3_value_numeric_type(value) : sqlite3_value_type(value);
    if (type == 0 || found == type || found == SQLITE_NULL)
        return sqlite3_bind_value(statement, index, value);
    if (found == SQLITE_BLOB || type == SQLITE_BLOB || found == SQLITE_TEXT)
        return SQLITE_MISMATCH;
    if (type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, index, (const char *)sqlite3_value_text(value), -1,
                                 SQLITE_TRANSIENT);
    const double real = sqlite3_value_double(value);
    if (type == SQLITE_FLOAT)
        return sqlite3_bind_double(statement, index, real);
    if (!(real > -0x1p53 && real < 0x1p53) || real != (double)(sqlite3_int64)real)
        return SQLITE_MISMATCH;
    return sqlite3_bind_int64(statement, index, (sqlite3_int64)real);
}

static sl_status bind_one(const sl_procedure *procedure, sqlite3_stmt *statement, int index,
                          sqlite3_stmt *arguments) {
    const unsigned at = sl_procedure_parameter_at(procedure, statement, index);
    const sl_token name = procedure->parameters[at].name;
    const int type = procedure->parameters[at].type;
    /* Not a copy: in SQLite 3.53, sqlite3_value_numeric_type() crashes on one. */
    const int code = bind_as(statement, index, sqlite3_column_value(arguments, (int)at), type);
    if (code == SQLITE_MISMATCH)
        return sl_fail(SL_INVALID, "the argument %.*s of %s must be %s", (int)name.size, name.text,
                       procedure->name, type_names[type]);
    return code == SQLITE_OK ? SL_OK : sl_fail_nomem();
}

sl_status sl_procedure_bind(const sl_procedure *procedure, sqlite3_stmt *arguments) {
    for (unsigned s = 0; s < procedure->statement_count; s++)
        for (int i = 1; i <= sqlite3_bind_parameter_count(procedure->statements[s]); i++)
            SL_TRY(bind_one(procedure, procedure->statements[s], i, arguments));
    return SL_OK;
}
