/* What the parts of a session share. A function that returns false has left an error in the
 * session, for which the rest of the request is skipped. */
#pragma once

#include "server/access/procedure.h"
#include "server/limits/mark.h"
#include "server/session/session.h"
#include "server/sql/command.h"
#include "server/sql/copy_statement.h"

typedef struct {
    sl_copy_statement statement;
    bool forced[SL_COLUMNS_MAX]; /* by FORCE_NULL or FORCE_QUOTE */
    bool never_null[SL_COLUMNS_MAX];
} sl_copy;

struct sl_statement {
    sl_named named;
    char *sql; /* as the client sent it */
    sl_command command;
    sqlite3_stmt *compiled; /* NULL if there is nothing for SQLite to run */
    sl_portal *borrower;    /* the portal that is using `compiled` */
    unsigned portal_count;  /* they keep all of it but `compiled` after it has been closed */
    bool closed;
    bool is_forgotten; /* see sl_forget_compiled */
    unsigned parameter_count;
    sl_writer parameter_types; /* the 32-bit type ids that the client gave */

    uint32_t *types;   /* as sl_infer gives them, or NULL until they are needed */
    int typed_columns; /* how many of those are for columns */
    unsigned revision; /* of its parameters' inferred types, from 1 */

    uint16_t declared[32]; /* sl_type_of for its first columns */
    int declared_at;       /* how often `compiled` had been compiled then, or 0 */

    /* What the client was last told of its columns. */
    uint64_t shape;     /* a digest of their names and declared types, or 0 */
    sl_writer promised; /* their 16-bit types */
    bool fixed;         /* no later description may differ */
    bool described;     /* it was told the parameters' types too */
};

struct sl_portal {
    sl_named named;
    sl_command command;
    sqlite3_stmt *compiled;
    sl_statement *statement; /* that it was bound from, or NULL in a simple query */
    sl_statement *lender;    /* if `compiled` is a statement's and not the portal's own */
    char *sql;               /* of a statement that the session carries out itself */
    const sl_copy *copy;     /* if its rows leave as CopyData */
    sl_writer formats;       /* the 16-bit result formats that the client asked for */
    bool by_values;          /* its values alone type its columns, anew in each execution */
    sl_writer
        bound; /* the rest of a short Bind message, if a new schema could change its meaning */
    sl_writer saved;   /* its parameters, for the record */
    bool is_saved;     /* that has all of them */
    unsigned revision; /* of the inferred types by which it was bound, or 0 */
    uint64_t rows;     /* that the latest Execute has sent or loaded */
    bool finished;
    bool aborted; /* by another statement's failure */
};

struct sl_kept_procedure {
    sl_kept_procedure *next;
    sqlite3 *db; /* on which it is compiled, or NULL if it is not yet */
    sl_procedure procedure;
};

typedef enum {
    SL_DESCRIBE_NOTHING,
    SL_DESCRIBE_ROWS,   /* for a simple query: only if it has columns */
    SL_DESCRIBE_ALWAYS, /* with NoData if it has none */
} sl_describe;

/* gate.c: as sl_gate, with a failure as the session's error. */
SL_MUST_USE bool sl_pass(sl_session *session, sl_urgency urgency);

/* Takes back every reply that has not been cleared. */
void sl_withdraw(sl_session *session);

uint64_t sl_commits_of(const sl_session *session);

/* errors.c: these two are true only if there is neither a failure nor a mark. */
SL_MUST_USE bool sl_check(sl_session *session, sl_handle *handle, int sqlite_code);
SL_MUST_USE bool sl_check_status(sl_session *session, sl_status status);

