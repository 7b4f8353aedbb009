#include "tests/sessions/statements.h"

#include "tests/simulator/chance.h"

#include <string.h>

#define NUMBERS(count) \
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < " #count ") "
#define ARRAY(count) "'[' || replace(hex(zeroblob(" #count ")), '00', '1,') || '1]'"

/* Most answers include `tick`, which most writes advance, so that states can be told apart. */
#define TICK "(SELECT tick FROM clock)"

/* Plain SQLite cannot know this value. It takes the one that the client was told, from told(). */
#define DRAW "random() || hex(randomblob(3)) || strftime(' %H:%M:%f', 'now')"

const sim_statement sim_schema[] = {
    {.kind = SIM_DDL, .sql = "CREATE TABLE clock(tick INTEGER)"},
    {.kind = SIM_DDL,
     .sql = "CREATE TABLE items(id INTEGER PRIMARY KEY, amount INTEGER CHECK (amount >= 0), "
            "label TEXT)"},
    {.kind = SIM_DDL, .sql = "CREATE TABLE claims(id INTEGER PRIMARY KEY, amount INTEGER)"},
    {.kind = SIM_DDL, .sql = "CREATE TABLE archive(id INTEGER PRIMARY KEY, n INTEGER, pad TEXT)"},
    {.kind = SIM_DDL, .sql = "CREATE TABLE documents(id INTEGER PRIMARY KEY, body TEXT)"},
    {.kind = SIM_DDL, .sql = "CREATE VIRTUAL TABLE notes USING fts5(body)"},
    {.kind = SIM_DDL,
     .sql = "CREATE TABLE totals(id INTEGER PRIMARY KEY, n INTEGER, watched INTEGER, note TEXT)"},
    {.kind = SIM_DDL, .sql = "CREATE TABLE journal(id INTEGER PRIMARY KEY, note TEXT)"},
    {.kind = SIM_DDL,
     .sql = "CREATE TRIGGER watch AFTER UPDATE OF watched ON totals WHEN new.watched % 2 BEGIN "
            "INSERT INTO journal(note) VALUES (new.watched); "
            "SELECT raise(ABORT, 'unlucky') WHERE new.watched % 7 = 0; END"},
    {.kind = SIM_DDL, .sql = "CREATE TABLE parents(id INTEGER PRIMARY KEY) WITHOUT ROWID"},
    {.kind = SIM_DDL,
     .sql = "CREATE TABLE children(id INTEGER PRIMARY KEY, strict INTEGER REFERENCES parents, "
            "lax INTEGER REFERENCES parents DEFERRABLE INITIALLY DEFERRED) WITHOUT ROWID"},
    {.kind = SIM_CHANGE, .sql = "INSERT INTO totals " NUMBERS(4) "SELECT i - 1, 0, 0, '' FROM n"},
    {.kind = SIM_CHANGE, .sql = "INSERT INTO parents VALUES (0), (1)"},
    {.kind = SIM_CHANGE, .sql = "INSERT INTO clock VALUES (0)"},
    {.kind = SIM_CHANGE,
     .sql = "INSERT INTO items " NUMBERS(40) "SELECT i, 50, hex(zeroblob(200)) FROM n"},
    {.kind = SIM_CHANGE,
     .sql = "INSERT INTO archive " NUMBERS(24) "SELECT i, 0, hex(zeroblob(400)) FROM n"},
    {.kind = SIM_CHANGE,
     .sql = "INSERT INTO documents " NUMBERS(4) "SELECT i, " ARRAY(2500) " FROM n"},
    {.kind = SIM_CHANGE,
     .sql = "INSERT INTO notes " NUMBERS(12) "SELECT 'note w' || i || ' w' || (i % 3) FROM n"},
    {0},
};

