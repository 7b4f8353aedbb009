/* A register in a TPM's NV index. The host carries every command, and owns the TPM.
 *
 * 1. Only a reply with the session's HMAC counts, even for "there is no such index". Errors have
 *    none, so a write that seems refused may have happened.
 * 2. A swap looks at the index in a command that makes our session the TPM's exclusive audit
 *    session, and writes on condition that it still is. Any command that could change an index ends
 *    that, so a write lands right after its look or never.
 * 3. The host can delete the index, and define a lookalike, but not with our secret.
 * 4. Having sent a write, a register never fills an empty index. Else the host could hide the
 *    reply to a creation, let another copy carry on from it, delete the index, and have the
 *    creation's retry put the first value back. */
#include "common/crypto.h"
#include "counters/remote/register.h"
#include "counters/tpm/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECRET_BYTES 32

/* NO_DA: the secret cannot be guessed, and the host must not lock us out by trying. */
#define ATTRIBUTES (TPMA_NV_AUTHREAD | TPMA_NV_AUTHWRITE | TPMA_NV_WRITEALL | TPMA_NV_NO_DA)

#define BECOME_EXCLUSIVE (TPMA_SESSION_AUDIT | TPMA_SESSION_AUDITRESET)
#define IF_STILL_EXCLUSIVE (TPMA_SESSION_AUDIT | TPMA_SESSION_AUDITEXCLUSIVE)

typedef enum {
    UNDEFINED,
    UNWRITTEN,
    WRITTEN
} index_state;

typedef struct {
    sl_register base;
    sl_tpm_session session;
    TPM2_HANDLE index_handle;
    TPM2B_AUTH secret;
    ESYS_TR index;     /* in this session, unless UNDEFINED */
    index_state state; /* as this session last saw it */
    bool has_sent_write;
} nv_register;

static sl_status is_defined(nv_register *nv, bool *defined) {
    sl_tpm_session *session = &nv->session;
    TPMS_CAPABILITY_DATA *list = NULL;
    SL_TRY(sl_tpm_session_use(session, BECOME_EXCLUSIVE));
    const TSS2_RC result =
        Esys_GetCapability(session->esys, session->handle, ESYS_TR_NONE, ESYS_TR_NONE,
                           TPM2_CAP_HANDLES, nv->index_handle, 1, NULL, &list);
    SL_TRY(sl_tpm_session_check(session, result, "list its indices"));
    *defined = list->data.handles.count > 0 && list->data.handles.handle[0] == nv->index_handle;
    Esys_Free(list);
    return SL_OK;
}

/* The index's name covers all that is checked here, and every later command's HMAC covers the name.
 * tpm2-tss first learns it unauthenticated; asking again in the session replaces that. */
static sl_status inspect(nv_register *nv) {
    sl_tpm_session *session = &nv->session;
    TPM2B_NV_PUBLIC *reply = NULL;
    SL_TRY(sl_tpm_session_use(session, BECOME_EXCLUSIVE));
    TSS2_RC result = Esys_TR_FromTPMPublic(session->esys, nv->index_handle, ESYS_TR_NONE,
                                           ESYS_TR_NONE, ESYS_TR_NONE, &nv->index);
    if (result == TSS2_RC_SUCCESS)
        result = Esys_NV_ReadPublic(session->esys, nv->index, session->handle, ESYS_TR_NONE,
                                    ESYS_TR_NONE, &reply, NULL);
    if (result == TSS2_RC_SUCCESS)
        result = Esys_TR_SetAuth(session->esys, nv->index, &nv->secret);
    const TPMS_NV_PUBLIC found = reply ? reply->nvPublic : (TPMS_NV_PUBLIC){0};
    Esys_Free(reply);
    SL_TRY(sl_tpm_session_check(session, result, "describe the index"));

    if (found.nvIndex != nv->index_handle || found.nameAlg != TPM2_ALG_SHA256 ||
        (found.attributes & ~TPMA_NV_WRITTEN) != ATTRIBUTES || found.authPolicy.size != 0 ||
        found.dataSize != SL_REGISTER_BYTES)
        return sl_fail(SL_COUNTER, "the TPM's index %#x is not a Sealite counter",
                       nv->index_handle);
    nv->state = found.attributes & TPMA_NV_WRITTEN ? WRITTEN : UNWRITTEN;
    return SL_OK;
}

static sl_status read_index(nv_register *nv, uint8_t value[SL_REGISTER_BYTES]) {
    sl_tpm_session *session = &nv->session;
    TPM2B_MAX_NV_BUFFER *data = NULL;
    SL_TRY(sl_tpm_session_use(session, BECOME_EXCLUSIVE));
    const TSS2_RC result = Esys_NV_Read(session->esys, nv->index, nv->index, session->handle,
                                        ESYS_TR_NONE, ESYS_TR_NONE, SL_REGISTER_BYTES, 0, &data);
    SL_TRY(sl_tpm_session_check(session, result, "read the index"));
    memcpy(value, data->buffer, SL_REGISTER_BYTES);
    Esys_Free(data);
    return SL_OK;
}

/* Sets `state`, and `value` if that is WRITTEN. Its last command makes the session exclusive. */
static sl_status look(nv_register *nv, uint8_t value[SL_REGISTER_BYTES]) {
    if (nv->session.esys && nv->state == WRITTEN) {
        const sl_status status = read_index(nv, value);
        if (status == SL_OK || nv->session.channel.broken)
            return status;
        /* The TPM may have restarted, evicted the session or lost the index. */
        sl_tpm_session_abandon(&nv->session);
    }
    if (!nv->session.esys)
        SL_TRY(sl_tpm_session_start(&nv->session));
    bool defined = false;
    nv->state = UNDEFINED;
    SL_TRY(is_defined(nv, &defined));
    if (defined)
        SL_TRY(inspect(nv));
    return nv->state == WRITTEN ? read_index(nv, value) : SL_OK;
}