bool sl_refuse(sl_session *session, const char *sqlstate, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool sl_refuse_status(sl_session *session, sl_status status);
bool sl_refuse_limit(sl_session *session, int code, sl_limit limit);
bool sl_refuse_malformed(sl_session *session, const char *message_name);

/* With a NULL `sqlstate`, the one that goes with the code. */
bool sl_refuse_as(sl_session *session, int code, const char *sqlstate, const char *message);

void sl_put_error(sl_session *session, const char *severity);
void sl_forget_error(sl_session *session);

/* transaction.c: call it before a statement is compiled, and again before it is run. */
SL_MUST_USE bool sl_may_run(sl_session *session, sl_command_kind kind);
SL_MUST_USE bool sl_may_write(sl_session *session);

/* Ends the savepoint that the previous statement has left open, unless this one only reads, or
 * ends it anyway. */
SL_MUST_USE bool sl_release_spare(sl_session *session, sl_command_kind kind);

/* Runs a statement that SQLite has compiled, under the rules of this kind of client. */
SL_MUST_USE bool sl_run_statement(sl_session *session, sl_portal *portal, uint32_t max_rows,
                                  sl_describe describe);

/* Does to the transaction what the session's error calls for. */
void sl_fail_transaction(sl_session *session);

/* Whether the portal needs an implicit transaction, if the request has more statements. */
bool sl_wants_implicit(const sl_session *session, const sl_portal *portal);
SL_MUST_USE bool sl_begin_implicit(sl_session *session);

/* Commits the implicit transaction, if there is one. */
bool sl_end_implicit(sl_session *session);

/* A unit is several of SQLite's statements that are one to the client, and all or nothing: a
 * savepoint if the handle is in a transaction, and else a transaction of its own. */
typedef struct {
    sl_handle *handle;
    sl_tx_state outer;
    bool begun;
} sl_unit;

/* End it whatever the result. It is kept if `done` is true, and undone if not. */
SL_MUST_USE bool sl_begin_unit(sl_session *session, sl_unit *unit, sl_handle *handle,
                               bool takes_turn);
SL_MUST_USE bool sl_end_unit(sl_session *session, const sl_unit *unit, bool done);

/* Whether the transaction on the own handle has written to the database, or to a draft of it. */
bool sl_has_written(const sl_session *session);

/* Whether the client has a transaction to end, of which nothing can commit. */
bool sl_has_failed(const sl_session *session);

void sl_assert_transaction(const sl_session *session);

/* record.c: once for each session. */
void sl_recorder_start(sl_session *session);

/* Call the first before the statement that begins a transaction, and the second after it,
 * if the transaction is concurrent. */
void sl_record_begin(sl_session *session);
void sl_record_draft(sl_session *session);

/* Call it before anything but a step that a replay could not repeat. A draft takes the turn. */
SL_MUST_USE bool sl_record_end(sl_session *session);

/* For when the transaction has ended, or has the turn. */
void sl_record_drop(sl_session *session);

/* sl_step, for the own handle while the record is on. */
int sl_step_recorded(sl_session *session, sqlite3_stmt *compiled, const sl_reader *parameters);

/* These are for replay.c. The cursor is the portal that the last entry has left on a row. */
void sl_record_close_entry(sl_session *session);
sl_portal *sl_record_cursor(const sl_session *session);

/* fairness.c: call these as the client's transaction begins, conflicts and ends. */
void sl_fairness_begin(sl_session *session, bool concurrent);
void sl_fairness_conflict(sl_session *session);
void sl_fairness_end(sl_session *session, bool committed_writes);

/* Call it before waiting for a message. It may return once there is one. */
void sl_fairness_stay_awake(sl_session *session);

/* replay.c */
typedef enum {
    SL_TURN_REFUSED,  /* which has left an error */
    SL_TURN_TAKEN,    /* the transaction carries on as it is */
    SL_TURN_REPLAYED, /* all but the latest step of `running`, if there is such a statement */
} sl_turn_outcome;

/* Ends the record, whatever the outcome. */
sl_turn_outcome sl_take_turn(sl_session *session, sqlite3_stmt *running);

/* Finalizes the statements that were kept compiled for replays. */
void sl_drop_replays(sl_session *session);

/* guards.c: call it before a statement changes rows. `guard` keeps the schema that was looked at,
 * and is for the caller to finalize once the statement has run, or if a transaction keeps that. */
SL_MUST_USE bool sl_guard_write(sl_session *session, sqlite3_stmt **guard);

/* As sl_guard_write, before a statement that only reads rows. */
SL_MUST_USE bool sl_guard_read(sl_session *session, sqlite3_stmt **guard);

/* Call it before the portal is stepped, and sl_keyring_let_go after that. */
SL_MUST_USE bool sl_guard_shadows(sl_session *session, const sl_portal *portal);

/* Whether the SQL calls one of the functions in `names`, which may be NULL. */
bool sl_calls_any(const char *sql, const char *names);

/* Call it before the role `migrate` changes the schema. */
SL_MUST_USE bool sl_guard_migration(sl_session *session);

/* Call it before a procedure runs on the session's own handle. */
SL_MUST_USE bool sl_guard_procedure(sl_session *session, const char *body);

/* Call it before any statement of the client's runs. */
SL_MUST_USE bool sl_guard_definition(sl_session *session, sqlite3_stmt *compiled);

/* Call it before a statement first calls the client's function. The error goes to `context`. */
SL_MUST_USE bool sl_guard_function(sl_session *session, sqlite3_context *context, const char *name);

/* migration.c: whether it is a change to the schema by the role `migrate`. Such a statement runs by
 * one of the next two: the first is for a caller that has begun a unit. */
bool sl_is_migration(const sl_session *session, sqlite3_stmt *compiled);
SL_MUST_USE bool sl_step_migration(sl_session *session, sqlite3_stmt *compiled);
SL_MUST_USE bool sl_run_migration(sl_session *session, sl_portal *portal, sl_describe describe);

/* functions.c: no client's function may have these names. They are the server's own, or are called
 * by no name that guards.c could find, or by SQL that the server or a virtual table relies on. */
#define SL_RESERVED_FUNCTIONS                                           \
    "caller refuse -> ->> current_date current_time current_timestamp " \
    "coalesce count group_concat length like max min"
bool sl_on_function(sl_session *session, sl_reader *body);

/* traces.c: for calls that failed inside a transaction that is now over. Their caller may read
 * everything, so nothing need be withheld if they cannot be recorded yet. */
void sl_record_late_traces(sl_session *session);

/* Before and after an audited call that is a transaction of its own. The second returns whether the
 * call is still `done`. */
SL_RESULT sl_expect_traceable(sl_session *session);
SL_MUST_USE bool sl_leave_trace(sl_session *session, const char *procedure, bool done,
                                bool budgeted);

/* statements.c: `compiled` is left NULL if the session carries the statement out itself. */
SL_MUST_USE bool sl_compile(sl_session *session, const char *sql, sl_command *command,
                            sqlite3_stmt **compiled, const char **tail);

/* Compiles SQLite's own SQL, with the user's rights. */
SL_MUST_USE bool sl_prepare(sl_session *session, const char *sql, sqlite3_stmt **compiled,
                            const char **tail);
void sl_statement_close(sl_session *session, sl_statement *statement);
void sl_portal_close(sl_session *session, sl_portal *portal);
SL_MUST_USE bool sl_deallocate(sl_session *session, const char *sql);

bool sl_has_unfinished_portal(const sl_session *session);

/* Ends every unfinished statement, since each keeps SQLite on its snapshot. */
void sl_abort_portals(sl_session *session);

/* What was compiled or run on a commit that may never be anchored has its columns and counts. The
 * first discards all that is compiled, between requests. The second compiles a statement again. */
void sl_forget_compiled(sl_session *session);
SL_MUST_USE bool sl_recall_compiled(sl_session *session, sl_statement *statement);

/* Runs the statements that the dialect makes of one. */
SL_MUST_USE bool sl_run_script(sl_session *session, const char *sql);

/* classes.c: as sl_prepare, for text that has yet to be rewritten for the column classes. */
SL_MUST_USE bool sl_prepare_clients(sl_session *session, const char *sql, sqlite3_stmt **compiled,
                                    const char **tail);

/* As sl_compile, for the portal of a simple query. If `kept` is set, the statement is the
 * keyring's. Call the second function whatever the result. */
SL_MUST_USE bool sl_compile_simple(sl_session *session, sl_portal *portal, const char **tail,
                                   sl_kept_shape **kept);
void sl_finish_simple(sl_portal *portal, sl_kept_shape *kept, bool done);

/* pooling.c: carries out a statement that begins with one of SL_POOLING_VERBS. */
SL_MUST_USE bool sl_run_pooling(sl_session *session, const sl_portal *portal);

/* Call it when a transaction has ended. */
void sl_lapse_variables(sl_session *session, bool committed);

/* Queues the application's name if it has changed. */
void sl_report_name(sl_session *session);

/* startup.c: gives the session new handles, as it had at its start. Nothing may be compiled on the
 * old ones. After a failure it has none. */
SL_RESULT sl_session_reopen(sl_session *session);

/* parameters.c: `body` is the rest of a Bind message, after its names. */
SL_MUST_USE bool sl_count_parameters(sl_session *session, sl_statement *statement);
SL_MUST_USE bool sl_bind_parameters(sl_session *session, sl_portal *portal, sl_reader body);

/* Saves a parameter that has been bound as `kind`, one of SQLite's. False if it cannot. */
bool sl_save_parameter(sl_writer *saved, int index, int kind, sqlite3_value *value);

/* Binds what was saved. A failure leaves a mark. */
SL_MUST_USE bool sl_bind_saved(sqlite3_stmt *compiled, sl_reader saved);

/* A 16-bit count, and that many items. */
sl_reader sl_get_list(sl_reader *body, size_t item_size);

/* Whether a parameter of this given type takes its type from the statement. */
bool sl_is_open_type(uint32_t given);

/* The type that the client gave parameter `n`, from 0, or SL_PG_UNSPECIFIED. */
uint32_t sl_given_type(const sl_statement *statement, size_t n);

/* types.c: why a statement is refused whose types are no longer those that the client was told. */
#define SL_OUTDATED "cached plan must not change result type"

/* Infers the types of the portal's statement, unless that has been done. */
SL_MUST_USE bool sl_need_types(sl_session *session, const sl_portal *portal);

/* Infers them again, if that has been done, for a schema that may have changed. */
SL_MUST_USE bool sl_renew_types(sl_session *session, const sl_portal *portal);

/* The portal's next step, and sl_check. It never runs by the types of an older schema. */
SL_MUST_USE bool sl_step_portal(sl_session *session, sl_portal *portal, int *code);

/* results.c */
typedef struct {
    int count;
    uint16_t types[SL_COLUMNS_MAX];
    bool binary[SL_COLUMNS_MAX];

    /* A column with no declared type takes that of its values, for as long as the description is
     * open: queued, but not yet sent. Failing that it has the expected type, or else is text. */
    bool inferred[SL_COLUMNS_MAX];
    bool spelled[SL_COLUMNS_MAX]; /* its declared type is unknown, and its numbers count as text */
    const uint32_t *expected;     /* by inference, or NULL */
    bool open;
    size_t description_start;

    uint64_t shape;
    bool strict; /* the types were settled beforehand, so text may be a guess that is wrong */
} sl_columns;

/* Queues a description, to which later rows are held. */
SL_MUST_USE bool sl_put_columns(sl_session *session, const sl_portal *portal);

/* Refuses if the portal's columns are no longer those that the client was told of. */
SL_MUST_USE bool sl_check_shape(sl_session *session, const sl_portal *portal, sl_describe describe);

/* After a failure, the client may or may not have the latest description. */
void sl_doubt_description(sl_statement *statement);

/* Queues what comes before the rows, if there are `any`. Values can decide types only if `all_rows`
 * are to follow. Call it after the first step, which compiles the statement again if the schema has
 * changed. */
SL_MUST_USE bool sl_begin_rows(sl_session *session, sl_portal *portal, sl_describe describe,
                               bool any, bool all_rows, sl_columns *columns);

/* Brings an open description up to date, before it is sent. */
void sl_close_description(sl_session *session, const sl_portal *portal, sl_columns *columns);

/* The bytes of a string or a blob; 0 for any other value. */
size_t sl_size_of_value(sqlite3_value *value);

/* Queues nothing on failure. SL_INVALID if a value does not fit its column. */
SL_RESULT sl_put_row(sl_session *session, const sl_portal *portal, sl_columns *columns);

/* Whether value `index` is binary, by a list of 16-bit format codes: none, one for all, or one
 * for each. */
bool sl_is_binary(sl_reader formats, size_t index);

/* execute.c: carries out a portal of any kind. */
SL_MUST_USE bool sl_execute(sl_session *session, sl_portal *portal, uint32_t max_rows,
                            sl_describe describe);

/* Steps the portal and queues its rows. `code` receives the result of the last step. */
SL_MUST_USE bool sl_send_rows(sl_session *session, sl_portal *portal, uint32_t max_rows,
                              sl_describe describe, int *code);

/* sqlite3_step, for sl_check. The second passes by the record, and is for what keeps that. */
int sl_step(sl_session *session, sl_handle *handle, sqlite3_stmt *compiled);
int sl_step_once(sl_handle *handle, sqlite3_stmt *compiled);

#define SL_STEP_REFUSED (-1) /* a result of sl_step, which has left the error itself */

/* Steps to the end, and drops any rows. */
SL_MUST_USE bool sl_step_all(sl_session *session, sl_handle *handle, sqlite3_stmt *compiled);

/* Runs one statement of the server's own. */
SL_MUST_USE bool sl_run_own(sl_session *session, sl_handle *handle, const char *sql);

/* Tells the back end that a statement has ended on the session's own handle. */
SL_MUST_USE bool sl_end_statement(sl_session *session);

/* Queues the end of a portal's reply: that it is suspended, if `code` is SQLITE_ROW. */
bool sl_complete(sl_session *session, const sl_portal *portal, int code);
void sl_report_changes(sl_session *session);

/* call.c */
SL_MUST_USE bool sl_compile_call(sl_session *session, const char *sql, sqlite3_stmt **compiled);
SL_MUST_USE bool sl_describe_call(sl_session *session, const sl_portal *portal);
SL_MUST_USE bool sl_infer_call(sl_session *session, sl_statement *statement);
SL_MUST_USE bool sl_run_call(sl_session *session, sl_portal *portal, sl_describe describe);

/* procedures.c: takes the one that is compiled on `db`, or else looks it up. Return it whatever the
 * result. */
SL_RESULT sl_take_procedure(sl_session *session, sl_token name, const sqlite3 *db,
                            sl_kept_procedure **out);
void sl_return_procedure(sl_session *session, sl_kept_procedure *kept);
void sl_drop_procedure(sl_session *session, sl_token name);
void sl_drop_procedures(sl_session *session);

/* copy.c */
SL_MUST_USE bool sl_run_copy(sl_session *session, sl_portal *portal);
void sl_put_copy_start(sl_session *session, const sl_copy *copy, sqlite3_stmt *compiled);

/* simple.c and extended.c: one for each message. */
bool sl_on_query(sl_session *session, sl_reader *body);
bool sl_on_parse(sl_session *session, sl_reader *body);
bool sl_on_bind(sl_session *session, sl_reader *body);
bool sl_on_describe(sl_session *session, sl_reader *body);
bool sl_on_execute(sl_session *session, sl_reader *body);
bool sl_on_close(sl_session *session, sl_reader *body);

/* extended.c: answers a waiting Describe, if there is one. */
bool sl_finish_describe(sl_session *session);

/* Runs a waiting Execute, if there is one. */
SL_MUST_USE bool sl_finish_execute(sl_session *session, bool last);
