create table t(a, b);
create index by_a on t(a);
explain select b from t where a > 1 order by b;
.eqp full
insert into t values (1, 2) returning b;
.eqp off
select * from t;
.explain off
explain select 1;