/* The secret is the command's first parameter, which the session encrypts. */
static sl_status define_index(nv_register *nv) {
    sl_tpm_session *session = &nv->session;
    const TPM2B_NV_PUBLIC wanted = {.nvPublic = {.nvIndex = nv->index_handle,
                                                 .nameAlg = TPM2_ALG_SHA256,
                                                 .attributes = ATTRIBUTES,
                                                 .dataSize = SL_REGISTER_BYTES}};
    SL_TRY(sl_tpm_session_use(session, IF_STILL_EXCLUSIVE | TPMA_SESSION_DECRYPT));
    const TSS2_RC result =
        Esys_NV_DefineSpace(session->esys, ESYS_TR_RH_OWNER, session->handle, ESYS_TR_NONE,
                            ESYS_TR_NONE, &nv->secret, &wanted, &nv->index);
    return sl_tpm_session_check(session, result, "let an owner with no password define the index");
}

static sl_status write_index(nv_register *nv, const uint8_t *value) {
    sl_tpm_session *session = &nv->session;
    TPM2B_MAX_NV_BUFFER data = {.size = SL_REGISTER_BYTES};
    memcpy(data.buffer, value, SL_REGISTER_BYTES);
    SL_TRY(sl_tpm_session_use(session, IF_STILL_EXCLUSIVE));
    nv->has_sent_write = true;
    const TSS2_RC result = Esys_NV_Write(session->esys, nv->index, nv->index, session->handle,
                                         ESYS_TR_NONE, ESYS_TR_NONE, &data, 0);
    SL_TRY(sl_tpm_session_check(session, result, "confirm the write"));
    nv->state = WRITTEN;
    return SL_OK;
}

static sl_status compare_and_write(nv_register *nv, const uint8_t *old, const uint8_t *next) {
    uint8_t value[SL_REGISTER_BYTES];
    SL_TRY(look(nv, value));
    const bool present = nv->state == WRITTEN;
    if (old ? !present || memcmp(value, old, sizeof value) != 0 : present)
        return sl_fail(SL_CONFLICT, "the TPM's index does not hold the expected value");
    if (!present && nv->has_sent_write)
        return sl_fail(SL_COUNTER, "the TPM's index is empty, although a write was sent to it");
    if (nv->state == UNDEFINED)
        SL_TRY(define_index(nv));
    return write_index(nv, next);
}

static sl_status finish(nv_register *nv, sl_status status) {
    if (status != SL_OK && status != SL_CONFLICT)
        sl_tpm_session_abandon(&nv->session);
    sl_tpm_channel_end(&nv->session.channel);
    return status;
}

static sl_status nv_read(sl_register *base, uint8_t value[SL_REGISTER_BYTES], bool *present) {
    nv_register *nv = (nv_register *)base;
    sl_tpm_channel_begin(&nv->session.channel, SL_REGISTER_TIMEOUT_MS);
    const sl_status status = look(nv, value);
    *present = status == SL_OK && nv->state == WRITTEN;
    return finish(nv, status);
}

static sl_status nv_swap(sl_register *base, const uint8_t *old, const uint8_t *next) {
    nv_register *nv = (nv_register *)base;
    sl_tpm_channel_begin(&nv->session.channel, SL_REGISTER_TIMEOUT_MS);
    return finish(nv, compare_and_write(nv, old, next));
}

static void nv_close(sl_register *base) {
    nv_register *nv = (nv_register *)base;
    char saved[SL_MESSAGE_BYTES]; /* the caller may be on its way out with an error */
    (void)snprintf(saved, sizeof saved, "%s", sl_message());
    sl_tpm_channel_begin(&nv->session.channel, SL_REGISTER_TIMEOUT_MS);
    sl_tpm_session_end(&nv->session);
    sl_restore_message(saved);
    sl_free(nv);
}

static sl_status configure(nv_register *nv, const sl_register_settings *settings) {
    SL_TRY(sl_tpm_channel_init(&nv->session.channel, settings->location));
    sl_reader pin = settings->pin;
    nv->index_handle = sl_get_u32(&pin);
    nv->session.key_handle = sl_get_u32(&pin);
    sl_get_bytes(&pin, nv->session.key_name, SL_TPM_NAME_BYTES);
    if (!sl_reader_done(&pin) || nv->index_handle >> TPM2_HR_SHIFT != TPM2_HT_NV_INDEX ||
        nv->session.key_handle >> TPM2_HR_SHIFT != TPM2_HT_PERSISTENT)
        return sl_fail(SL_INVALID, "the charter's pin of the TPM is malformed");

    sl_reader credentials = settings->credentials;
    nv->secret.size = SECRET_BYTES;
    sl_get_bytes(&credentials, nv->secret.buffer, SECRET_BYTES);
    if (!sl_reader_done(&credentials))
        return sl_fail(SL_INVALID, "a TPM counter's credentials are %d random bytes", SECRET_BYTES);
    return SL_OK;
}

sl_status sl_tpm_open(const sl_register_settings *settings, sl_register **out) {
    static const sl_register_ops ops = {nv_read, nv_swap, nv_close};
    nv_register *nv = calloc(1, sizeof *nv);
    if (!nv)
        return sl_fail_nomem();
    nv->base.ops = &ops;
    const sl_status status = configure(nv, settings);
    if (status == SL_OK)
        *out = &nv->base;
    else
        nv_close(&nv->base);
    return status;
}
