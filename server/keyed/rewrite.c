/* Makes a write to a pinned table one to the stored table, so that constraints, defaults, triggers,
 * foreign keys and counts are all SQLite's own. The client's expressions stay as they are, in their
 * order, and are moved into subqueries on the shadow:
 *
 *     INSERT INTO main.t (a, k) WITH rows AS (source) SELECT c0, seal(c1) FROM rows
 *     UPDATE main.t s SET k = seal((SELECT value FROM temp.t WHERE t.key = s.key))
 *         WHERE key IN (SELECT key FROM temp.t WHERE condition)
 *     DELETE FROM main.t WHERE key IN (SELECT key FROM temp.t WHERE condition)
 *
 * The commonest write needs no shadow. It finds its rows by `column = constant` and has no
 * subquery, so the constant is sealed, and each keyed column that a value names is unsealed where
 * it stands.
 *
 * SQLite has compiled the statement before, so its syntax is known to be right. */
#include "server/engine/database.h"
#include "server/keyed/keyring.h"
#include "server/sql/command.h"

#include <ctype.h>
#include <string.h>

#define STORED "sealite_stored"
#define AFTER_VALUE ", from where on returning order limit"
#define TEXT(token) (int)(token).size, (token).text

typedef struct {
    const sl_table *table;
    sl_token verb;
    sl_token name;  /* with its schema, if it has one */
    sl_token alias; /* or else its name alone */
    sl_scan scan;   /* of what follows those */
    sqlite3_str *out;
    const char *refusal;
} rewriting;

/* What a keyed column's name means in the text that is copied. */
typedef enum {
    ON_SHADOW,
    ON_STORED, /* so it has to be unsealed */
    FORBIDDEN,
} scope;

static bool find_target(const sl_keyring *keyring, const char *sql, rewriting *work) {
    *work = (rewriting){.verb = sl_command_verb(sql)};
    sl_scan *scan = &work->scan;
    scan->at = work->verb;
    if (!sl_scan_accept(scan, "insert replace update delete"))
        return false;
    if (sl_scan_accept(scan, "or"))
        (void)sl_scan_take(scan);
    (void)sl_scan_accept(scan, "into from");
    work->name = work->alias = sl_scan_take(scan);
    if (sl_token_is(scan->at, ".")) {
        if (!sl_token_names(work->name, "temp"))
            return false;
        (void)sl_scan_take(scan);
        work->alias = sl_scan_take(scan);
        work->name.size = (size_t)(work->alias.text + work->alias.size - work->name.text);
    }
    const sl_pin *pin = sl_keyring_pin(keyring, work->alias);
    if (!pin || pin->stored.count == 0)
        return false;
    work->table = &pin->stored;
    if (sl_scan_accept(scan, "as"))
        work->alias = sl_scan_take(scan);
    work->out = sqlite3_str_new(NULL);
    sqlite3_str_appendf(work->out, SL_REWRITTEN "%.*s main.\"%w\" ", (int)(work->name.text - sql),
                        sql, pin->name);
    return true;
}

sl_status sl_keyring_redirect(const sl_keyring *keyring, const char *sql, char **out) {
    rewriting work;
    if (!find_target(keyring, sql, &work))
        return SL_OK;
    const char *rest = work.name.text + work.name.size;
    sqlite3_str_append(work.out, rest, (int)(sl_token_tail(work.name) - rest));
    return sl_sql_finish(work.out, out);
}

/* --- Expressions --- */

static const sl_column *keyed_column(const rewriting *work, sl_token name) {
    for (int i = 0; i < work->table->count; i++)
        if (work->table->columns[i].number && sl_token_names(name, work->table->columns[i].name))
            return &work->table->columns[i];
    return NULL;
}

/* Each of these two leaves a call open for its arguments, if the column is keyed. */
static void begin_sealing(sqlite3_str *out, const sl_column *column) {
    if (column && column->number)
        sqlite3_str_appendf(out, "(SELECT sealite_sealed FROM temp." SL_CONVERTER "(%d, ",
                            column->number);
}

static void begin_unsealing(sqlite3_str *out, const sl_column *column) {
    if (column->number)
        sqlite3_str_appendf(out, "(SELECT sealite_typed_%d FROM temp." SL_CONVERTER "(%d, ",
                            column->number, column->number);
}

static void end_call(sqlite3_str *out, const sl_column *column) {
    if (column && column->number)
        sqlite3_str_appendall(out, "))");
}

