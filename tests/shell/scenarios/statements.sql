;; select 1; /* ; */ select 'a;b' as [c;d]; -- select 3;
select 2 -- a comment in the middle;
  + 2;;
create table t(id integer primary key, x);
create table log(what);
create trigger logged after insert on t begin
  insert into log values (case when new.x then 'end;' else 'no' end);
  insert into log values (new.id);
end; insert into t(x) values (1), (0) returning id, x;
select * from log;
.changes on
update t set x = x + 1;
delete from t where 0;
select changes(), total_changes(), last_insert_rowid();
.changes off
create temp table scratch as select * from t;
attach ':memory:' as side;
create table side.s as select * from scratch;
alter table t add column y default 'new';
select * from t join side.s using (id);
begin;
insert into t(x) values ('undone');
savepoint inner;
delete from t;
rollback to inner;
select count(*) from t;
rollback;
select count(*) from t;
pragma foreign_keys = on;
pragma foreign_keys;
.timeout 2500
.timer on
select 'timed';
.timer off
.echo on
select 'one'; select 'two';
select 'no semicolon'