const sim_statement sim_contents[] = {
    {.sql = "SELECT name, sql FROM sqlite_schema ORDER BY name"},
    {.sql = "SELECT * FROM clock"},
    {.sql = "SELECT * FROM items ORDER BY id"},
    {.sql = "SELECT * FROM claims ORDER BY id"},
    {.sql = "SELECT * FROM archive ORDER BY id"},
    {.sql = "SELECT * FROM documents ORDER BY id"},
    {.sql = "SELECT rowid, body FROM notes WHERE notes MATCH 'note' ORDER BY rowid"},
    {.sql = "SELECT * FROM totals ORDER BY id"},
    {.sql = "SELECT * FROM journal ORDER BY id"},
    {.sql = "SELECT *, 0, 0 FROM parents UNION ALL SELECT * FROM children"},
    {.sql = "PRAGMA integrity_check"},
    {0},
};

const sim_statement sim_new_scratch[] = {
    {.sql = "CREATE TEMP TABLE IF NOT EXISTS scratch(n)"},
    {.sql = "DELETE FROM scratch"},
    {.sql = "INSERT INTO scratch VALUES (7)"},
    {0},
};

const sim_statement sim_statements[] = {
    /* Reads. The last two sort through a temporary file, and fail after some rows. */
    {12, SIM_QUERY, .sql = "SELECT tick, (SELECT sum(amount) FROM items) FROM clock"},
    {6, SIM_QUERY, .sql = "SELECT amount, label, " TICK " FROM items WHERE id = $1"},
    {4, SIM_QUERY, .sql = "SELECT * FROM claims ORDER BY id"},
    {2, SIM_QUERY, .sql = "SELECT id, amount, hex(zeroblob(2000)) FROM items ORDER BY id"},
    {1, SIM_QUERY, .sql = "SELECT amount, hex(zeroblob(16000)) || id FROM items ORDER BY 1, 2"},
    {2, SIM_QUERY,
     .sql = "SELECT amount, json(iif(id = $1, '{', id)), hex(zeroblob(2000)) FROM items"},

    /* Writes. Those on `claims` often change nothing or fail, because of another's commit. */
    {14, SIM_CHANGE, .sql = "UPDATE clock SET tick = tick + 1 RETURNING tick"},
    {8, SIM_CHANGE, .sql = "UPDATE items SET amount = amount + $1 - $2 WHERE id % 8 = $1 % 8"},
    {3, SIM_CHANGE, .sql = "REPLACE INTO items VALUES ($1, $2, hex(zeroblob(" TICK " % 9 * 300)))"},
    {10, SIM_CHANGE, .sql = "INSERT INTO claims VALUES ($1 % 3, $2)"},
    {3, SIM_CHANGE, .sql = "INSERT OR ROLLBACK INTO claims VALUES ($1 % 3, $2)"},
    {5, SIM_CHANGE, .sql = "INSERT OR IGNORE INTO claims VALUES ($1 % 3, $2)"},
    {10, SIM_CHANGE, .sql = "DELETE FROM claims WHERE id % 3 = $1 % 3 RETURNING amount"},
    {6, SIM_CHANGE, .sql = "UPDATE clock SET tick = tick RETURNING tick"},
    {9, SIM_CHANGE, .sql = "UPDATE archive SET n = n + $1 WHERE id > $1 % 20", .alone = true},
    {3, SIM_CHANGE,
     .sql = "UPDATE items SET amount = amount + 1 RETURNING id, amount, hex(zeroblob(2500))"},
    {2, SIM_CHANGE,
     .sql = "UPDATE items SET amount = amount RETURNING amount, " TICK ", hex(zeroblob(2500))"},
    {2, SIM_CHANGE,
     .sql = "UPDATE items SET amount = amount + 2 RETURNING id, amount, hex(zeroblob(18000))"},

    /* What swallows a failed allocation, a failed read or a limit, and answers all the same. */
    {4, SIM_QUERY, .sql = "SELECT id, json_valid(body) FROM documents", .tally = "json_valid"},
    {4, SIM_CHANGE, .sql = "DELETE FROM documents WHERE NOT json_valid(body)",
     .tally = "json_valid"},
    {1, SIM_CHANGE, .sql = "UPDATE clock SET tick = tick + json_valid(" ARRAY(70000) ")",
     .tally = "json_valid"},
    {2, SIM_QUERY, .sql = "SELECT length(printf('%s', hex(zeroblob(600000))))", .tally = "printf"},
    {3, SIM_QUERY, .sql = "SELECT length(printf('%s%s', body, body)) FROM documents",
     .tally = "printf"},
    {3, SIM_CHANGE,
     .sql = "UPDATE items SET label = length(printf('%s%s', hex(zeroblob(20000)), "
            "hex(zeroblob(20000 + id)))) WHERE id = $1",
     .tally = "printf"},
    {3, SIM_QUERY,
     .sql = "SELECT rowid, highlight(notes, 0, '<', '>') FROM notes WHERE notes MATCH "
            "'w' || ($1 % 3) ORDER BY rowid",
     .tally = "FTS5", .calm = true},
    {3, SIM_CHANGE, .sql = "INSERT INTO notes VALUES ('note w' || ($1 % 3) || ' x' || $2)",
     .tally = "FTS5", .calm = true, .uncounted = true},
    {1, SIM_CHANGE, .sql = "DELETE FROM notes WHERE notes MATCH 'w' || $1", .tally = "FTS5",
     .calm = true, .uncounted = true},
    /* Unless `notes` is read first, SQLite checks it against what the connection last saw of it. */
    {3, SIM_QUERY,
     .sql = "SELECT (SELECT count(*) FROM notes), (SELECT * FROM pragma_integrity_check)",
     .tally = "integrity_check", .unrepeatable = true},

    /* Blind writes, whose effect depends on what others have committed, and narrow reads. */
    {8, SIM_CHANGE, .sql = "UPDATE totals SET n = n * 3 % 1000 + $1 WHERE id = $2 % 4",
     .tally = "blind updates", .calm = true},
    {4, SIM_CHANGE, .sql = "UPDATE totals SET watched = watched + $1 WHERE id = $2 % 4",
     .tally = "triggers", .calm = true},
    {5, SIM_QUERY, .sql = "SELECT n, note FROM totals WHERE id = $1 % 4", .calm = true},
    {2, SIM_QUERY, .sql = "SELECT count(*) FROM archive WHERE id < $1", .calm = true},
    {2, SIM_CHANGE, .sql = "UPDATE totals SET n = n - 1 WHERE id = $1 % 4 AND n % 2", .calm = true},
    {2, SIM_CHANGE, .sql = "INSERT OR FAIL INTO parents VALUES ($1 + 3), ($2 % 3)",
     .tally = "OR FAIL", .calm = true, .needs = SIM_IN_STEPS},
    {3, SIM_CHANGE, .sql = "UPDATE documents SET body = printf('%*s', $1 * 150, '') || ltrim(body)",
     .large = true, .calm = true},

    /* New rowids, and the session's counts. */
    {5, SIM_CHANGE, .sql = "INSERT INTO journal(note) VALUES ($1)", .tally = "new rowids",
     .calm = true},
    {2, SIM_CHANGE, .sql = "INSERT INTO journal(note) VALUES ($1) RETURNING id",
     .tally = "new rowids, returned", .calm = true},
    {1, SIM_CHANGE, .sql = "DELETE FROM journal WHERE id > (SELECT max(id) - 2 FROM journal)",
     .calm = true},
    {4, SIM_QUERY, .sql = "SELECT " SIM_COUNTS " FROM clock", .tally = "counts, told", .calm = true,
     .needs = SIM_WITH_COUNTS},
    {5, SIM_CHANGE, .sql = "UPDATE totals SET note = " SIM_COUNTS " WHERE id = $1 % 4",
     .tally = "counts, stored", .calm = true, .needs = SIM_WITH_COUNTS},

    /* Chance and time. The last draws more values or fewer as others commit. */
    {4, SIM_QUERY, .sql = "SELECT " DRAW " FROM clock", .plain = "SELECT told()",
     .tally = "chance and time, told", .calm = true},
    {4, SIM_CHANGE, .sql = "UPDATE totals SET note = " DRAW " WHERE id = $1 % 4 RETURNING note",
     .plain = "UPDATE totals SET note = told() WHERE id = $1 % 4 RETURNING note",
     .tally = "chance and time, stored", .calm = true, .needs = SIM_IN_STEPS},
    {2, SIM_CHANGE,
     .sql = "UPDATE totals SET n = n + (SELECT count(random()) FROM journal) WHERE id = $1 % 4",
     .calm = true},

    /* Foreign keys. `strict` waits for the commit only under defer_foreign_keys. */
    {3, SIM_CHANGE, .sql = "REPLACE INTO children VALUES ($1 % 2, NULL, $2 % 3)",
     .tally = "deferred keys", .calm = true, .needs = SIM_IN_STEPS},
    {7, SIM_CHANGE, .sql = "REPLACE INTO children VALUES ($1 % 2, $2 % 3, NULL)", .calm = true},
    {3, SIM_CHANGE, .sql = "INSERT OR IGNORE INTO parents VALUES ($1 % 3)", .calm = true},
    {2, SIM_CHANGE, .sql = "DELETE FROM parents WHERE id = $1 % 3", .calm = true,
     .needs = SIM_IN_STEPS},

    /* A temporary table, which takes from the database and gives to it. A query of a new rowid in
       it cannot be replayed, and takes no turn either. */
    {10, SIM_CHANGE, .sql = "UPDATE scratch SET n = n + $1 + " TICK, .tally = "temporary tables",
     .calm = true, .needs = SIM_WITH_SCRATCH},
    {2, SIM_CHANGE, .sql = "INSERT INTO scratch SELECT n FROM totals WHERE id = $1 % 4",
     .tally = "temporary tables", .calm = true, .needs = SIM_WITH_SCRATCH, .unrepeatable = true},
    {2, SIM_QUERY, .sql = "SELECT n FROM scratch, clock", .calm = true, .needs = SIM_WITH_SCRATCH},
    {3, SIM_CHANGE, .sql = "UPDATE totals SET n = (SELECT sum(n) FROM scratch) WHERE id = $1 % 4",
     .calm = true, .needs = SIM_WITH_SCRATCH},

    /* The schema. */
    {3, SIM_DDL, .sql = "CREATE TABLE extra AS SELECT tick FROM clock", .tally = "DDL"},
    {3, SIM_DDL, .sql = "DROP TABLE extra", .tally = "DDL"},
    {1, SIM_DDL, .sql = "CREATE INDEX IF NOT EXISTS by_label ON items(label)", .tally = "DDL"},
    {1, SIM_DDL, .sql = "DROP INDEX IF EXISTS by_label", .tally = "DDL"},
    {3, SIM_QUERY, .sql = "SELECT tick FROM extra"},

    /* Procedures, whose bodies are the plain texts. */
    {12, SIM_CALL, .sql = "CALL claim($1, $2)",
     .plain = "UPDATE clock SET tick = tick + 1; "
              "SELECT refuse('taken for ' || amount) FROM claims WHERE id = $1 % 3; "
              "INSERT INTO claims VALUES ($1 % 3, $2) RETURNING amount, " TICK},
    {2, SIM_CALL, .sql = "CALL look($1, $2)",
     .plain = "SELECT " TICK ", json_valid(body), $1, $2 FROM documents"},
    {2, SIM_CALL, .sql = "CALL spread($1, $2)",
     .plain = "UPDATE items SET amount = amount + $1 - $2 WHERE json_valid('[' || id || ']'); "
              "SELECT id, amount, hex(zeroblob(1500)) FROM items ORDER BY id"},
    {3, SIM_CALL, .sql = "CALL move($1, $2)",
     .plain = "UPDATE totals SET n = n + $2 WHERE id = $1 % 4; "
              "UPDATE totals SET watched = watched + $2 WHERE id = $2 % 4 RETURNING id",
     .tally = "blind CALL", .calm = true},

    {4, SIM_COPY_IN, .sql = "COPY claims FROM STDIN", .data = "1$1\t$2\n2$2\t$1\n1\t$2\n",
     .plain = "INSERT INTO claims VALUES (1$1, $2), (2$2, $1), (1, $2)", .tally = "COPY FROM",
     .unrepeatable = true, .uncounted = true},
    {2, SIM_COPY_OUT, .sql = "COPY items TO STDOUT", .plain = "SELECT * FROM items",
     .tally = "COPY TO", .calm = true},
    {0},
};

