/* The framing of PostgreSQL's messages, over any byte stream. Replies are only queued here: the
 * session's gate sends them. */
#pragma once

#include "common/bytes.h"
#include "common/status.h"
#include "server/limits/meter.h"
#include "server/limits/span.h"

/* A reply is sent in parts once this much is waiting, so that results stream. */
#define SL_WIRE_FLUSH_BYTES 65536

/* A client that moves this much at a time has not stalled. */
#define SL_WIRE_STEP_BYTES ((size_t)1 << 20)

/* PostgreSQL's type ids. */
enum {
    SL_PG_UNSPECIFIED = 0,
    SL_PG_BOOL = 16,
    SL_PG_BYTEA = 17,
    SL_PG_NAME = 19,
    SL_PG_INT8 = 20,
    SL_PG_INT2 = 21,
    SL_PG_INT4 = 23,
    SL_PG_TEXT = 25,
    SL_PG_JSON = 114,
    SL_PG_FLOAT4 = 700,
    SL_PG_FLOAT8 = 701,
    SL_PG_UNKNOWN = 705,
    SL_PG_CHAR = 1042,
    SL_PG_VARCHAR = 1043,
    SL_PG_DATE = 1082,
    SL_PG_TIME = 1083,
    SL_PG_TIMESTAMP = 1114,
    SL_PG_TIMESTAMPTZ = 1184,
    SL_PG_NUMERIC = 1700,
    SL_PG_UUID = 2950,
    SL_PG_JSONB = 3802,
};

#define SL_NULL_LENGTH UINT32_MAX

typedef struct {
    sl_status (*receive)(void *stream, void *out, size_t size);
    sl_status (*send)(void *stream, const void *data, size_t size);
    bool (*await_input)(void *stream, int timeout_ms); /* whether there is some, or an end */
    void *stream;

    sl_writer in;                 /* the latest message received */
    sl_writer early;              /* messages that were overtaken, each a type, a size and a body */
    size_t early_taken;           /* the bytes of those that have had their turn since */
    sl_writer out;                /* messages that wait for the gate */
    size_t length_offset;         /* of the message being written */
    bool broken;                  /* nothing more can be sent */
    bool ended;                   /* nothing more can be received */
    size_t unread;                /* of a message that was refused */
    bool owner;                   /* whose limit on a message's size applies */
    const uint32_t *reply_budget; /* if set, each reply is padded, and replies do not stream */
    sl_span receiving;            /* each wait for the client */
    sl_span sending;
} sl_wire;

void sl_wire_free(sl_wire *wire);

/* Empties `in` or `out`. One large message does not keep its memory. */
void sl_wire_empty(sl_writer *buffer);

/* `body` lasts until the next receive. SL_INVALID for an impossible length. After SL_FULL,
 * for a message over its limit, or SL_NOMEM, the next receive gets the next message, and
 * `body` is empty or a string: the message's first bytes. */
SL_RESULT sl_wire_receive_startup(sl_wire *wire, sl_reader *body);
SL_RESULT sl_wire_receive(sl_wire *wire, uint8_t *type, sl_reader *body);

/* Receives the next message of type `wanted` into `out`. Those before it are kept for
 * sl_wire_receive, and if one cannot be, nothing more is received. SL_BUSY once `cancelled`. */
SL_RESULT sl_wire_receive_ahead(sl_wire *wire, uint8_t wanted, const atomic_bool *cancelled,
                                sl_writer *out);

/* Starts a message, whose body the caller writes to the result before sl_wire_end. */
sl_writer *sl_wire_begin(sl_wire *wire, uint8_t type);
void sl_wire_end(sl_wire *wire);
void sl_wire_put_empty(sl_wire *wire, uint8_t type);
void sl_wire_put_parameter(sl_wire *wire, const char *name, const char *value);

typedef struct {
    uint32_t type;
    int32_t modifier;
    bool binary;
} sl_column_format;

/* One column of a RowDescription, called `name` followed by `suffix`. */
void sl_put_column(sl_writer *out, const char *name, const char *suffix, sl_column_format format);

/* Takes back everything after the first `size` bytes that are waiting, and any failure to write. */
void sl_wire_rewind(sl_wire *wire, size_t size);

typedef struct {
    const char *severity;
    const char *sqlstate;
    const char *message;
    const char *routine; /* or NULL */
    int sqlite_code;     /* or 0 */
    int offset;          /* in the statement, or -1 */
} sl_wire_error;

/* `type` is 'E' for an error, or 'N' for a notice. */
void sl_wire_put_error(sl_wire *wire, uint8_t type, const sl_wire_error *error);

/* Whether so much is waiting that it should be sent before the reply is complete. */
bool sl_wire_is_due(const sl_wire *wire);

/* After each row. */
SL_RESULT sl_wire_check_budget(sl_wire *wire);