static bool is_at(const rewriting *work, const char *words) {
    const sl_token at = work->scan.at;
    if (sl_token_ends_statement(at) || !sl_token_is(at, words))
        return sl_token_ends_statement(at);
    return !sl_token_is(at, "on") || SL_SCAN_ALL(&(sl_scan){.at = at}, "on", "conflict", "( do");
}

/* Takes a token, or all of a qualified name. `column` is set if that could be a keyed one. */
static sl_token take_term(rewriting *work, const sl_column **column) {
    const sl_token first = sl_scan_take(&work->scan);
    sl_token last = first;
    const bool is_name = sl_token_is_name(first) && !isdigit((unsigned char)*first.text);
    while (is_name && sl_scan_accept(&work->scan, "."))
        last = sl_scan_take(&work->scan);
    if (sl_token_is(first, "as collate") || /* and the FROM of IS DISTINCT FROM ends nothing */
        (sl_token_is(first, "distinct") && sl_token_is(work->scan.at, "from"))) {
        *column = NULL;
        last = sl_token_is(work->scan.at, "(") ? first : sl_scan_take(&work->scan);
    } else {
        const bool is_string =
            last.text == first.text && (*first.text == '\'' || first.text[first.size] == '\'');
        *column = !is_name || is_string || sl_token_is(work->scan.at, "(")
                      ? NULL
                      : keyed_column(work, last);
    }
    return (sl_token){first.text, (size_t)(last.text + last.size - first.text)};
}

/* An unsealed value has no collation, so another column's would take the place of its own. */
static bool names_collated(const sl_table *table, sl_token term) {
    for (sl_token part = sl_token_at(term.text); part.size && part.text < term.text + term.size;
         part = sl_token_after(part))
        for (int i = 0; i < table->count; i++)
            if (!sl_is_binary_collation(table->columns[i].collation) &&
                sl_token_names(part, table->columns[i].name))
                return true;
    return false;
}

/* Copies up to the first of `ends` that is outside all parentheses. */
static void copy(rewriting *work, sqlite3_str *out, const char *ends, scope where) {
    const char *start = work->scan.at.text;
    const char *copied = start;
    bool has_query = false;
    bool unseals = false;
    bool collates = false;
    for (int depth = 0; !is_at(work, depth > 0 ? "" : ends);) {
        const sl_column *column = NULL;
        const sl_token term = take_term(work, &column);
        depth += sl_token_is(term, "(") - sl_token_is(term, ")");
        has_query |= sl_token_is(term, "select values");
        collates |= where == ON_STORED && names_collated(work->table, term) &&
                    !(term.text == start && is_at(work, ends));
        sqlite3_str_append(out, copied, (int)(term.text - copied));
        copied = term.text + term.size;
        if (!column || where == ON_SHADOW) {
            sqlite3_str_append(out, term.text, (int)term.size);
            continue;
        }
        unseals = true;
        if (where == FORBIDDEN)
            work->refusal = "RETURNING can give a keyed column, but no expression over one";
        if (sl_token_names(sl_token_at(term.text), "excluded")) /* SQLite gives it no affinity */
            sqlite3_str_appendall(out, "+");
        begin_unsealing(out, column);
        sqlite3_str_append(out, term.text, (int)term.size);
        end_call(out, column);
    }
    if (unseals && has_query && !work->refusal)
        work->refusal = "an UPSERT cannot use a keyed column beside a subquery";
    if (unseals && collates && !work->refusal)
        work->refusal = "an UPSERT cannot compute with a keyed column beside a collation";
    sqlite3_str_appendall(out, " ");
}

/* --- Clauses --- */

static void put_returned(sqlite3_str *out, const sl_column *column, bool named) {
    begin_unsealing(out, column);
    sqlite3_str_appendf(out, "\"%w\"", column->name);
    end_call(out, column);
    if (column->number && !named)
        sqlite3_str_appendf(out, " AS \"%w\"", column->name);
}

static void put_returning(rewriting *work) {
    const char *lead = " RETURNING ";
    for (; sl_scan_accept(&work->scan, "returning ,"); lead = ", ") {
        sqlite3_str_appendall(work->out, lead);
        const sl_scan item = work->scan;
        const sl_column *column = NULL;
        if (sl_token_is(take_term(work, &column), "*")) {
            for (int i = 0; i < work->table->count; i++) {
                sqlite3_str_appendall(work->out, i ? ", " : "");
                put_returned(work->out, &work->table->columns[i], false);
            }
        } else if (column && is_at(work, ", as order limit")) {
            put_returned(work->out, column, sl_token_is(work->scan.at, "as"));
        } else {
            work->scan = item;
        }
        sqlite3_str_appendall(work->out, " ");
        copy(work, work->out, ", order limit", FORBIDDEN);
    }
    copy(work, work->out, "", FORBIDDEN);
}

