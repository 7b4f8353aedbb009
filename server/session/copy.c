/* COPY: one INSERT for each row that arrives, or a SELECT whose rows leave as CopyData. */
#include "server/wire/copy.h"

#include "server/session/internal.h"
#include "server/session/values.h"

#include <string.h>

#define QUERY_VERBS "select values with insert replace update delete pragma explain"

static void append_token(sqlite3_str *sql, sl_token token) {
    sqlite3_str_append(sql, token.size ? token.text : "", (int)token.size);
}

static void append_schema(sqlite3_str *sql, const sl_copy_statement *copy) {
    append_token(sql, copy->schema);
    sqlite3_str_appendall(sql, copy->schema.size ? "." : "");
}

/* Frees `sql`. Unless it `is_ours`, it counts as a statement of the client's. */
static bool compile(sl_session *session, sqlite3_str *sql, bool is_ours, sqlite3_stmt **compiled) {
    char *text = sqlite3_str_finish(sql);
    const char *tail = NULL;
    sl_command command;
    const bool done = !text     ? sl_refuse_status(session, sl_fail_nomem())
                      : is_ours ? sl_prepare_clients(session, text, compiled, &tail)
                                : sl_compile(session, text, &command, compiled, &tail);
    session->transaction.kind = SL_COMMAND_COPY;
    sqlite3_free(text);
    return done;
}

/* Without a list, the columns are all but the generated ones. */
static bool append_columns(sl_session *session, sqlite3_str *sql, const sl_copy_statement *copy) {
    const char *separator = "";
    for (sl_token name = copy->columns; name.size; name = sl_copy_next_name(name)) {
        sqlite3_str_appendf(sql, "%st.", separator); /* else an unknown "name" is a string */
        append_token(sql, name);
        separator = ",";
    }
    if (*separator)
        return true;
    sqlite3_str *pragma = sqlite3_str_new(session->own.db);
    sqlite3_str_appendall(pragma, "PRAGMA ");
    append_schema(pragma, copy);
    sqlite3_str_appendall(pragma, "table_info=");
    append_token(pragma, copy->table);
    sqlite3_stmt *info = NULL;
    if (!compile(session, pragma, true, &info))
        return false;
    int code = SQLITE_OK;
    for (; (code = sqlite3_step(info)) == SQLITE_ROW; separator = ",")
        sqlite3_str_appendf(sql, "%st.\"%w\"", separator, sqlite3_column_text(info, 1));
    sqlite3_str_appendall(sql, *separator ? "" : "*"); /* SQLite will say what is missing */
    const bool done = sl_check(session, &session->own, code);
    sqlite3_finalize(info);
    return done;
}

/* A load never runs this: it only takes the columns' names and types from it. */
static bool compile_select(sl_session *session, const sl_copy_statement *copy,
                           sqlite3_stmt **select) {
    sqlite3_str *sql = sqlite3_str_new(session->own.db);
    append_token(sql, copy->query);
    session->own.access.as_definer = copy->loads; /* so that loading takes no right to read */
    bool done = true;
    if (copy->table.size) {
        sqlite3_str_appendall(sql, "SELECT ");
        done = append_columns(session, sql, copy);
        sqlite3_str_appendall(sql, " FROM ");
        append_schema(sql, copy);
        append_token(sql, copy->table);
        sqlite3_str_appendall(sql, " AS t");
    }
    if (done)
        done = compile(session, sql, false, select);
    else
        sqlite3_free(sqlite3_str_finish(sql));
    session->own.access.as_definer = false;
    return done &&
           ((sqlite3_column_count(*select) > 0 && sqlite3_bind_parameter_count(*select) == 0) ||
            sl_refuse(session, "0A000", "COPY's query must return rows, and take no parameters"));
}

static bool compile_insert(sl_session *session, const sl_copy_statement *copy, sqlite3_stmt *select,
                           sqlite3_stmt **insert) {
    const int count = sqlite3_column_count(select);
    for (int i = 0; i < count; i++) /* SQLite would drop one of the two fields */
        for (int j = 0; j < i; j++)
            if (!sqlite3_stricmp(sqlite3_column_name(select, i), sqlite3_column_name(select, j)))
                return sl_refuse(session, "42701", "COPY names column %d twice", j + 1);
    sqlite3_str *sql = sqlite3_str_new(session->own.db);
    sqlite3_str_appendall(sql, "INSERT INTO ");
    append_schema(sql, copy);
    append_token(sql, copy->table);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendf(sql, "%c\"%w\"", i ? ',' : '(', sqlite3_column_name(select, i));
    for (int i = 0; i < count; i++)
        sqlite3_str_appendall(sql, i ? ",?" : ") VALUES (?");
    sqlite3_str_appendall(sql, ")");
    return compile(session, sql, false, insert);
}

