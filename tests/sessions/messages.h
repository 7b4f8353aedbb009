/* The bytes of the protocol's messages, as a client writes and reads them. */
#pragma once

#include "tests/sessions/client.h"

void sim_put_startup(sl_writer *out, sim_options options);
void sim_put_query(sl_writer *out, const char *text);

/* One Query with all that is not implied. */
void sim_put_simple(sl_writer *out, const sim_request *request);

void sim_put_parse(sl_writer *out, const char *name, const sim_statement *statement);

/* Bind, and Describe of the portal. */
void sim_put_bind(sl_writer *out, const char *portal, const char *name,
                  const sim_exchange *exchange, bool native);
void sim_put_execute(sl_writer *out, const char *portal, uint32_t rows);
void sim_put_close(sl_writer *out, uint8_t kind, const char *name);
void sim_put_sync(sl_writer *out);

/* The data in two pieces, and CopyDone. */
void sim_put_copy_data(sl_writer *out, const sim_exchange *exchange);

void sim_get_row(sl_reader body, bool native, sim_reply *reply);
void sim_get_error(sl_reader body, sim_reply *reply);
