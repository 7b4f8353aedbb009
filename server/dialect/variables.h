/* What PostgreSQL's drivers and pools SET, SHOW and ask about their session.
 *
 * Most variables have one value, and setting one is accepted only if that changes no answer and
 * breaks no promise. The few in sl_values do change. None of them bears on what SQL means. */
#pragma once

#include "server/sql/tokens.h"
#include "server/wire/wire.h"

#define SL_VARIABLE_BYTES 64

/* What may follow BEGIN or SET TRANSACTION. Every transaction is serializable. */
#define SL_TRANSACTION_MODES                                                                     \
    "work transaction isolation level serializable repeatable read committed uncommitted write " \
    "only not deferrable ,"

/* All zeros are the defaults. */
typedef struct {
    char application_name[SL_VARIABLE_BYTES];
    uint32_t statement_timeout_ms;
    bool default_read_only;
    bool read_only;
} sl_values;

typedef struct {
    sl_values now;       /* in effect, with whatever is set for this transaction alone */
    sl_values pending;   /* what the transaction leaves if it commits */
    sl_values committed; /* what it leaves if it does not */
    sl_values initial;   /* from the start-up message: what RESET goes back to */
} sl_variables;

/* Those that return a status give SL_INVALID, and name the variable, if they refuse. */

/* A NULL `text` is the initial value. A `local` one lasts until the transaction ends. */
SL_RESULT sl_variables_set(sl_variables *variables, sl_token name, const char *text, bool local);

/* Carries out a SET or a RESET. */
SL_RESULT sl_variables_run(sl_variables *variables, sl_scan *scan);

void sl_variables_end_transaction(sl_variables *variables, bool committed);

/* Queues those that clients read at start-up, to learn how to talk to this server. */
void sl_variables_report(sl_wire *wire);

/* Writes SQLite's query for the rest of a SHOW. */
SL_RESULT sl_variables_show(const sl_values *values, sl_scan *scan, sl_writer *out);

/* Whether the statement is SELECT version() or one like it. If so, and `out` is not NULL, writes
 * SQLite's query for it. They are not made functions of SQLite's, which a schema could depend on.
 */
bool sl_variables_select(sl_token verb, sl_writer *out);