/* Takes `column =`, and begins the value. */
static const sl_column *begin_assignment(rewriting *work, int index) {
    const sl_token name = sl_scan_take(&work->scan);
    if (sl_token_is(name, "("))
        work->refusal = "assign to the columns of a keyed table one by one, not as a row";
    while (sl_scan_accept(&work->scan, "=")) {
    }
    sqlite3_str_appendf(work->out, "%s%.*s = ", index ? ", " : " SET ", TEXT(name));
    const sl_column *column = keyed_column(work, name);
    begin_sealing(work->out, column);
    return column;
}

/* SQLite runs a subquery only once unless it names something of the row, and every row would get
 * the same ciphertext. */
static void end_assignment(rewriting *work, const sl_column *column, sl_token row) {
    const bool has_rowid = work->table->has_rowid && !sl_token_is(row, "excluded");
    if (column) /* the rowid takes no right to read the column */
        sqlite3_str_appendf(work->out, ", %.*s.\"%w\"", TEXT(row),
                            has_rowid ? SL_ROWID : column->name);
    end_call(work->out, column);
}

static void put_upserts(rewriting *work) {
    while (sl_token_is(work->scan.at, "on")) {
        copy(work, work->out, "set nothing", ON_SHADOW); /* the target names an index */
        for (int i = 0; sl_scan_accept(&work->scan, "set ,"); i++) {
            const sl_column *column = begin_assignment(work, i);
            copy(work, work->out, AFTER_VALUE, ON_STORED);
            end_assignment(work, column, sl_token_of("excluded"));
        }
        const bool does_nothing = sl_scan_accept(&work->scan, "nothing");
        sqlite3_str_appendall(work->out, does_nothing ? "NOTHING " : " ");
        copy(work, work->out, "on returning", ON_STORED);
    }
}

/* There alone SQLite takes a name for a string. */
static void put_default(sqlite3_str *out, const char *sql) {
    const sl_token word = sl_token_at(sql);
    const sl_token inner = sl_token_unquoted(word);
    if (!*sql || sql[word.size] || isdigit((unsigned char)*sql) ||
        sl_token_is(word, "null true false current_date current_time current_timestamp")) {
        sqlite3_str_appendf(out, "(%s\n)", *sql ? sql : "NULL");
        return;
    }
    sqlite3_str_appendall(out, "'");
    for (size_t i = 0; i < inner.size; i++) {
        sqlite3_str_appendf(out, "%.1q", inner.text + i);
        i += inner.size < word.size && inner.text[i] == *sql && *sql != '['; /* doubled */
    }
    sqlite3_str_appendall(out, "'");
}

/* Names every keyed column, so that its default is sealed too, and the pin is always checked.
 * Returns how many columns the source has. */
static int put_targets(rewriting *work, sqlite3_str *values) {
    const sl_table *table = work->table;
    const bool listed = sl_token_is(work->scan.at, "(");
    const bool implied = !listed && !sl_token_is(work->scan.at, "default");
    bool given[SL_COLUMNS_MAX] = {0};
    int count = 0;
    for (; listed && sl_scan_accept(&work->scan, "( ,"); count++) {
        const sl_token name = sl_scan_take(&work->scan);
        const sl_column *column = keyed_column(work, name);
        sqlite3_str_appendf(work->out, "%c%.*s", count ? ',' : '(', TEXT(name));
        sqlite3_str_appendall(values, count ? ", " : "");
        begin_sealing(values, column);
        sqlite3_str_appendf(values, "sealite_%d", count);
        end_call(values, column);
        if (column)
            given[column - table->columns] = true;
    }
    (void)sl_scan_accept(&work->scan, ")");
    for (int i = 0, all = count; i < table->count; i++) {
        const sl_column *column = &table->columns[i];
        if (implied ? column->is_generated : !column->number || given[i])
            continue;
        sqlite3_str_appendf(work->out, "%c\"%w\"", all ? ',' : '(', column->name);
        sqlite3_str_appendall(values, all++ ? ", " : "");
        begin_sealing(values, column);
        if (implied)
            sqlite3_str_appendf(values, "sealite_%d", count++);
        else
            put_default(values, column->default_sql);
        sqlite3_str_appendall(values, implied ? "" : ", sealite_0"); /* see end_assignment */
        end_call(values, column);
    }
    return count;
}

