/* A session's start: the client's options, whether this copy may serve it, and its handles. */
#include "server/public/host.h"
#include "server/session/internal.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BUSY_TIMEOUT_DEFAULT_MS 30000
#define STEPS_BETWEEN_CHECKS 1000

static bool skip(const char **at, const char *expected) {
    const bool found = strncmp(*at, expected, strlen(expected)) == 0;
    *at += found ? strlen(expected) : 0;
    return found;
}

static bool read_number(const char **at, uint64_t *value) {
    if (!isdigit((unsigned char)**at))
        return false;
    char *end = NULL;
    errno = 0;
    *value = strtoull(*at, &end, 10);
    *at = end;
    return errno == 0;
}

/* EPOCH:INSTANCE:SEQUENCE */
static bool read_position(const char **at, sl_position *position) {
    if (!read_number(at, &position->epoch) || !skip(at, ":"))
        return false;
    const char *instance = *at;
    *at += strcspn(instance, ":");
    return sl_from_hex(position->instance_id, SL_ID_BYTES, instance, (size_t)(*at - instance)) &&
           skip(at, ":") && read_number(at, &position->sequence);
}

static bool read_option(sl_session *session, const char **at, sl_position *seen) {
    uint64_t value = 0;
    bool valid = false;
    if (skip(at, "position=")) {
        valid = read_position(at, seen);
    } else if (skip(at, "native=")) {
        valid = read_number(at, &value);
        session->native = value != 0;
    } else if (skip(at, "report_position=")) {
        valid = read_number(at, &value);
        session->reports_position = value != 0;
    } else if (skip(at, "guard_transactions=")) {
        valid = read_number(at, &value);
        session->guarded = value != 0;
    } else if (skip(at, "atomic_requests=")) {
        valid = read_number(at, &value);
        session->atomic_requests = value != 0;
    } else if (skip(at, "concurrent=")) {
        valid = read_number(at, &value);
        session->concurrent = value != 0;
    } else if (skip(at, "simple_booleans=")) {
        valid = read_number(at, &value);
        session->simple_booleans = value != 0;
    } else if (skip(at, "host_filter=")) {
        valid = read_number(at, &value);
        session->host_filter = value != 0;
    } else if (skip(at, "keys=")) {
        const sl_token hex = {*at, strcspn(*at, " ")};
        *at += hex.size;
        valid = !session->keyring && sl_keyring_parse(hex, &session->keyring) == SL_OK;
    } else if (skip(at, "fresh_reads=")) {
        valid = read_number(at, &value);
        session->own.hint.fresh_reads = value != 0;
    } else if (skip(at, "busy_timeout_ms=")) {
        valid = read_number(at, &value);
        session->own.hint.patience.timeout_ms = (uint32_t)SL_MIN(value, UINT32_MAX);
    }
    return valid && (**at == '\0' || **at == ' ');
}

static bool read_options(sl_session *session, const char *options, sl_position *seen) {
    for (const char *at = strstr(options, "sealite."); at; at = strstr(at, "sealite."))
        if (!skip(&at, "sealite.") || !read_option(session, &at, seen))
            return sl_fatal(session, "22023", "a sealite option is unknown or malformed");
    return true;
}

/* Drivers send some variables unasked, as pgjdbc does the JVM's time zone. So one that is refused
 * gets a warning, and the session goes on without it. */
static void set_variable(sl_session *session, sl_token name, const char *value) {
    if (sl_variables_set(&session->variables, name, value, false) != SL_OK)
        sl_wire_put_error(
            session->wire, 'N',
            &(sl_wire_error){
                .severity = "WARNING", .sqlstate = "01000", .message = sl_message(), .offset = -1});
}

/* The words are -c name=value, -cname=value or --name=value, and a backslash escapes a space. */
static void set_options(sl_session *session, const char *at) {
    while (*at) {
        char word[3 * SL_VARIABLE_BYTES] = "";
        SL_WIPE_ON_EXIT(word); /* it may be a column's key */
        for (size_t size = 0; *at && *at != ' '; at++) {
            at += *at == '\\' && at[1];
            if (size + 1 < sizeof word)
                word[size++] = *at;
        }
        at += *at == ' ';
        const char *name = word + (*word == '-' ? 2 : 0);
        const char *equals = strchr(name, '=');
        if (equals && !skip(&name, "sealite."))
            set_variable(session, (sl_token){name, (size_t)(equals - name)}, equals + 1);
    }
}

static void set_variables(sl_session *session, sl_reader parameters) {
    for (const char *name = sl_get_string(&parameters); *name; name = sl_get_string(&parameters)) {
        const char *value = sl_get_string(&parameters);
        if (strcmp(name, "options") == 0)
            set_options(session, value);
        else if (!sl_token_is(sl_token_of(name), "user database"))
            set_variable(session, sl_token_of(name), value);
    }
    sl_lapse_variables(session, true);
    session->variables.initial = session->variables.now;
}

/* Returns the connection that the handle had. */
static sqlite3 *exchange(sl_session *session, sl_handle *handle, sqlite3 *db) {
    pthread_mutex_lock(&session->own_lock);
    sqlite3 *old = handle->db;
    handle->db = db;
    pthread_mutex_unlock(&session->own_lock);
    return old;
}

static int is_cancelled(void *session) {
    return ((sl_session *)session)->cancelled;
}

/* See sl_session_cancel. SQLite also asks after a statement has ended, and perhaps committed. */
static int is_cancelled_beside_cursors(void *context) {
    const sl_session *session = context;
    return session->cancelled && session->has_cursors &&
           sqlite3_stmt_busy(session->own.access.stepping);
}

