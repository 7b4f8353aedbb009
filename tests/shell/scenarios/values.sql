create table v(a, "b c" text, d real);
insert into v values
  (null, '', 0.1), (9223372036854775807, 'it''s; "quoted"', 1e100), (-9223372036854775808, 'żółć ☃', -0.0),
  (x'', 'two
lines', 1e999), (x'41420a43', 'a,b', 2), (0.125, 'tab	bed', 5e-324);
select typeof(a), quote(a), length("b c"), d from v;
select hex(cast(x'610062' as text)), cast(x'610062' as text), length(zeroblob(300000));
select printf('%.*c', 70000, 'x');
select 1.0 / 3, 0.1 + 0.2;
.headers on
.nullvalue NULL
select * from v where 0;
.mode csv
select * from v;
.mode quote
select *, x'00ff' from v;
.mode insert copy
select * from v;
.mode json
select * from v;
.mode box
select * from v;
.mode column
select * from v;
.mode line
select rowid, 1 + 1, d as "named" from v limit 2;
.mode markdown
select sum(value) from generate_series(1, 5000);
.mode list
.output rows.txt
select * from v;
.output
.once once.txt
select count(*) from v;
select readfile('rows.txt'), readfile('once.txt');