_Static_assert(SL_COUNT(sim_statements) <= SIM_STATEMENTS_MAX, "a client can prepare them all");

const sim_statement sim_cursor_query = {.sql = "SELECT id, n, pad FROM archive", .tally = "cursor"};
const sim_statement sim_counts_query = {.sql = "SELECT " SIM_COUNTS};
const sim_statement sim_scratch_query = {.sql = "SELECT n FROM scratch"};
const sim_statement sim_greedy_change = {.kind = SIM_CHANGE,
                                         .sql = "UPDATE totals SET n = n + 1 RETURNING *"};
const sim_statement sim_begin = {.kind = SIM_BEGIN, .sql = "BEGIN"};
const sim_statement sim_begin_immediate = {.kind = SIM_BEGIN, .sql = "BEGIN IMMEDIATE"};
const sim_statement sim_begin_concurrent = {
    .kind = SIM_BEGIN, .sql = "BEGIN CONCURRENT", .plain = "BEGIN"};
const sim_statement sim_begin_by_savepoint = {.kind = SIM_BEGIN, .sql = "SAVEPOINT outer"};
const sim_statement sim_commit = {.kind = SIM_COMMIT, .sql = "COMMIT"};
const sim_statement sim_commit_by_release = {
    .kind = SIM_COMMIT, .sql = "RELEASE outer", .tally = "commits by RELEASE"};