static sl_status open_handle(sl_session *session, sl_handle *handle) {
    handle->access = (sl_access){.user = &session->user,
                                 .as_definer = handle == &session->definer,
                                 .evicted = &session->evicted,
                                 .cancelled = &session->cancelled,
                                 .keyring = session->keyring,
                                 .object = sl_keyring_object};
    handle->anchored_counts = (sl_counts){0};
    sqlite3 *db = NULL;
    SL_TRY(sl_database_connect(&handle->hint, &handle->access, &db));
    if (!sl_ambient_register(&handle->ambient, db)) {
        sqlite3_close(db);
        return sl_fail_nomem();
    }
    sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS,
                             handle == &session->own ? is_cancelled_beside_cursors : is_cancelled,
                             session);
    (void)exchange(session, handle, db);
    sl_database_heed_classes(&handle->access);
    if (handle != &session->own || !sl_user_has_sql(&session->user))
        return SL_OK;
    if (session->host_filter && sl_host_keeps_copy() &&
        !sl_instance_charter(session->instance)->oblivious) {
        session->filter =
            (sl_filter){&handle->access, &handle->hint, &session->variables.now.read_only};
        SL_TRY(sl_filter_attach(&session->filter));
    }
    return sl_keyring_attach(session->keyring, &handle->access);
}

sl_status sl_session_reopen(sl_session *session) {
    sl_handle *own = &session->own;
    const bool keys_enforced = own->access.keys_enforced;
    sl_keyring_detach(session->keyring);
    sl_database_close(exchange(session, own, NULL), &own->access);
    sl_database_close(exchange(session, &session->definer, NULL), &session->definer.access);
    session->first_hint.commits = own->hint.commits;
    own->hint = session->first_hint;
    SL_TRY(open_handle(session, own));
    if (keys_enforced)
        sl_database_enforce_keys(&own->access);
    return SL_OK;
}

sl_status sl_session_definer(sl_session *session) {
    sl_vfs_hint *hint = &session->definer.hint;
    const sl_vfs_hint *own = &session->own.hint;
    *hint = (sl_vfs_hint){.fresh_reads = own->fresh_reads,
                          .patience = own->patience,
                          .commits = hint->commits,
                          .terms = own->terms,
                          .reply_budget = own->reply_budget};
    /* Whoever could not do the same by SQL may ask for more padding, but their pragmas must not
     * decide whether a procedure succeeds. */
    if (!sl_user_writes_all(&session->user)) {
        const sl_charter *charter = sl_instance_charter(session->instance);
        hint->terms.budget = SL_MAX(hint->terms.budget, charter->budget);
        hint->terms.allowance = charter->budget ? charter->budget : UINT32_MAX;
        hint->reply_budget = charter->reply_budget;
    }
    if (!session->definer.db)
        return open_handle(session, &session->definer);
    sl_database_heed_classes(&session->definer.access);
    return SL_OK;
}

static sl_status open_database(sl_session *session, const sl_position *seen) {
    SL_TRY(sl_store_check(session->store));
    if (seen->sequence != 0 && sl_user_has_sql(&session->user)) /* others are told no position */
        SL_TRY(sl_store_expect(session->store, seen));
    const sl_charter *charter = sl_instance_charter(session->instance);
    session->own.hint.fresh_reads |= charter->multi_party;
    session->own.hint.terms.budget = charter->budget;
    session->own.hint.reply_budget = charter->reply_budget;
    session->first_hint = session->own.hint;
    sl_recorder_start(session);
    if (session->keyring && (charter->oblivious || charter->multi_party))
        return sl_fail(SL_DENIED, "not authorized: %s mode has no keyed columns",
                       charter->oblivious ? "the oblivious" : "multi-party");
    if (!sl_user_has_sql(&session->user)) { /* procedures never use keys */
        sl_keyring_free(session->keyring);
        session->keyring = NULL;
    }
    SL_TRY(open_handle(session, &session->own));
    return sl_keyring_adopt(session->keyring, session->store, session->own.hint.patience);
}

bool sl_session_start(sl_session *session, sl_reader parameters) {
    session->own.hint.patience =
        (sl_patience){.timeout_ms = BUSY_TIMEOUT_DEFAULT_MS, .cancelled = &session->cancelled};
    session->trigger = session->traces = sl_meter_writer();
    session->own_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    const sl_reader all = parameters;
    sl_position seen = {0};
    for (const char *name = sl_get_string(&parameters); *name; name = sl_get_string(&parameters)) {
        const char *value = sl_get_string(&parameters);
        if (strcmp(name, "application_name") == 0)
            session->psql = strcmp(value, "psql") == 0;
        if (strcmp(name, "options") == 0 && !read_options(session, value, &seen))
            return false;
    }
    if (!sl_reader_done(&parameters))
        return sl_fatal(session, "08P01", "malformed start-up message");
    const sl_status status = session->store ? open_database(session, &seen) : SL_OK;
    if (status != SL_OK)
        return sl_fatal_status(session, status);

    sl_put_u32(sl_wire_begin(session->wire, 'R'), 0);
    sl_wire_end(session->wire);
    set_variables(session, all);
    sl_variables_report(session->wire);
    if (session->native) {
        sl_wire_put_parameter(session->wire, "sealite.changes", "0 0 0");
        sl_wire_put_parameter(session->wire, "sealite.reserved_functions", SL_RESERVED_FUNCTIONS);
    }
    sl_put_u64(sl_wire_begin(session->wire, 'K'), session->cancel_key);
    sl_wire_end(session->wire);
    return true;
}
