/* A query is known by how it begins, and only its arguments are taken from it. psql reads the
 * answers by position. A relation's id is its rowid in sqlite_schema, negated if temporary. */
#include "server/dialect/psql.h"

#include <string.h>

/* psql has turned the user's * and ? into a regular expression, ^(...)$. This turns them back. */
#define GLOB_OF(pattern)                                                                   \
    "lower(replace(replace(replace(replace(replace(substr(" pattern ", 3, length(" pattern \
    ") - 4), '\\\\.', char(1)), '.*', '*'), '.', '?'), char(1), '.'), '\\\\', ''))"

/* What follows the arguments in each answer. */
static const char relations[] =
    "every AS (SELECT rowid AS id, 'main' AS db, * FROM main.sqlite_schema"
    "  UNION ALL SELECT -rowid, 'temp', * FROM temp.sqlite_schema),"
    "kinds AS (SELECT *, CASE type WHEN 'table' THEN 'r' ELSE substr(type, 1, 1) END AS kind"
    "  FROM every WHERE type <> 'trigger' AND name NOT GLOB 'sqlite_*'),"
    "this AS (SELECT * FROM kinds WHERE id = CAST((SELECT * FROM id_argument) AS INT)),"
    "named AS (SELECT kinds.* FROM kinds, patterns"
    "  WHERE lower(name) GLOB " GLOB_OF("of_name") " AND db GLOB " GLOB_OF(
        "of_db") "),"
                 "keys AS (SELECT e.db, e.name AS child, f.\"table\" AS parent,"
                 "  e.name || '_' || group_concat(f.\"from\", '_') || '_fkey' AS name,"
                 "  'FOREIGN KEY (' || group_concat(f.\"from\", ', ') || ') REFERENCES ' || "
                 "f.\"table\""
                 "  || coalesce('(' || group_concat(f.\"to\", ', ') || ')', '')"
                 "  || replace(' ON UPDATE ' || on_update, ' ON UPDATE NO ACTION', '')"
                 "  || replace(' ON DELETE ' || on_delete, ' ON DELETE NO ACTION', '') AS "
                 "definition"
                 "  FROM kinds e, pragma_foreign_key_list(e.name, e.db) f WHERE kind = 'r' GROUP "
                 "BY e.id, f.id) ";

#define LIST "SELECT n.nspname as \"Schema\",\n  c.relname as \"Name\",\n  CASE c.relkind"
#define LISTED "SELECT db AS Schema, name AS Name, type AS Type, 'sealite' AS Owner"
#define OF_KINDS " FROM named WHERE kind IN kind_arguments ORDER BY 1, 2"
#define NOTHING "SELECT 1 WHERE 0"

