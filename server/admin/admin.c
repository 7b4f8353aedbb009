#include "server/admin/admin.h"

#include "server/admin/export.h"
#include "server/admin/reply.h"
#include "server/admin/verify.h"
#include "server/sql/tokens.h"

#include <sodium.h>

bool sl_admin_is_command(const char *sql) {
    return sl_token_is(sl_token_first(sql), "sealite");
}

static sl_status usage(void) {
    return sl_fail(SL_INVALID, "the commands are SEALITE STATUS, CREATE [credentials], SHARES id, "
                               "UNLOCK id share... and VERIFY");
}

static bool read_hex(sl_token *token, uint8_t *out, size_t size) {
    const bool valid = sl_from_hex(out, size, token->text, token->size);
    *token = sl_token_after(*token);
    return valid;
}

static bool is_end(sl_token token) {
    return sl_token_first(token.text).size == 0;
}

static sl_status reply_status(sl_session *session) {
    const sl_standing standing = sl_instance_standing(session->instance);
    char id[2 * SL_ID_BYTES + 1];
    if (standing.store)
        sodium_bin2hex(id, sizeof id, sl_store_id(standing.store), SL_ID_BYTES);
    sl_reply_columns(session->wire, (const char *[]){"state", "database_id"}, 2);
    sl_reply_row(session->wire,
                 (const char *[]){sl_state_name(standing.state), standing.store ? id : NULL}, 2);
    return SL_OK;
}

static sl_status reply_shares(sl_session *session, sl_token token) {
    uint8_t id[SL_ID_BYTES];
    if (!read_hex(&token, id, sizeof id) || !is_end(token))
        return usage();
    sl_owner_shares shares;
    SL_TRY(sl_instance_shares(session->instance, id, session->owner, &shares));
    sl_reply_columns(session->wire, (const char *[]){"box"}, 1);
    for (unsigned i = 0; i < shares.count; i++) {
        char box[2 * SL_SHARE_BOX_BYTES + 1];
        sodium_bin2hex(box, sizeof box, shares.boxes[i], SL_SHARE_BOX_BYTES);
        sl_reply_row(session->wire, (const char *[]){box}, 1);
    }
    return SL_OK;
}

static sl_status unlock(sl_session *session, sl_token token) {
    uint8_t id[SL_ID_BYTES];
    sl_owner_shares shares = {0};
    bool valid = read_hex(&token, id, sizeof id);
    while (valid && !is_end(token))
        valid = shares.count < SL_COUNT(shares.opened) &&
                read_hex(&token, shares.opened[shares.count++], SL_KEY_BYTES);
    const sl_status status =
        valid ? sl_instance_unlock(session->instance, id, session->owner, &shares) : usage();
    sl_wipe(&shares, sizeof shares);
    sl_wipe(session->wire->in.data, session->wire->in.size);
    SL_TRY(status);
    return reply_status(session);
}

static sl_status create(sl_session *session, sl_token token) {
    uint8_t credentials[SL_COUNTER_CREDENTIALS_MAX_BYTES];
    const size_t size = is_end(token) ? 0 : token.size / 2;
    const bool valid =
        (is_end(token) || (size <= sizeof credentials && read_hex(&token, credentials, size))) &&
        is_end(token);
    const sl_status status =
        valid ? sl_instance_create(session->instance, credentials, size) : usage();
    sl_wipe(credentials, sizeof credentials);
    sl_wipe(session->wire->in.data, session->wire->in.size);
    SL_TRY(status);
    return reply_status(session);
}

static sl_status dispatch(sl_session *session, sl_token verb) {
    const sl_token rest = sl_token_after(verb);
    if (sl_token_is(verb, "shares"))
        return reply_shares(session, rest);
    if (sl_token_is(verb, "unlock"))
        return unlock(session, rest);
    if (sl_token_is(verb, "create"))
        return create(session, rest);
    if (sl_token_is(verb, "export") && is_end(rest))
        return sl_admin_export(session);
    if (!is_end(rest) || !sl_token_is(verb, "status verify"))
        return usage();
    return sl_token_is(verb, "verify") ? sl_admin_verify(session) : reply_status(session);
}

sl_status sl_admin_run(sl_session *session, const char *sql) {
    SL_TRY(dispatch(session, sl_token_after(sl_token_first(sql))));
    sl_put_string(sl_wire_begin(session->wire, 'C'), "SEALITE");
    sl_wire_end(session->wire);
    return SL_OK;
}
