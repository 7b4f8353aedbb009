/* The etcd counter's pin, credentials and endpoints. docs/guide/etcd.md gives the layouts. */
#pragma once

#include "counters/remote/register.h"

#define SL_ETCD_MAX_ENDPOINTS 16
#define SL_ETCD_MAX_KEY_BYTES 255

typedef struct {
    uint64_t cluster_id;     /* tells apart clusters that share a CA and a name */
    const char *server_name; /* which every member's certificate must bear */
    const char *key;
    sl_reader authorities; /* certificates, each after its length */

    const char *user; /* "" without access control */
    const char *password;
    sl_reader private_key;
    sl_reader chain; /* as `authorities`, the client's own certificate first */

    const char *endpoints[SL_ETCD_MAX_ENDPOINTS];
    size_t endpoint_count;

    sl_writer copy; /* what all of the above point into */
} sl_etcd_settings;

/* `out` starts zeroed, and its `copy` must be freed whatever the result. */
SL_RESULT sl_etcd_settings_parse(const sl_register_settings *given, sl_etcd_settings *out);
