/* The extended query protocol: Parse, Bind, Describe, Execute and Close. */
#include "server/session/inference/inference.h"
#include "server/session/internal.h"
#include "server/sql/tokens.h"

#include <string.h>

static bool add(sl_session *session, sl_names *names, sl_named *item) {
    return sl_names_add(names, item) || sl_refuse_status(session, sl_fail_nomem());
}

static bool fill_statement(sl_session *session, sl_statement *statement, const char *name,
                           const char *sql, sl_reader types) {
    statement->parameter_types = statement->promised = sl_meter_writer();
    statement->named.name = sl_meter_copy(name);
    statement->sql = sl_meter_copy(sql);
    if (types.left > 0)
        sl_put_bytes(&statement->parameter_types, types.at, types.left);
    if (!statement->named.name || !statement->sql || statement->parameter_types.failed)
        return sl_refuse_status(session, sl_fail_nomem());
    const char *tail = "";
    if (!sl_compile(session, sql, &statement->command, &statement->compiled, &tail))
        return false;
    if (sl_token_first(tail).size > 0)
        return sl_refuse(session, "42P14", "a prepared statement is one statement, not several");
    return sl_count_parameters(session, statement);
}

bool sl_on_parse(sl_session *session, sl_reader *body) {
    const char *name = sl_get_string(body);
    const char *sql = sl_get_string(body);
    const sl_reader types = sl_get_list(body, 4);
    if (!sl_reader_done(body))
        return sl_refuse_malformed(session, "Parse");
    session->transaction.kind = sl_command_of(sql).kind;
    sl_statement *existing = sl_names_find(&session->statements, name);
    if (existing && *name)
        return sl_refuse(session, "42P05", "prepared statement \"%s\" already exists", name);
    /* With its cache off, asyncpg parses a statement twice, and describes only the first. */
    const bool described = existing && existing->described && strcmp(existing->sql, sql) == 0;
    sl_statement_close(session, existing);
    if (*name &&
        session->statements.count >= sl_session_limit(session, SL_LIMIT_PREPARED_STATEMENTS))
        return sl_refuse_limit(session, SQLITE_ERROR, SL_LIMIT_PREPARED_STATEMENTS);

    sl_statement *statement = sl_meter_zeroed(sizeof *statement);
    if (!statement)
        return sl_refuse_status(session, sl_fail_nomem());
    statement->described = described;
    if (!fill_statement(session, statement, name, sql, types) ||
        !add(session, &session->statements, &statement->named)) {
        sl_statement_close(session, statement);
        return false;
    }
    sl_wire_put_empty(session->wire, '1');
    return true;
}

static bool fill_portal(sl_session *session, sl_portal *portal, sl_statement *statement,
                        const char *name, sl_reader *body) {
    portal->command = statement->command;
    portal->statement = statement;
    statement->portal_count++;
    portal->formats = portal->bound = portal->saved = sl_meter_writer();
    portal->named.name = sl_meter_copy(name);
    const bool needs_sql = !statement->compiled || portal->command.kind == SL_COMMAND_CALL;
    portal->sql = needs_sql ? sl_meter_copy(statement->sql) : NULL;
    if (!portal->named.name || (needs_sql && !portal->sql))
        return sl_refuse_status(session, sl_fail_nomem());

    const char *tail = NULL;
    /* Whether the host is to be asked depends on the indexes and the public columns as they are. */
    const bool is_compiled_anew =
        portal->command.kind == SL_COMMAND_SHOW ||
        (session->filter.access && portal->command.kind == SL_COMMAND_SELECT);
    if (statement->compiled && !statement->borrower && !is_compiled_anew) {
        portal->compiled = statement->compiled;
        portal->lender = statement;
        statement->borrower = portal;
    } else if (!sl_compile(session, statement->sql, &portal->command, &portal->compiled, &tail) ||
               !sl_renew_types(session, portal)) {
        return false;
    }
    return sl_bind_parameters(session, portal, *body);
}

static bool refuse_unknown(sl_session *session, uint8_t kind, const char *name) {
    if (kind == 'S')
        return sl_refuse(session, "26000", "prepared statement \"%s\" does not exist", name);
    return sl_refuse(session, "34000", "portal \"%s\" does not exist", name);
}

bool sl_on_bind(sl_session *session, sl_reader *body) {
    const char *name = sl_get_string(body);
    const char *statement_name = sl_get_string(body);
    if (body->failed)
        return sl_refuse_malformed(session, "Bind");
    sl_statement *statement = sl_names_find(&session->statements, statement_name);
    if (!statement)
        return refuse_unknown(session, 'S', statement_name);
    session->transaction.kind = statement->command.kind;
    if (!sl_recall_compiled(session, statement))
        return false;
    sl_portal *existing = sl_names_find(&session->portals, name);
    if (existing && *name)
        return sl_refuse(session, "42P03", "portal \"%s\" already exists", name);
    sl_portal_close(session, existing);
    if (*name && session->portals.count >= sl_session_limit(session, SL_LIMIT_PORTALS))
        return sl_refuse_limit(session, SQLITE_ERROR, SL_LIMIT_PORTALS);

    sl_portal *portal = sl_meter_zeroed(sizeof *portal);
    if (!portal)
        return sl_refuse_status(session, sl_fail_nomem());
    if (!fill_portal(session, portal, statement, name, body) ||
        !add(session, &session->portals, &portal->named)) {
        sl_portal_close(session, portal);
        return false;
    }
    sl_wire_put_empty(session->wire, '2');
    return true;
}

