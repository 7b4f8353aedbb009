/* The procedures that a session keeps compiled, the latest first.
 *
 * Any change to the catalog drops them all. SQLite compiles a statement again by itself if the
 * schema has changed, and a change to the user's rights ends the session. */
#include "server/catalog/catalog.h"
#include "server/session/internal.h"

#define KEPT_MAX 16

static sl_kept_procedure *take(sl_kept_procedure **link) {
    sl_kept_procedure *kept = *link;
    *link = kept->next;
    return kept;
}

static void drop(sl_kept_procedure *kept) {
    if (kept)
        sl_procedure_free(&kept->procedure);
    sl_meter_free(kept);
}

static void keep_at_most(sl_session *session, unsigned count) {
    sl_kept_procedure **link = &session->procedures;
    for (; *link && count > 0; count--)
        link = &(*link)->next;
    while (*link)
        drop(take(link));
}

void sl_drop_procedures(sl_session *session) {
    keep_at_most(session, 0);
}

void sl_drop_procedure(sl_session *session, sl_token name) {
    for (sl_kept_procedure **link = &session->procedures; *link;) {
        if (sl_token_is(name, (*link)->procedure.name))
            drop(take(link));
        else
            link = &(*link)->next;
    }
}

sl_status sl_take_procedure(sl_session *session, sl_token name, const sqlite3 *db,
                            sl_kept_procedure **out) {
    uint64_t version = 0;
    SL_TRY(sl_catalog_version(session->store, &version));
    if (version != session->catalog_version)
        sl_drop_procedures(session);
    session->catalog_version = version;

    for (sl_kept_procedure **link = &session->procedures; *link; link = &(*link)->next) {
        if ((*link)->db == db && sl_token_is(name, (*link)->procedure.name)) {
            *out = take(link);
            return SL_OK;
        }
    }
    *out = sl_meter_zeroed(sizeof **out);
    if (!*out)
        return sl_fail_nomem();
    (*out)->procedure.definition = sl_meter_writer();
    return sl_procedure_find(sl_instance_charter(session->instance), session->store, &session->user,
                             name, &(*out)->procedure);
}

void sl_return_procedure(sl_session *session, sl_kept_procedure *kept) {
    /* On their own connection users can read statements from sqlite_stmt, and only an owner may
     * see a definition. And the host would see which calls need not read the catalog. */
    if (!kept || !kept->db || sl_instance_charter(session->instance)->oblivious ||
        (kept->db == session->own.db && session->user.role != SL_ROLE_OWNER)) {
        drop(kept);
        return;
    }
    for (unsigned i = 0; i < kept->procedure.statement_count; i++) {
        sqlite3_reset(kept->procedure.statements[i]);
        sqlite3_clear_bindings(kept->procedure.statements[i]);
    }
    kept->next = session->procedures;
    session->procedures = kept;
    keep_at_most(session, sl_meter_is_tight() ? 0 : KEPT_MAX);
}