const sim_statement sim_rollback = {.kind = SIM_ROLLBACK, .sql = "ROLLBACK"};
const sim_statement sim_savepoint = {.kind = SIM_SAVEPOINT, .sql = "SAVEPOINT s"};
const sim_statement sim_release = {.kind = SIM_SAVEPOINT, .sql = "RELEASE s"};
const sim_statement sim_rollback_to = {
    .kind = SIM_ROLLBACK_TO, .sql = "ROLLBACK TO s", .tally = "ROLLBACK TO"};

const sim_statement *sim_choose_statement(void) {
    uint64_t total = 0;
    for (const sim_statement *each = sim_statements; each->sql; each++)
        total += each->weight;
    const sim_statement *chosen = sim_statements;
    for (uint64_t left = sim_below(total); left >= chosen->weight; chosen++)
        left -= chosen->weight;
    return chosen;
}

bool sim_may_write(const sim_statement *statement) {
    const sim_kind kind = statement->kind;
    return kind == SIM_CHANGE || kind == SIM_DDL || kind == SIM_CALL || kind == SIM_COPY_IN;
}

void sim_put_filled(sl_writer *out, const char *text, const char *key, const char *amount) {
    for (; *text; text++) {
        if (*text == '$')
            sl_put_text(out, *++text == '1' ? key : amount);
        else
            sl_put_u8(out, (uint8_t)*text);
    }
}

void sim_put_definition(sl_writer *out, const sim_statement *call) {
    sim_put_filled(out, call->sql + strlen("CALL "), "a INTEGER", "b INTEGER");
    sl_put_text(out, " AS ");
    sim_put_filled(out, call->plain, ":a", ":b");
}
