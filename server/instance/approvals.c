/* An owner approves a command by signing it together with the enclave's challenge. So an approval
 * is worth nothing to another enclave, after a restart, or a second time. */
#include "server/instance/internal.h"

#include <mbedtls/pk.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define CONTEXT "sealite approval"

sl_challenge sl_instance_challenge(sl_instance *instance) {
    pthread_mutex_lock(&instance->mutex);
    const sl_challenge challenge = instance->challenge;
    pthread_mutex_unlock(&instance->mutex);
    return challenge;
}

static void hash_terms(const sl_instance *instance, sl_reader command, uint8_t *out) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)CONTEXT, sizeof CONTEXT);
    crypto_hash_sha256_update(&state, instance->challenge.nonce, sizeof instance->challenge.nonce);
    crypto_hash_sha256_update(&state, instance->challenge.database_id, SL_ID_BYTES);
    crypto_hash_sha256_update(&state, command.at, command.left);
    crypto_hash_sha256_final(&state, out);
}

static unsigned approvers(const sl_instance *instance, const uint8_t *hash) {
    unsigned owners = 0;
    for (unsigned i = 0; i < instance->setup.charter->owner_count; i++)
        if (memcmp(instance->contributions[i].approved, hash, SL_DIGEST_BYTES) == 0)
            owners |= 1U << i;
    return owners;
}

static bool is_signed_by(const sl_owner *owner, const sl_approval *approval, const uint8_t *hash) {
    uint8_t key_hash[SL_KEY_HASH_BYTES];
    crypto_hash_sha256(key_hash, approval->public_key.at, approval->public_key.left);
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    const bool holds = memcmp(key_hash, owner->key_hash, sizeof key_hash) == 0 &&
                       mbedtls_pk_parse_public_key(&key, approval->public_key.at,
                                                   approval->public_key.left) == 0 &&
                       mbedtls_pk_verify(&key, MBEDTLS_MD_SHA256, hash, SL_DIGEST_BYTES,
                                         approval->signature.at, approval->signature.left) == 0;
    mbedtls_pk_free(&key);
    return holds;
}

sl_status sl_instance_approve(sl_instance *instance, const sl_owner *owner,
                              const sl_approval *approval, unsigned *count) {
    uint8_t hash[SL_DIGEST_BYTES];
    pthread_mutex_lock(&instance->mutex);
    hash_terms(instance, approval->command, hash);
    const bool holds = is_signed_by(owner, approval, hash);
    if (holds) {
        sl_contribution *own = &instance->contributions[owner - instance->setup.charter->owners];
        memcpy(own->approved, hash, sizeof hash);
        own->has_backup_share = approval->share != NULL;
        own->backup_share = approval->share ? *approval->share : (sl_share){0};
        *count = (unsigned)__builtin_popcount(approvers(instance, hash));
    }
    pthread_mutex_unlock(&instance->mutex);
    return holds ? SL_OK
                 : sl_fail(SL_INVALID, "the approval is not this owner's signature over the "
                                       "server's present challenge; approve again");
}

void sl_instance_name(sl_instance *instance, const sl_owner *owner) {
    char *names = instance->attempt.names;
    const size_t size = strlen(names);
    (void)snprintf(names + size, SL_NAMES_BYTES - size, "%s%s", size ? ", " : "", owner->name);
}

sl_status sl_instance_quorum(sl_instance *instance, const char *command) {
    const sl_charter *charter = instance->setup.charter;
    sl_attempt *attempt = &instance->attempt;
    uint8_t hash[SL_DIGEST_BYTES];
    hash_terms(instance, sl_reader_of(command, strlen(command)), hash);
    const unsigned owners = approvers(instance, hash);
    const unsigned count = (unsigned)__builtin_popcount(owners);
    if (count < charter->threshold)
        return sl_fail(SL_DENIED, "this takes the approval of %u of the owners, and has %u",
                       charter->threshold, count);
    attempt->spent |= SL_SPENT_APPROVALS;
    for (unsigned i = 0; i < charter->owner_count; i++) {
        if (!(owners >> i & 1))
            continue;
        sl_instance_name(instance, &charter->owners[i]);
        if (instance->contributions[i].has_backup_share)
            attempt->shares[attempt->share_count++] = instance->contributions[i].backup_share;
    }
    return SL_OK;
}

sl_status sl_instance_redeem(sl_instance *instance, const char *command,
                             char names[SL_NAMES_BYTES]) {
    sl_attempt_begin(instance);
    const sl_status status = sl_instance_quorum(instance, command);
    memcpy(names, instance->attempt.names, SL_NAMES_BYTES);
    return sl_attempt_end(instance, status);
}
