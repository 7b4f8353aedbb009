#include "server/admin/admin.h"

#include "server/admin/commands.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    OPEN = 1, /* needs the database, and no transaction: most take the writer's turn */
};

static const struct {
    const char *usage;
    sl_status (*run)(sl_request *request);
    unsigned needs;
} commands[] = {
    {"STATUS", sl_admin_status, 0},
    {"CHARTER", sl_admin_charter, 0},
    {"CHALLENGE", sl_admin_challenge, 0},
    {"APPROVE command public_key signature [share]", sl_admin_approve, 0},
    {"CREDENTIALS [credentials]", sl_admin_credentials, 0},
    {"CREATE [credentials]", sl_admin_create, 0},
    {"SLOTS", sl_admin_slots, 0},
    {"RELEASE digest share [digest share]", sl_admin_release, 0},
    {"SHARES id", sl_admin_shares, 0},
    {"UNLOCK id share...", sl_admin_unlock, 0},
    {"REKEY", sl_admin_rekey, OPEN},
    {"BACKUP", sl_admin_backup, OPEN},
    {"RESTORE digest id [LOST | AT location]", sl_admin_restore, 0},
    {"EXPORT [TO key]", sl_admin_export, OPEN},
    {"VERIFY", sl_admin_verify, OPEN},
    {"AUDIT", sl_admin_audit, OPEN},
};

bool sl_admin_is_command(const char *sql) {
    return sl_token_is(sl_token_first(sql), "sealite");
}

static sl_status check_needs(const sl_session *session, unsigned needs) {
    if (needs & OPEN && !session->store)
        return sl_fail(SL_LOCKED, "the database is not open on this connection");
    if (needs & OPEN && !sqlite3_get_autocommit(session->db))
        return sl_fail(SL_INVALID, "this SEALITE command cannot run inside a transaction");
    return SL_OK;
}

static sl_status dispatch(sl_request *request) {
    const sl_token verb = sl_token_after(sl_token_first(request->text));
    request->next = sl_token_after(verb);
    for (size_t i = 0; i < SL_COUNT(commands); i++) {
        const sl_token name = sl_token_at(commands[i].usage);
        if (name.size != verb.size || strncasecmp(name.text, verb.text, name.size) != 0)
            continue;
        request->usage = commands[i].usage;
        SL_TRY(check_needs(request->session, commands[i].needs));
        return commands[i].run(request);
    }
    return sl_fail(SL_INVALID, "there is no such SEALITE command; see `sealite --help`");
}

/* The arguments may be secrets, and a transfer overwrites the message that they came in. */
sl_status sl_admin_run(sl_session *session, const char *sql) {
    const size_t size = strlen(sql) + 1;
    char *copy = malloc(2 * size);
    if (!copy)
        return sl_fail_nomem();
    memcpy(copy, sql, size);
    sl_wipe(session->wire->in.data, session->wire->in.size);
    sl_request request = {
        .session = session, .text = copy, .decoded = sl_writer_of(copy + size, size)};
    const sl_status status = dispatch(&request);
    sl_wipe(copy, 2 * size);
    free(copy);
    SL_TRY(status);
    sl_put_string(sl_wire_begin(session->wire, 'C'), "SEALITE");
    sl_wire_end(session->wire);
    return SL_OK;
}
