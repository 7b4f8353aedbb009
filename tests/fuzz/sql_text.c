/* The tokenizer, and the readers of SQL that are built on it. */
#include "server/dialect/dialect.h"
#include "server/sql/command.h"
#include "server/sql/copy_statement.h"
#include "tests/fuzz/fuzz.h"

/* Beginnings that a fuzzer would be slow to find. */
static const char *const starts[] = {
    "",
    "set application_name = ",
    "set local statement_timeout to ",
    "create table t(a) with (fillfactor=",
    "create trigger t after insert on t begin ",
    "alter table \"t\" add primary key ",
    "drop table if exists a, ",
    "truncate ",
    "vacuum analyze ",
    "copy ",
    "copy t (a) from stdin (format csv, force_null (a), null e",
    "SELECT c.oid,\n  n.nspname,\n  c.relname\nFROM pg_catalog.pg_class WHERE relname OPERATOR ",
};

static void read_sql(const char *sql) {
    const sl_command command = sl_command_of(sql);
    CHECK(strlen(command.tag) < sizeof command.tag);

    sl_variables variables = {0};
    sl_scan scan = sl_scan_of(sql);
    if (sl_token_is(scan.at, "set reset") && sl_variables_run(&variables, &scan) == SL_OK)
        CHECK(variables.now.application_name[SL_VARIABLE_BYTES - 1] == '\0');

    sl_adapted adapted;
    if (sl_dialect_adapt(sql, &variables.now, &adapted) == SL_OK && adapted.tail) {
        CHECK(adapted.tail > sql && adapted.tail <= sql + strlen(sql)); /* or it would never end */
        CHECK(strlen((const char *)adapted.sql.data) == adapted.sql.size - 1);
    }
    sl_writer_free(&adapted.sql);
    (void)sl_dialect_is_open_trigger(sql);

    sl_copy_statement copy;
    if (sl_copy_parse(sql, &copy) == SL_OK)
        CHECK(copy.format.delimiter && !copy.table.size != !copy.query.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *rest = strndup((const char *)data, size);
    CHECK(rest);
    for (size_t i = 0; i < SL_COUNT(starts); i++) {
        char *sql = NULL;
        CHECK(asprintf(&sql, "%s%s", starts[i], rest) >= 0);
        read_sql(sql);
        free(sql);
    }
    free(rest);
    return 0;
}
