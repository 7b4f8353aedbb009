#include "tests/sessions/messages.h"

#include "server/wire/wire.h"
#include "tests/simulator/chance.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns where the length goes, for `end`. The start-up message has no type. */
static size_t begin(sl_writer *out, uint8_t type) {
    if (type)
        sl_put_u8(out, type);
    sl_put_u32(out, 0);
    return out->size - 4;
}

static void end(sl_writer *out, size_t start) {
    sl_patch_u32(out, start, (uint32_t)(out->size - start));
}

/* The listener reads the protocol's version, so there is none here. */
void sim_put_startup(sl_writer *out, sim_options options) {
    char text[256];
    (void)snprintf(text, sizeof text,
                   "-c sealite.native=%d -c sealite.guard_transactions=%d "
                   "-c sealite.atomic_requests=%d -c sealite.fresh_reads=%d "
                   "-c sealite.concurrent=%d -c sealite.busy_timeout_ms=%d",
                   options.native, options.guarded, options.atomic, options.fresh_reads,
                   options.concurrent, options.impatient ? 3 : 30000);
    const size_t start = begin(out, 0);
    sl_put_string(out, "options");
    sl_put_string(out, text);
    sl_put_u8(out, 0);
    end(out, start);
}

void sim_put_query(sl_writer *out, const char *text) {
    const size_t start = begin(out, 'Q');
    sl_put_string(out, text);
    end(out, start);
}

void sim_put_simple(sl_writer *out, const sim_request *request) {
    const size_t start = begin(out, 'Q');
    const char *separator = "";
    for (size_t i = 0; i < request->count; i++) {
        const sim_exchange *exchange = request->exchanges[i];
        if (exchange->implied)
            continue;
        sl_put_text(out, separator);
        sim_put_filled(out, exchange->statement->sql, exchange->key, exchange->amount);
        separator = "; ";
    }
    sl_put_u8(out, 0);
    end(out, start);
}

static uint16_t count_parameters(const sim_statement *statement) {
    return strstr(statement->sql, "$2") ? 2 : strstr(statement->sql, "$1") ? 1 : 0;
}

void sim_put_parse(sl_writer *out, const char *name, const sim_statement *statement) {
    const size_t start = begin(out, 'P');
    sl_put_string(out, name);
    sl_put_string(out, statement->sql);
    sl_put_u16(out, count_parameters(statement));
    for (unsigned i = 0; i < count_parameters(statement); i++)
        sl_put_u32(out, SL_PG_INT8);
    end(out, start);
}

static void put_parameter(sl_writer *out, const char *number, bool native) {
    sl_put_u32(out, native ? 9 : (uint32_t)strlen(number));
    if (native) {
        sl_put_u8(out, SQLITE_INTEGER);
        sl_put_u64(out, strtoull(number, NULL, 10));
    } else {
        sl_put_text(out, number);
    }
}

static void put_named(sl_writer *out, uint8_t type, uint8_t kind, const char *name) {
    const size_t start = begin(out, type);
    sl_put_u8(out, kind);
    sl_put_string(out, name);
    end(out, start);
}

void sim_put_bind(sl_writer *out, const char *portal, const char *name,
                  const sim_exchange *exchange, bool native) {
    const size_t start = begin(out, 'B');
    const uint16_t count = count_parameters(exchange->statement);
    sl_put_string(out, portal);
    sl_put_string(out, name);
    sl_put_u16(out, 1); /* one format for all parameters */
    sl_put_u16(out, native);
    sl_put_u16(out, count);
    for (unsigned i = 0; i < count; i++)
        put_parameter(out, i == 0 ? exchange->key : exchange->amount, native);
    sl_put_u16(out, 0); /* results as text */
    end(out, start);
    put_named(out, 'D', 'P', portal);
}

void sim_put_execute(sl_writer *out, const char *portal, uint32_t rows) {
    const size_t start = begin(out, 'E');
    sl_put_string(out, portal);
    sl_put_u32(out, rows);
    end(out, start);
}

void sim_put_close(sl_writer *out, uint8_t kind, const char *name) {
    put_named(out, 'C', kind, name);
}

void sim_put_sync(sl_writer *out) {
    end(out, begin(out, 'S'));
}

static void put_piece(sl_writer *out, const uint8_t *data, size_t size) {
    const size_t start = begin(out, 'd');
    sl_put_bytes(out, data, size);
    end(out, start);
}

void sim_put_copy_data(sl_writer *out, const sim_exchange *exchange) {
    sl_writer data = {0};
    sim_put_filled(&data, exchange->statement->data, exchange->key, exchange->amount);
    const size_t cut = 1 + sim_below(data.size - 1);
    put_piece(out, data.data, cut);
    put_piece(out, data.data + cut, data.size - cut);
    end(out, begin(out, 'c'));
    sl_writer_free(&data);
}

void sim_get_row(sl_reader body, bool native, sim_reply *reply) {
    for (unsigned left = sl_get_u16(&body); left > 0; left--) {
        const uint32_t length = sl_get_u32(&body);
        sl_reader value = length == SL_NULL_LENGTH ? (sl_reader){0} : sl_get_slice(&body, length);
        char number[24];
        if (native && value.at && sl_get_u8(&value) == SQLITE_INTEGER) {
            (void)snprintf(number, sizeof number, "%" PRId64, (int64_t)sl_get_u64(&value));
            value = sl_reader_of(number, strlen(number));
        }
        sim_reply_add_value(reply, value.at, value.left, left == 1);
    }
    SIM_REQUIRE(sl_reader_done(&body), "a row is malformed");
    reply->rows++;
}

void sim_get_error(sl_reader body, sim_reply *reply) {
    for (uint8_t field = sl_get_u8(&body); field != 0; field = sl_get_u8(&body)) {
        const char *text = sl_get_string(&body);
        if (field == 'C')
            (void)snprintf(reply->sqlstate, sizeof reply->sqlstate, "%s", text);
        else if (field == 'M')
            (void)snprintf(reply->message, sizeof reply->message, "%s", text);
        else if (field == 'e')
            reply->code = (int)strtol(text, NULL, 10);
    }
    SIM_REQUIRE(sl_reader_done(&body), "an error is malformed");
}
