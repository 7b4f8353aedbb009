/* One SEALITE command being run, and its arguments. */
#pragma once

#include "server/session/session.h"
#include "server/sql/tokens.h"

typedef struct {
    sl_session *session;
    const char *text; /* the whole command */
    sl_scan arguments;
    sl_writer decoded; /* what the arguments spell in hexadecimal */
    const char *usage;
} sl_request;

bool sl_request_has_more(const sl_request *request);

/* The results last as long as the request. Text is given in hexadecimal too. */
sl_reader sl_take_hex(sl_request *request);
const char *sl_take_text(sl_request *request);
void sl_take_bytes(sl_request *request, void *out, size_t size);

/* Fails unless the arguments were well formed, and all taken. */
SL_RESULT sl_request_done(const sl_request *request);