static bool flag(sl_session *session, sqlite3_stmt *select, sl_token list, bool *flags) {
    for (sl_token name = list; name.size; name = sl_copy_next_name(name)) {
        bool found = false;
        for (int i = 0; i < sqlite3_column_count(select); i++) {
            if (sl_token_is(name, "*") || sl_token_names(name, sqlite3_column_name(select, i)))
                found = flags[i] = true;
        }
        if (!found)
            return sl_refuse(session, "42P10", "a FORCE option names a column that is not copied");
        if (sl_token_is(name, "*"))
            break;
    }
    return true;
}

void sl_put_copy_start(sl_session *session, const sl_copy *copy, sqlite3_stmt *compiled) {
    const int count = sqlite3_column_count(compiled);
    sl_copy_begin(session->wire, SL_COPY_OUT, false, (unsigned)count);
    if (!copy->statement.header)
        return;
    sl_writer *out = sl_wire_begin(session->wire, 'd');
    for (int i = 0; i < count; i++) {
        const char *name = sqlite3_column_name(compiled, i);
        const size_t start = out->size;
        out->failed |= !name;
        sl_put_bytes(out, name, name ? strlen(name) : 0);
        sl_copy_encode(&copy->statement.format, out, start, false);
        sl_put_u8(out, i + 1 < count ? copy->statement.format.delimiter : '\n');
    }
    sl_wire_end(session->wire);
}

typedef struct {
    sl_session *session;
    const sl_copy *copy;
    sqlite3_stmt *select;
    sqlite3_stmt *insert;
    uint16_t types[SL_COLUMNS_MAX]; /* of the columns whose text needs more than affinity */
    sl_copy_row row;
    uint64_t rows;
    bool ended; /* by a line of \. */
} load;

/* The names and types were taken before the load had its snapshot, which the first row takes. */
static bool check_columns(const load *into) {
    if (sqlite3_stmt_status(into->insert, SQLITE_STMTSTATUS_REPREPARE, 0) == 0)
        return true;
    sqlite3_stmt *old = into->select;
    sqlite3_stmt *now = NULL;
    const bool done = compile_select(into->session, &into->copy->statement, &now);
    bool same = sqlite3_column_count(now) == sqlite3_column_count(old);
    for (int i = 0; same && i < sqlite3_column_count(now); i++)
        same = !sqlite3_stricmp(sqlite3_column_name(now, i), sqlite3_column_name(old, i)) &&
               !sqlite3_stricmp(sqlite3_column_decltype(now, i), sqlite3_column_decltype(old, i));
    sqlite3_finalize(now);
    return done && (same || sl_refuse_as(into->session, SQLITE_BUSY_SNAPSHOT, NULL,
                                         "database is locked: the table's columns have changed; "
                                         "run the COPY again"));
}

static bool insert_row(load *into) {
    sl_session *session = into->session;
    const sl_copy_format *format = &into->copy->statement.format;
    const int count = sqlite3_bind_parameter_count(into->insert);
    int code = session->cancelled ? SQLITE_INTERRUPT : SQLITE_OK;
    int found = 0;
    int bound = 0;
    for (sl_copy_field field; sl_copy_next_field(format, &into->row, &field); found++) {
        if (found >= count || code != SQLITE_OK)
            continue;
        const bool null = field.null
                              ? !into->copy->never_null[found]
                              : into->copy->forced[found] && field.size == strlen(format->null) &&
                                    memcmp(field.text, format->null, field.size) == 0;
        bound = found + 1;
        if (null || !into->types[found])
            code = sqlite3_bind_text(into->insert, bound, null ? NULL : field.text, (int)field.size,
                                     SQLITE_STATIC);
        else
            code = sl_bind_value(into->insert, bound, into->types[found], false,
                                 sl_reader_of(field.text, field.size));
    }
    if (found != count)
        return sl_refuse(session, "22P04", "expected %d fields but found %d", count, found);
    if (code == SL_BAD_VALUE)
        return sl_refuse(session, "22P02", "field %d is not of its column's type", bound);
    into->rows++;
    sl_handle *own = &session->own;
    sqlite3_stmt *guard = NULL; /* after the first row the snapshot, and so the schema, stays */
    const bool done = sl_check(session, own, code) &&
                      (into->rows > 1 || sl_guard_write(session, &guard)) &&
                      sl_step_all(session, own, into->insert);
    sqlite3_finalize(guard);
    sqlite3_reset(into->insert);
    return done && (into->rows > 1 || check_columns(into));
}