static void put_insert(rewriting *work) {
    sqlite3_str *out = work->out;
    sqlite3_str *values = sqlite3_str_new(NULL);
    sqlite3_str_appendf(out, "AS %.*s ", TEXT(work->alias));
    const int count = put_targets(work, values);
    sqlite3_str_appendall(out, ") WITH sealite_rows(sealite_0");
    for (int i = 1; i < count; i++)
        sqlite3_str_appendf(out, ", sealite_%d", i);
    /* SQLite does not know that the shadow shows the table into which it inserts. */
    const bool reads = !sl_token_ends_statement(sl_token_find(work->scan.at, "from in"));
    sqlite3_str_appendf(out, ") AS %s(", reads ? "MATERIALIZED " : "");
    /* Stored rows would get the affinities of the first query, so that one has none. */
    for (int i = 0; reads && i < count; i++)
        sqlite3_str_appendall(out, i ? ", NULL" : "SELECT NULL");
    sqlite3_str_appendall(out, reads ? " WHERE 0 UNION ALL SELECT sealite_query.* FROM (" : "");
    if (SL_SCAN_ALL(&work->scan, "default", "values"))
        sqlite3_str_appendall(out, "SELECT 0");
    copy(work, out, "on returning", ON_SHADOW);
    sqlite3_str_appendf(out, "%s) SELECT %z FROM sealite_rows WHERE 1 ",
                        reads ? ") AS sealite_query" : "", sqlite3_str_finish(values));
    put_upserts(work);
}

/* The rowid, or else the primary key's columns. `convert` may be NULL. */
static void put_key(const rewriting *work, sl_token of,
                    void (*convert)(sqlite3_str *, const sl_column *), bool named) {
    static const sl_column rowid = {.name = SL_ROWID, .in_primary_key = true};
    const sl_table *table = work->table;
    for (int i = 0, found = 0; i < (table->has_rowid ? 1 : table->count); i++) {
        const sl_column *column = table->has_rowid ? &rowid : &table->columns[i];
        if (!column->in_primary_key)
            continue;
        sqlite3_str_appendall(work->out, found++ ? ", " : "");
        if (convert)
            convert(work->out, column);
        sqlite3_str_appendf(work->out, "%.*s.\"%w\"", TEXT(of), column->name);
        end_call(work->out, convert ? column : NULL);
        sqlite3_str_appendf(work->out, named ? " AS \"%w\"" : "", column->name);
    }
}

static void put_shadow(const rewriting *work, const char *lead) {
    sqlite3_str_appendf(work->out, " %s temp.\"%w\" AS %.*s ", lead, work->table->name,
                        TEXT(work->alias));
}

static void put_choice(rewriting *work) {
    sqlite3_str_appendall(work->out, " WHERE (");
    put_key(work, sl_token_of(STORED), NULL, false);
    sqlite3_str_appendall(work->out, ") " SL_OWN_IN "(SELECT ");
    put_key(work, work->alias, begin_sealing, false);
    put_shadow(work, "FROM");
    copy(work, work->out, "returning", ON_SHADOW);
    sqlite3_str_appendall(work->out, ")");
}

static bool is_constant(sl_token first, const char *ends) {
    const sl_token second = sl_token_after(first);
    return strchr("?:@$'0123456789", *first.text) &&
           (sl_token_ends_statement(second) || sl_token_is(second, ends));
}

/* As in SQLite, a value is computed when its row's turn comes. */
static void put_value(rewriting *work) {
    if (is_constant(work->scan.at, AFTER_VALUE)) {
        copy(work, work->out, AFTER_VALUE, ON_SHADOW);
        return;
    }
    sqlite3_str_appendall(work->out, "(SELECT ");
    copy(work, work->out, AFTER_VALUE, ON_SHADOW);
    put_shadow(work, "FROM");
    sqlite3_str_appendall(work->out, "WHERE (");
    put_key(work, work->alias, NULL, false);
    sqlite3_str_appendall(work->out, ") = (");
    put_key(work, sl_token_of(STORED), begin_unsealing, false);
    sqlite3_str_appendall(work->out, "))");
}

/* With a FROM clause SQLite computes all values first. Frees `values`. */
static void put_join(rewriting *work, sqlite3_str *values) {
    sqlite3_str_appendf(work->out, " FROM (SELECT %z", sqlite3_str_finish(values));
    put_key(work, work->alias, begin_sealing, true);
    sqlite3_str_appendall(work->out, " ");
    copy(work, work->out, "where returning order limit", ON_SHADOW);
    put_shadow(work, ","); /* last, so that it is in none of the client's joins */
    copy(work, work->out, "returning", ON_SHADOW);
    sqlite3_str_appendall(work->out, ") AS sealite_new WHERE (");
    put_key(work, sl_token_of(STORED), NULL, false);
    sqlite3_str_appendall(work->out, ") = (");
    put_key(work, sl_token_of("sealite_new"), NULL, false);
    sqlite3_str_appendall(work->out, ")");
}

