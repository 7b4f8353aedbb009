pragma user_version = 7;
pragma application_id = 1234;
create table child(parent references parent, note check (note != 'bad'));
create table parent(id integer primary key autoincrement, data blob, size as (length(data)) stored);
create table odd(rowid, "x""y");
create table keyed(k primary key, v) without rowid;
create index by_parent on child(parent);
create view sizes as select size from parent;
create virtual table notes using fts5(body);
create trigger noted after insert on parent begin insert into notes values ('row ' || new.id); end;
insert into parent(data) values (x'00'), (''), (null), (1.5), ('last');
delete from parent where data = 'last';
pragma ignore_check_constraints = on;
insert into child(rowid, parent, note) values (10, 1, 'a'), (30, 99, 'bad');
pragma ignore_check_constraints = off;
insert into odd(oid, rowid) values (5, 'five');
insert into keyed select value, zeroblob(value % 3) from generate_series(1, 700);
.backup first.db
.shell sqlite3 first.db ".dump --preserve-rowids" "pragma user_version" "pragma application_id"
pragma foreign_keys = on;
drop view sizes;
create table later(x);
delete from keyed;
pragma user_version = 8;
.save second.db
.shell sqlite3 second.db .tables "pragma integrity_check"
.backup first.db
.shell sqlite3 first.db .tables
drop table later;
create table newest(x);
create temp table child(other);
.restore second.db
drop table temp.child;
.dump --preserve-rowids
pragma foreign_keys;
pragma user_version;
insert into parent(data) values ('next');
select * from notes('row');
insert into child values (1, 'bad');
