-- A little of everything that PostgreSQL 13 and later keep through a crash. No state may fail.
create table orders (id serial primary key, customer text not null, total numeric, notes jsonb);
insert into orders (customer, total, notes)
  select 'c' || i % 20, random() * 100, jsonb_build_object('n', i, 'at', now())
  from generate_series(1, 400) i;
create index on orders using hash (customer);
create index concurrently orders_notes on orders using gin (notes);
update orders set total = total + 1 where id % 3 = 0;
delete from orders where id % 7 = 0;
checkpoint;
vacuum (freeze) orders;

begin;
create table lines (order_id int references orders on delete cascade, body text);
copy lines from stdin;
1	one
2	two
\.
savepoint first;
insert into lines select 3, string_agg(md5(i::text), '') from generate_series(1, 2000) i;
savepoint second;
delete from lines;
rollback to second;
commit;

begin;
truncate lines;
rollback;
alter table lines add column seen boolean default true;
cluster orders using orders_pkey;
reindex index concurrently orders_notes;
drop table lines;

-- What a crash may rightly lose, or leave half done.
create unlogged table scratch (id int primary key);
insert into scratch select generate_series(1, 100);
alter table scratch set logged;
alter table scratch set unlogged;
create temp table passing as select * from orders;
set synchronous_commit = off;
update orders set customer = 'late' where id < 10;
delete from orders where id between 10 and 20;
reset synchronous_commit;
begin;
set local synchronous_commit = off;
insert into orders (customer) values ('later');
commit;
do $$ begin
  for i in 1..3 loop insert into orders (customer) values ('loop'); commit; end loop;
end $$;
select nextval('orders_id_seq') from generate_series(1, 50);
drop table scratch;

begin;
update orders set total = 0 where id > 390;
prepare transaction 'first';
commit prepared 'first';
checkpoint;
begin;
alter table orders add column held int;
prepare transaction 'second';
rollback prepared 'second';

create table events (at int, place point, span int4range) partition by range (at);
create table events_1 partition of events for values from (0) to (100);
create table events_2 partition of events for values from (100) to (200);
create index on events_1 using gist (span);
create index on events_2 using spgist (place);
create index on events_2 using brin (at);
insert into events select i, point(i, -i), int4range(i, i + 5) from generate_series(0, 199) i;
update events set at = at + 100 where at < 20;
create materialized view totals as select customer, sum(total) from orders group by 1;
refresh materialized view totals;
alter table events detach partition events_1;
drop table events, events_1;
select lo_from_bytea(0, 'large');
select pg_switch_wal();

\! mkdir "$CRASH_DIR/space" && sync "$CRASH_DIR"
\set space `echo "$CRASH_DIR/space"`
create tablespace space location :'space';
alter table orders set tablespace space;
delete from orders where id > 100;
vacuum orders;
checkpoint;
vacuum full orders;
alter table orders set tablespace pg_default;
drop tablespace space;

create role reader;
grant select on orders to reader;
create database other;
\connect other
create table there as select generate_series(1, 50) n;
\! psql -qc "insert into orders (customer) values ('from outside')"
update there set n = -n;
\connect postgres
checkpoint;
alter system set work_mem = '8MB';
select format('drop materialized view %I', matviewname) from pg_matviews \gexec
