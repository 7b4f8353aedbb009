/* What kind of statement some SQL is, as far as the protocol needs to know. */
#pragma once

#include "server/sql/tokens.h"

/* The statements that set a PostgreSQL client's session up, or clean it. */
#define SL_POOLING_VERBS "set reset discard close unlisten"

typedef enum {
    SL_COMMAND_OTHER,
    SL_COMMAND_EMPTY,
    SL_COMMAND_SELECT,
    SL_COMMAND_INSERT,
    SL_COMMAND_CHANGE, /* UPDATE or DELETE */
    SL_COMMAND_BEGIN,
    SL_COMMAND_COMMIT,
    SL_COMMAND_ROLLBACK,
    SL_COMMAND_ROLLBACK_TO,
    SL_COMMAND_SAVEPOINT,
    SL_COMMAND_RELEASE,
    SL_COMMAND_DEALLOCATE,
    SL_COMMAND_POOLING,
    SL_COMMAND_SHOW, /* it compiles to the present value, so it cannot be run twice */
    SL_COMMAND_COPY,
    SL_COMMAND_CALL,
    SL_COMMAND_ALONE, /* inside a transaction it fails, or means something else */
} sl_command_kind;

typedef struct {
    sl_command_kind kind;
    char tag[24];    /* as in CommandComplete, without the counts */
    bool read_only;  /* BEGIN READ ONLY */
    bool read_write; /* BEGIN READ WRITE */
    bool concurrent; /* BEGIN CONCURRENT */
    bool is_pragma;  /* one that may act as it is compiled, even under EXPLAIN */
    bool is_script;  /* set as it is compiled: the dialect makes several statements of it */
} sl_command;

/* Classifies the first statement. */
sl_command sl_command_of(const char *sql);

/* Its verb, after any EXPLAIN and any WITH clause. */
sl_token sl_command_verb(const char *sql);
