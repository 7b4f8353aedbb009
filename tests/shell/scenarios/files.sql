select writefile('people.csv', 'name,age,age' || char(10) || '"Smith, J",007,1' || char(10)
  || 'short' || char(10) || 'Zoë,3,4' || char(10) || 'Zoë,5,6' || char(10));
.import --csv people.csv made
create table given(name primary key, age integer, other);
.import --csv --skip 1 people.csv given
begin;
.import --csv people.csv given
rollback;
.schema
select * from made;
select name, quote(age) from given;
.once dump.sql
.dump
drop table made;
drop table given;
.read dump.sql
.dump
select name from fsdir('dump.sql');
select hex(sha3('abc', 224)), 'abc' regexp 'b+', decimal_add('0.1', '0.2');
.clone clone.db
.system sqlite3 clone.db .dump