static bool put_native_facts(sl_session *session, const sl_statement *statement) {
    sqlite3_stmt *compiled = statement->compiled;
    const bool reads_only =
        statement->command.kind != SL_COMMAND_CALL && sqlite3_stmt_readonly(compiled);
    sqlite3_str *facts = sqlite3_str_new(session->own.db);
    sqlite3_str_appendf(facts, "%d %d", reads_only, sqlite3_stmt_isexplain(compiled));
    for (int i = 1; i <= sqlite3_bind_parameter_count(compiled); i++) {
        const char *name = sqlite3_bind_parameter_name(compiled, i);
        sqlite3_str_appendf(facts, " %s", name ? name : "?");
    }
    char *text = sqlite3_str_finish(facts);
    if (!text)
        return sl_refuse_status(session, sl_fail_nomem());
    sl_wire_put_error(
        session->wire, 'N',
        &(sl_wire_error){.severity = "INFO", .sqlstate = "SL001", .message = text, .offset = -1});
    sqlite3_free(text);
    return true;
}

static bool describe_columns(sl_session *session, sl_portal *portal) {
    portal->by_values = false;
    return sl_need_types(session, portal) &&
           (portal->command.kind == SL_COMMAND_CALL ? sl_describe_call : sl_put_columns)(session,
                                                                                         portal);
}

static bool describe_statement(sl_session *session, sl_statement *statement) {
    if (!sl_recall_compiled(session, statement))
        return false;
    sl_portal unbound = {.command = statement->command,
                         .compiled = statement->compiled,
                         .statement = statement,
                         .sql = statement->sql};
    if (session->native ? !put_native_facts(session, statement) : !sl_need_types(session, &unbound))
        return false;
    sl_writer *out = sl_wire_begin(session->wire, 't');
    sl_put_u16(out, (uint16_t)statement->parameter_count);
    for (unsigned i = 0; i < statement->parameter_count; i++) {
        uint32_t type = sl_given_type(statement, i);
        if (type == SL_PG_UNSPECIFIED && statement->types)
            type = statement->types[i] & SL_TYPE_MASK;
        sl_put_u32(out, type == SL_PG_UNSPECIFIED || type == SL_PG_UNKNOWN ? SL_PG_TEXT : type);
    }
    sl_wire_end(session->wire);
    statement->described = true;
    return describe_columns(session, &unbound);
}

bool sl_on_describe(sl_session *session, sl_reader *body) {
    const uint8_t kind = sl_get_u8(body);
    const char *name = sl_get_string(body);
    if (!sl_reader_done(body) || (kind != 'S' && kind != 'P'))
        return sl_refuse_malformed(session, "Describe");
    if (kind == 'P') {
        session->describing = sl_names_find(&session->portals, name);
        return session->describing || refuse_unknown(session, kind, name);
    }
    sl_statement *statement = sl_names_find(&session->statements, name);
    return statement ? describe_statement(session, statement) : refuse_unknown(session, kind, name);
}

bool sl_finish_describe(sl_session *session) {
    sl_portal *portal = session->describing;
    session->describing = NULL;
    return !portal || describe_columns(session, portal);
}

static bool has_undeclared_column(const sl_portal *portal) {
    for (int i = 0; i < sqlite3_column_count(portal->compiled); i++)
        if (!sqlite3_column_decltype(portal->compiled, i))
            return true;
    return false;
}

static bool execute(sl_session *session, sl_portal *portal, uint32_t max_rows, bool describe) {
    portal->by_values &= describe && max_rows == 0;
    if (!session->native && !portal->by_values && has_undeclared_column(portal) &&
        !sl_need_types(session, portal))
        return false;
    const bool was_fixed = portal->statement->fixed;
    if (sl_execute(session, portal, max_rows, describe ? SL_DESCRIBE_ALWAYS : SL_DESCRIBE_NOTHING))
        return true;
    /* Nor may a later description tell of values that were withdrawn. */
    if (describe && !was_fixed)
        sl_doubt_description(portal->statement);
    return false;
}

bool sl_on_execute(sl_session *session, sl_reader *body) {
    const char *name = sl_get_string(body);
    const uint32_t max_rows = sl_get_u32(body);
    sl_portal *portal = sl_reader_done(body) ? sl_names_find(&session->portals, name) : NULL;
    const bool describe = portal && portal == session->describing;
    if (describe)
        session->describing = NULL;
    if (!sl_finish_describe(session))
        return false;
    if (!sl_reader_done(body))
        return sl_refuse_malformed(session, "Execute");
    if (!portal)
        return refuse_unknown(session, 'P', name);
    if (sl_wants_implicit(session, portal)) {
        session->executing = portal;
        session->describe_executing = describe;
        /* What SQLite does not run cannot wait: the messages after a COPY are its own. */
        return portal->compiled || sl_finish_execute(session, false);
    }
    return execute(session, portal, max_rows, describe);
}

/* A write that is alone in its request commits by itself, and so sends nothing provisional. */
bool sl_finish_execute(sl_session *session, bool last) {
    sl_portal *portal = session->executing;
    session->executing = NULL;
    return !portal || ((last || sl_begin_implicit(session)) &&
                       execute(session, portal, 0, session->describe_executing));
}

bool sl_on_close(sl_session *session, sl_reader *body) {
    const uint8_t kind = sl_get_u8(body);
    const char *name = sl_get_string(body);
    if (!sl_reader_done(body) || (kind != 'S' && kind != 'P'))
        return sl_refuse_malformed(session, "Close");
    if (kind == 'S')
        sl_statement_close(session, sl_names_find(&session->statements, name));
    else
        sl_portal_close(session, sl_names_find(&session->portals, name));
    sl_wire_put_empty(session->wire, '3');
    return true;
}