static bool take_row(load *into) {
    const sl_copy_statement *copy = &into->copy->statement;
    if (into->ended)
        return sl_refuse(into->session, "22P04", "there is data after the end marker \\.");
    if (!into->session->native && !sl_copy_accept_text(&into->row))
        return sl_refuse(into->session, "22021",
                         "the data is not UTF-8; convert it, or use sealite import --encoding");
    into->ended = !(into->session->native && copy->format.csv) && into->row.text.size == 2 &&
                  memcmp(into->row.text.data, "\\.", 2) == 0;
    return into->ended || (copy->header && into->row.line == 0) || insert_row(into);
}

static bool gather(load *into, sl_reader *piece) {
    sl_session *session = into->session;
    const sl_status status = sl_copy_gather(&into->copy->statement.format, &into->row, piece);
    session->copy_line = into->row.line + 1;
    if (status == SL_NOMEM)
        return sl_refuse_status(session, status);
    if (status != SL_OK)
        return sl_refuse(session, "22P04", "%s", sl_cause());
    if (into->row.text.size > sl_session_limit(session, SL_LIMIT_VALUE_SIZE))
        return sl_refuse_limit(session, SQLITE_TOOBIG, SL_LIMIT_VALUE_SIZE);
    return !into->row.complete || take_row(into);
}

static bool receive_rows(load *into) {
    sl_session *session = into->session;
    for (bool more = true; more;) {
        sl_reader piece;
        sl_status status = sl_copy_receive(session->wire, &piece);
        if (session->cancelled)
            return sl_check(session, &session->own, SQLITE_INTERRUPT);
        if (status == SL_FULL)
            return sl_refuse_limit(session, SQLITE_TOOBIG, SL_LIMIT_MESSAGE_SIZE);
        if (status != SL_OK)
            return status == SL_NOMEM ? sl_refuse_status(session, status)
                                      : sl_refuse(session, "57014", "%s", sl_message());
        more = piece.left > 0;
        do {
            if (!gather(into, &piece))
                return false;
        } while (piece.left > 0);
        session->copy_line = 0;
    }
    return true;
}

static bool run_load(sl_session *session, const sl_copy *copy, sqlite3_stmt *select,
                     uint64_t *rows) {
    load into = {.session = session, .copy = copy, .select = select, .row.text = sl_meter_writer()};
    bool done =
        sl_may_write(session) && compile_insert(session, &copy->statement, select, &into.insert);
    for (int i = 0; !session->native && i < sqlite3_column_count(select); i++) {
        const char *declared = sqlite3_column_decltype(select, i);
        const uint16_t type = declared ? sl_type_of(declared) : SL_PG_TEXT;
        if (type == SL_PG_BOOL || type == SL_PG_BYTEA || type == SL_PG_FLOAT8 ||
            type == SL_PG_NUMERIC || type == SL_PG_UUID || type == SL_PG_TIMESTAMPTZ)
            into.types[i] = type;
    }
    if (done)
        sl_copy_begin(session->wire, SL_COPY_IN, false, (unsigned)sqlite3_column_count(select));
    done = done && sl_pass(session, SL_SEND_NOW);
    if (done) {
        sl_unit unit;
        done = sl_begin_unit(session, &unit, &session->own, false) && receive_rows(&into);
        session->copy_line = 0;
        done = sl_end_unit(session, &unit, done);
    }
    sqlite3_finalize(into.insert);
    sl_writer_free(&into.row.text);
    *rows = into.rows;
    return done;
}

bool sl_run_copy(sl_session *session, sl_portal *portal) {
    sl_copy copy = {0};
    const sl_copy_statement *statement = &copy.statement;
    if (sl_copy_parse(portal->sql, &copy.statement) != SL_OK)
        return sl_refuse(session, "42601", "%s", sl_cause());
    /* Other statements can have columns too, and would get past their own checks. */
    if (statement->query.size && !sl_token_is(sl_token_first(statement->query.text), QUERY_VERBS))
        return sl_refuse(session, "0A000", "COPY's query cannot be a CALL, or change the schema");
    sl_portal select = {.command = portal->command, .copy = &copy};
    bool done =
        compile_select(session, statement, &select.compiled) &&
        flag(session, select.compiled, statement->force_not_null, copy.never_null) &&
        flag(session, select.compiled,
             statement->loads ? statement->force_null : statement->force_quote, copy.forced);
    if (done && statement->loads)
        done = run_load(session, &copy, select.compiled, &portal->rows) &&
               sl_complete(session, portal, SQLITE_DONE);
    else if (done)
        done = sl_run_statement(session, &select, 0, SL_DESCRIBE_NOTHING);
    sqlite3_finalize(select.compiled);
    return done;
}
