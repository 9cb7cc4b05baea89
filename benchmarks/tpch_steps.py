"""TPC-H queries 1 and 3 built from steps, beside DuckDB's direct answers on the same Parquet files.

Run it with `python -m benchmarks.tpch_steps [--scale 1] [--rounds 5]`. Both sides are whole processes with one compute
unit: DuckDB gets one thread and 2 GiB, and LoaderUI also writes its answer to the lake. The target is at most 1.5 times
DuckDB's time plus one second.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deltalake import DeltaTable

from tests.support.product import Product, succeeded

DEFINITIONS = """
connection_points:
  - name: tpch
    kind: folder
    url: ./tpch
    documents:
      - {name: lineitem, files: lineitem.parquet, settle_seconds: 0}
      - {name: orders, files: orders.parquet, settle_seconds: 0}
      - {name: customer, files: customer.parquet, settle_seconds: 0}
  - {name: lake, kind: lake, url: ./lake}
mappings:
  - name: q1
    parameters: [{name: shipped, type: date, default: 1998-09-02}]
    sources: {lineitem: tpch/lineitem}
    steps:
      - filter: l_shipdate <= $shipped
      - derive: {discounted: l_extendedprice * (1 - l_discount)}
      - aggregate:
          by: [l_returnflag, l_linestatus]
          columns:
            sum_qty: sum(l_quantity)
            sum_base_price: sum(l_extendedprice)
            sum_disc_price: sum(discounted)
            sum_charge: sum(discounted * (1 + l_tax))
            avg_qty: avg(l_quantity)
            avg_price: avg(l_extendedprice)
            avg_disc: avg(l_discount)
            count_order: count(*)
      - sort: [l_returnflag, l_linestatus]
    target: {connection_point: lake, table: q1}
  - name: q3
    parameters: [{name: segment, default: BUILDING}, {name: day, type: date, default: 1995-03-15}]
    sources: {lineitem: tpch/lineitem, orders: tpch/orders, customer: tpch/customer}
    steps:
      - filter: l_shipdate > $day
      - join: {source: orders, keys: {l_orderkey: o_orderkey}}
      - join: {source: customer, keys: {o_custkey: c_custkey}}
      - filter: c_mktsegment = $segment and o_orderdate < $day
      - aggregate:
          by: [l_orderkey, o_orderdate, o_shippriority]
          columns: {revenue: sum(l_extendedprice * (1 - l_discount))}
      - sql: select l_orderkey, revenue, o_orderdate, o_shippriority from input order by 2 desc, 3 limit 10
    target: {connection_point: lake, table: q3}
tasks:
  - {name: q1, kind: mapping, mapping: q1, compute_units: 1}
  - {name: q3, kind: mapping, mapping: q3, compute_units: 1}
"""
QUERIES = {
    "q1": """
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty,
            avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM 'tpch/lineitem.parquet' WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY 1, 2""",
    "q3": """
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
        FROM 'tpch/customer.parquet', 'tpch/orders.parquet', 'tpch/lineitem.parquet'
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY ALL ORDER BY revenue DESC, o_orderdate LIMIT 10""",
}
DIRECT = """import duckdb, pickle, sys
answer = duckdb.connect(config={"threads": 1, "memory_limit": "2GiB"}).sql(sys.argv[1])
pickle.dump([dict(zip(answer.columns, row)) for row in answer.fetchall()], sys.stdout.buffer)"""


def prepare(product, scale):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    options = [f"--scale-factor={scale}", "--tables=lineitem,orders,customer", "--output-dir=tpch"]
    subprocess.run([generator, "parquet", *options], cwd=product.folder, check=True, capture_output=True)
    product.apply(DEFINITIONS)


def direct(product, query):
    """The seconds, and the rows."""
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", DIRECT, QUERIES[query]], cwd=product.folder)
    return time.perf_counter() - started, pickle.loads(output)


def by_steps(product, query):
    started = time.perf_counter()
    succeeded(product.command("run", query, "--json"))
    seconds = time.perf_counter() - started
    table = DeltaTable(product.folder / "lake" / query).to_pyarrow_table()
    return seconds, table.drop_columns(["_stream_id", "_load_id"]).to_pylist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5, help="the median counts")
    options, all_met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        product = Product(Path(folder), Path(home))
        prepare(product, options.scale)
        for query in QUERIES:
            rounds = [(direct(product, query), by_steps(product, query)) for _ in range(options.rounds)]
            if any(theirs[1] != ours[1] for theirs, ours in rounds):
                sys.exit(f"{query}: the answers differ.")
            theirs, ours = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
            allowed = 1.5 * theirs + 1
            all_met &= ours <= allowed
            print(f"{query}: same answer. DuckDB {theirs:.2f} s, LoaderUI {ours:.2f} s, allowed {allowed:.2f} s")
    sys.exit(0 if all_met else "Slower than the target.")


if __name__ == "__main__":
    main()
