.tables
.schema
.fullschema
.dump
create table artist(id integer primary key autoincrement, name text collate nocase, photo blob);
create table "odd ""name"""(k primary key, v, twice as (v * 2)) without rowid;
create table plain(x, y);
create unique index by_name on artist(name) where name not null;
create index by_x on plain(x);
create view names as select name, length(photo) as size from artist;
create trigger noted after delete on artist begin insert into plain values (old.id, 'gone;'); end;
create virtual table notes using fts5(body);
insert into artist(name, photo) values ('Ann', x'00ff10'), ('B''ob
Jr', null), ('Cy', 1.5);
delete from artist where name = 'cy';
insert into "odd ""name""" values ('k', 21);
insert into notes values ('sealed words');
insert into plain(rowid, x) values (40, 0.1);
.fullschema
.sha3sum
.sha3sum --schema --sha3-512
.sha3sum art%
.dump
.dump --preserve-rowids plain
.dump --data-only artist
create temp table passing(z);
attach ':memory:' as side;
create table side.other(w unique);
.tables
.tables %a%
.indexes
.indexes artist
.indexes by_%
.schema
.schema --indent --nosys
.schema art%
.schema side.*
.schema sqlite_schema
.schema dbstat
select candidate from completion('arti');
