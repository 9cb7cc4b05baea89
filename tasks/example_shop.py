"""Generates the shop database of the examples."""

import sqlite3
from contextlib import closing
from pathlib import Path

# Multiplying by primes scatters the values, and gives every installation the same shop.
_SCRIPT = """
create temp table n as with recursive s(i) as (select 1 union all select i + 1 from s where i < 15000) select i from s;

create table customers (
    customer_id integer primary key, name text not null, region text not null, segment text not null
);
insert into customers
select i, printf('Customer %04d', i),
       '["EU", "EU", "EU", "US", "US", "APAC", "LATAM"]' ->> (i * 31 % 7),
       '["Consumer", "Business", "Public sector"]' ->> (i * i % 11 % 3)
from n where i <= 500;

create table products (sku text primary key, name text not null, price_cents integer not null);
insert into products
select printf('P%03d', i),
       ('["Oak", "Steel", "Linen", "Glass", "Cork"]' ->> (i % 5)) || ' '
       || ('["lamp", "tray", "stool", "bowl", "frame", "basket", "shelf", "vase"]' ->> (i % 8)),
       490 + i * 7919 % 55 * 100
from n where i <= 40;

create table order_lines (
    line_id integer primary key, order_id integer not null, sku text not null,
    quantity integer not null, price_cents integer not null
);
insert into order_lines
select i, (i + 2) / 3, sku, 1 + i * i % 7 % 4, price_cents
from n join products on sku = printf('P%03d', 1 + i * 7919 % 101 % 40);

create table orders (
    order_id integer primary key, customer_id integer not null, status text not null,
    total_cents integer not null, ordered_at timestamp not null, updated_at timestamp not null
);
insert into orders
select order_id, 1 + order_id * 7919 % 503 % 500, iif(order_id % 23 = 0, 'cancelled', 'delivered'),
       sum(quantity * price_cents),
       datetime('2026-01-01', (order_id * 5003) || ' seconds'),
       datetime('2026-01-03', (order_id * 5003) || ' seconds')
from order_lines group by order_id;
"""


def generate(path: Path) -> None:
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(_SCRIPT)