static bool has_from(rewriting ahead) {
    sqlite3_str *unused = sqlite3_str_new(NULL);
    copy(&ahead, unused, "from where returning", ON_SHADOW);
    sqlite3_free(sqlite3_str_finish(unused));
    return sl_token_is(ahead.scan.at, "from");
}

static void put_update(rewriting *work) {
    sqlite3_str *values = has_from(*work) ? sqlite3_str_new(NULL) : NULL;
    for (int i = 0; sl_scan_accept(&work->scan, "set ,"); i++) {
        const sl_column *column = begin_assignment(work, i);
        if (values) {
            sqlite3_str_appendf(work->out, "sealite_new.sealite_%d", i);
            copy(work, values, AFTER_VALUE, ON_SHADOW);
            sqlite3_str_appendf(values, "AS sealite_%d, ", i);
        } else {
            put_value(work);
        }
        end_assignment(work, column, sl_token_of(STORED));
    }
    if (values)
        put_join(work, values);
    else
        put_choice(work);
}

/* A keyed column of the table if the write needs no shadow, and else NULL. */
static const sl_column *find_short_cut(const sl_keyring *keyring, rewriting ahead) {
    const sl_column *keyed = NULL;
    for (const sl_column *each = ahead.table->columns;
         each < ahead.table->columns + ahead.table->count; each++) {
        if (!sl_is_binary_collation(each->collation) ||
            (each->number && sqlite3_keyword_check(each->name, (int)strlen(each->name))))
            return NULL;
        keyed = each->number ? each : keyed;
    }
    if (!sl_token_ends_statement(sl_token_find(ahead.scan.at, "select values from")))
        return NULL;
    ahead.scan.at = sl_token_find(ahead.scan.at, "where");
    const sl_column *column = NULL;
    if (!sl_scan_accept(&ahead.scan, "where") || take_term(&ahead, &column).size == 0 ||
        !sl_scan_accept(&ahead.scan, "=") || !is_constant(ahead.scan.at, "returning"))
        return NULL;
    return !column || (sl_cipher_is_deterministic(sl_keyring_cipher(keyring, column)) &&
                       column->affinity != SL_AFFINITY_BLOB && column->affinity != SL_AFFINITY_REAL)
               ? keyed
               : NULL;
}

static void put_short_cut(rewriting *work, const sl_column *any_keyed) {
    sqlite3_str *out = work->out;
    sqlite3_str_appendf(out, "AS %.*s", TEXT(work->alias));
    for (int i = 0; sl_scan_accept(&work->scan, "set ,"); i++) {
        const sl_column *column = begin_assignment(work, i);
        copy(work, out, AFTER_VALUE, ON_STORED);
        end_assignment(work, column, work->alias);
    }
    const sl_column *column = NULL;
    (void)sl_scan_take(&work->scan);
    const sl_token name = take_term(work, &column);
    (void)sl_scan_take(&work->scan);
    sqlite3_str_appendf(out, " WHERE %.*s = ", TEXT(name));
    begin_sealing(out, column);
    copy(work, out, "returning", ON_SHADOW);
    end_call(out, column);
    if (!column) /* so that the pin is checked */
        sqlite3_str_appendf(out, "AND (SELECT 1 FROM temp." SL_CONVERTER "(%d, NULL))",
                            any_keyed->number);
}

sl_status sl_keyring_rewrite(const sl_keyring *keyring, const char *sql, char **out) {
    rewriting work;
    if (!find_target(keyring, sql, &work))
        return SL_OK;
    if (sl_token_is(work.scan.at, "indexed not"))
        work.refusal = "a write to a keyed table cannot choose its index";
    if (sl_token_names(work.alias, "excluded"))
        work.refusal = "a write cannot know a keyed table as excluded";
    const bool inserts = sl_token_is(work.verb, "insert replace");
    const sl_column *any_keyed = inserts ? NULL : find_short_cut(keyring, work);
    if (inserts) {
        put_insert(&work);
    } else if (any_keyed) {
        put_short_cut(&work, any_keyed);
    } else {
        sqlite3_str_appendall(work.out, "AS " STORED);
        (sl_token_is(work.verb, "update") ? put_update : put_choice)(&work);
    }
    put_returning(&work);
    SL_TRY(sl_sql_finish(work.out, out));
    return work.refusal ? sl_fail(SL_DENIED, "not authorized: %s", work.refusal) : SL_OK;
}
