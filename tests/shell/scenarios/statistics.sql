create table t(a, b);
create index by_a on t(a);
create table keyed(k primary key) without rowid;
insert into t select value % 7, value from generate_series(1, 200);
insert into keyed values ('k');
analyze;
.fullschema
.sha3sum --schema
.dump --preserve-rowids sqlite_stat%
.backup copy.db
.shell sqlite3 copy.db ".dump --preserve-rowids sqlite_stat%"
delete from sqlite_stat1;
.restore copy.db
.dump --preserve-rowids sqlite_stat%
