/* Compiles a client's statement in a session that has keys, or lets the host filter. */
#include "server/session/internal.h"

#include <stdlib.h>

/* Frees `text`, which stands for the first statement of `sql`. */
static bool prepare_instead(sl_session *session, sl_status status, char *text,
                            sqlite3_stmt **compiled) {
    sqlite3_finalize(*compiled);
    *compiled = NULL;
    const bool done = sl_check_status(session, status) && sl_prepare(session, text, compiled, NULL);
    session->error.offset = -1;
    sqlite3_free(text);
    return done;
}

/* `compiled` stays NULL unless the statement has to be rewritten. */
static bool prepare_keyed(sl_session *session, const char *sql, sqlite3_stmt **compiled) {
    sl_keyring *keyring = session->keyring;
    char *text = NULL;
    sl_status status = sl_keyring_screen(keyring, sql);
    if (status == SL_OK)
        status = sl_keyring_redirect_pragma(keyring, sql, &text);
    const bool is_pragma = text != NULL;
    if (status == SL_OK && !is_pragma)
        status = sl_keyring_redirect(keyring, sql, &text);
    if (status == SL_OK && !text)
        return true;
    if (!prepare_instead(session, status, text, compiled) || is_pragma)
        return *compiled != NULL;
    status = sl_keyring_rewrite(keyring, sql, &text);
    return prepare_instead(session, status, text, compiled);
}

/* If the user may not read the rowid, say, the query runs as it is. */
static bool prepare_filtered(sl_session *session, sqlite3_stmt **compiled) {
    char *text = NULL;
    sqlite3_stmt *filtered = NULL;
    const sl_status status =
        sl_filter_rewrite(&session->own.access, session->store, *compiled, &text);
    if (status == SL_OK && !text)
        return true;
    if (prepare_instead(session, status, text, &filtered)) {
        sqlite3_finalize(*compiled);
        *compiled = filtered;
    } else if (session->error.by_host || session->error.marked) {
        sqlite3_finalize(*compiled);
        *compiled = NULL;
    } else {
        sl_forget_error(session);
    }
    return *compiled != NULL;
}

bool sl_prepare_clients(sl_session *session, const char *sql, sqlite3_stmt **compiled,
                        const char **tail) {
    *compiled = NULL;
    if (session->own.access.has_own_tables && sl_is_rewritten(sql))
        return sl_refuse(session, "42501",
                         "not authorized: no statement may start with that comment");
    if (session->keyring && !prepare_keyed(session, sql, compiled))
        return false;
    if (*compiled) {
        *tail = sl_token_tail(sl_token_first(sql));
        return true;
    }
    return sl_prepare(session, sql, compiled, tail) &&
           (!*compiled || !session->filter.access || prepare_filtered(session, compiled));
}

/* --- Simple queries, by their shape --- */

/* As if the client had sent them in a Bind message, so that a replay has them too. */
static bool bind_constants(sl_session *session, sl_portal *portal, const sl_shape *shape) {
    uint8_t types[4 * SL_SHAPE_MAX_CONSTANTS];
    sl_statement statement = {.parameter_count = (unsigned)shape->count,
                              .parameter_types = sl_writer_of(types, sizeof types)};
    sl_writer body = sl_meter_writer();
    sl_put_u16(&body, 1); /* format, which is binary */
    sl_put_u16(&body, 1);
    sl_put_u16(&body, (uint16_t)shape->count);
    for (int i = 0; i < shape->count; i++) {
        const sl_token value = sl_token_unquoted(shape->constants[i]);
        const bool is_text = value.size < shape->constants[i].size;
        sl_put_u32(&statement.parameter_types, is_text ? SL_PG_TEXT : SL_PG_INT8);
        sl_put_u32(&body, (uint32_t)(is_text ? value.size : 8) + session->native);
        if (session->native)
            sl_put_u8(&body, is_text ? SQLITE_TEXT : SQLITE_INTEGER);
        if (is_text)
            sl_put_bytes(&body, value.text, value.size);
        else
            sl_put_u64(&body, strtoull(value.text, NULL, 10));
    }
    sl_put_u16(&body, 0);
    portal->statement = &statement;
    portal->named.name = "";
    portal->saved = sl_meter_writer();
    const bool done = sl_bind_parameters(session, portal, sl_reader_of(body.data, body.size));
    portal->statement = NULL;
    sl_writer_free(&body);
    return done;
}

/* SQLite does not compile a statement again when keys stop being deferred, or for each new function
 * of the client's. And the search for booleans reads the text of a query. */
static bool may_keep(sl_session *session, const char *sql) {
    const sl_access *access = &session->own.access;
    if (sl_meter_is_tight()) {
        sl_shapes_drop(&session->keyring->shapes);
        return false;
    }
    return !access->may_defer_keys && !access->functions &&
           !(session->simple_booleans && sl_token_is(sl_token_first(sql), "select"));
}

/* Leaves `kept` NULL if the client's own text has to be compiled, as it has for its errors. */
static bool find_kept(sl_session *session, sl_portal *portal, const sl_shape *shape,
                      sl_kept_shape **kept) {
    sl_kept_shape *place = sl_shapes_find(&session->keyring->shapes, shape->text);
    const char *tail = NULL;
    if (place->text)
        portal->command = sl_command_of(shape->text);
    else if (sl_compile(session, shape->text, &portal->command, &place->compiled, &tail))
        place->text = sl_meter_copy(shape->text);
    if (place->text && sqlite3_bind_parameter_count(place->compiled) == shape->count) {
        *kept = place;
        portal->compiled = place->compiled;
        return sl_may_run(session, portal->command.kind) && bind_constants(session, portal, shape);
    }
    sl_shape_drop(place);
    if (session->error.by_host || session->error.marked)
        return false;
    sl_forget_error(session);
    return true;
}

bool sl_compile_simple(sl_session *session, sl_portal *portal, const char **tail,
                       sl_kept_shape **kept) {
    sl_shape shape;
    if (session->keyring && may_keep(session, portal->sql) &&
        sl_shape_of(session->keyring, portal->sql, &shape)) {
        *tail = shape.tail;
        if (!find_kept(session, portal, &shape, kept))
            return false;
    }
    return *kept || sl_compile(session, portal->sql, &portal->command, &portal->compiled, tail);
}

void sl_finish_simple(sl_portal *portal, sl_kept_shape *kept, bool done) {
    sl_writer_free(&portal->saved);
    if (!kept)
        sqlite3_finalize(portal->compiled);
    else if (done)
        sqlite3_clear_bindings(portal->compiled);
    else
        sl_shape_drop(kept);
}
