pragma user_version = 42;
pragma application_id = -7;
create table customer(id integer primary key autoincrement, name text not null unique);
insert into customer(name) values ('Zoë'), ('semi;colon'), ('two
lines'), ('it''s'), ('deleted');
delete from customer where name = 'deleted';
create table "order ""lines"""(
    customer references customer on delete cascade,
    net real check (net >= 0),
    gross as (net * 1.25) stored,
    label as ('#' || customer) -- a comment; with a quote '
);
insert into "order ""lines"""(customer, net) values (1, 2.5), (2, 8), (3, null);
create table setting(key text, scope int, value, primary key (scope desc, key)) without rowid;
insert into setting values ('a', 1, x'00ff'), ('b', 2, -9223372036854775808), ('c', 2, '');
create table typed(id integer primary key, anything any) strict;
insert into typed values (-5, '007'), (9223372036854775807, 7.5);
create table audit(what);
create trigger audited after insert on customer begin
    insert into audit values ('added; ' || new.name);
    select case when new.name = 'x' then raise(abort, 'no') end;
end;
create index by_name on customer(lower(name)) where id > 1;
create view names as select name from customer;
create trigger names instead of insert on names begin insert into customer values (null, new.name); end;
create virtual table notes using fts5(body);
insert into notes(rowid, body) values (10, 'sealed storage'), (20, 'plain storage');
create virtual table old_notes using fts4(body);
insert into old_notes values ('older storage');
create virtual table boxes using rtree(id, low, high);
insert into boxes values (1, 0, 10), (2, 20, 30);
analyze;
