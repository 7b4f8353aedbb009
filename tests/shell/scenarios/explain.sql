create table t(a, b);
create index by_a on t(a);
insert into t values (1, 2);
explain query plan select * from t where a = 1 union select * from t order by 2;
.eqp on
select * from t where a = 1;
update t set b = 3 where a = 1;
explain query plan select * from t;
.eqp off
select * from t;