static const struct {
    const char *start;
    const char *word; /* that it must also have, or NULL */
    const char *answer;
} queries[] = {
    {LIST, "obj_description", NULL},
    {LIST, "indrelid", LISTED ", tbl_name AS \"Table\"" OF_KINDS},
    {LIST, NULL, LISTED OF_KINDS},
    {"SELECT c.oid,\n  n.nspname,\n  c.relname\nFROM pg_catalog.pg_class", NULL,
     "SELECT id, db, name FROM named WHERE kind <> 'i' ORDER BY 2, 3"},
    {"SELECT c.relchecks, c.relkind,", "reloptions", NULL},
    {"SELECT c.relchecks, c.relkind,", NULL,
     "SELECT 0, kind, 't', 'f', 't', 'f', 'f', 'f', 'f', '', 0, '', 'p', 'd', NULL FROM this"},
    {"SELECT a.attname,\n  pg_catalog.format_type", "attcollation",
     "SELECT c.name, lower(c.type), dflt_value, iif(\"notnull\", 't', 'f'), NULL, '', ''"
     " FROM this, pragma_table_xinfo(this.name, db) c WHERE hidden <> 1 ORDER BY cid"},
    {"SELECT c2.relname, i.indisprimary,", NULL,
     "SELECT name, is_key, is_unique, 'f', 't', ' USING btree ' || columns, NULL, origin, 'f', 'f',"
     " 'f', 0 FROM (SELECT i.name, iif(origin = 'pk', 't', 'f') AS is_key, origin,"
     "  iif(\"unique\", 't', 'f') AS is_unique, coalesce("
     "   (SELECT substr(sql, instr(sql, '(')) FROM every WHERE name = i.name AND db = this.db),"
     "   (SELECT '(' || group_concat(name, ', ') || ')' FROM pragma_index_info(i.name, db)))"
     "  AS columns FROM this, pragma_index_list(this.name, db) i"
     " UNION ALL SELECT 'rowid', 't', 'pk', 't', '(' || c.name || ')'"
     "  FROM this, pragma_table_info(this.name, db) c WHERE pk AND NOT EXISTS"
     "  (SELECT 1 FROM pragma_index_list(this.name, db) WHERE origin = 'pk')) ORDER BY 2 DESC, 1"},
    {"SELECT true as sametable, conname,", NULL,
     "SELECT 't' AS sametable, keys.name AS conname, definition AS condef, child AS ontable"
     " FROM this JOIN keys ON keys.db = this.db WHERE child = this.name ORDER BY 2"},
    {"SELECT conname, conrelid::pg_catalog.regclass AS ontable,", NULL,
     "SELECT keys.name AS conname, child AS ontable, definition AS condef"
     " FROM this JOIN keys ON keys.db = this.db WHERE parent = this.name COLLATE NOCASE ORDER BY "
     "1"},
    {"SELECT t.tgname, pg_catalog.pg_get_triggerdef", NULL,
     "SELECT t.name, t.sql, 'O', 'f', NULL FROM this, every t"
     " WHERE t.type = 'trigger' AND t.tbl_name = this.name COLLATE NOCASE ORDER BY 1"},
    {"SELECT pol.polname, pol.polpermissive,", NULL, NOTHING},
    {"SELECT oid, stxrelid::pg_catalog.regclass,", NULL, NOTHING},
    {"SELECT pubname\n", "pg_relation_is_publishable", NOTHING},
    {"SELECT c.oid::pg_catalog.regclass", "pg_inherits", NOTHING},
};

/* The first string after one of `words`. */
static void put_argument(sl_writer *out, sl_token token, const char *words, const char *otherwise) {
    token = sl_token_find(token, words);
    while (!sl_token_ends_statement(token) && *token.text != '\'')
        token = sl_token_after(token);
    if (sl_token_ends_statement(token))
        sl_put_text(out, otherwise);
    else
        sl_put_bytes(out, token.text, token.size);
}

static void put_pattern(sl_writer *out, sl_token token, const char *column) {
    do
        token = sl_token_after(sl_token_find(token, column));
    while (!sl_token_ends_statement(token) && !sl_token_is(token, "operator"));
    put_argument(out, token, "operator", "'^(.*)$'");
}

static void put_arguments(sl_writer *out, sl_token select) {
    const sl_token where = sl_token_find(select, "where");
    sl_put_text(out, "WITH id_argument AS (SELECT ");
    put_argument(out, where, "where", "NULL");
    sl_put_text(out, "), patterns(of_name, of_db) AS (SELECT ");
    put_pattern(out, where, "relname");
    sl_put_text(out, ", ");
    put_pattern(out, where, "nspname");
    sl_put_text(out, "), kind_arguments AS (VALUES (NULL)");
    for (sl_token token = sl_token_find(where, "in");
         !sl_token_ends_statement(token) && !sl_token_is(token, ")");
         token = sl_token_after(token)) {
        if (*token.text == '\'') {
            sl_put_text(out, ", (");
            sl_put_bytes(out, token.text, token.size);
            sl_put_text(out, ")");
        }
    }
    sl_put_text(out, "), ");
}

sl_status sl_psql_adapt(sl_token select, sl_writer *out) {
    for (size_t i = 0; i < SL_COUNT(queries); i++) {
        if (strncmp(select.text, queries[i].start, strlen(queries[i].start)) != 0 ||
            sl_token_ends_statement(sl_token_find(select, "pg_catalog")) ||
            (queries[i].word && sl_token_ends_statement(sl_token_find(select, queries[i].word))))
            continue;
        if (!queries[i].answer)
            return sl_fail(SL_INVALID, "there is no further detail; leave out the +");
        put_arguments(out, select);
        sl_put_text(out, relations);
        sl_put_text(out, queries[i].answer);
        break;
    }
    return SL_OK;
}
