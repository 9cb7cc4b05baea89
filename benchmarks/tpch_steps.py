"""TPC-H queries 1 and 3 built from steps, beside DuckDB's direct answers on the same Parquet files.

Run it with `python -m benchmarks.tpch_steps [--scale 1] [--runs 5]`. Both sides are whole processes with one compute
unit: DuckDB gets one thread and 2 GiB, and LoaderUI also writes its answer to the lake. The target is at most 1.5 times
DuckDB's time plus one second.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.bench import ROOT, in_lake, kept, prepare, tpch
from benchmarks.measure import Contender, Timing, in_turns

TABLES = ("lineitem", "orders", "customer")
DEFINITIONS = """
mappings:
  - name: q1
    parameters: [{name: shipped, type: date, default: 1998-09-02}]
    sources: {lineitem: lineitem/all}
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
    sources: {lineitem: lineitem/all, orders: orders/all, customer: customer/all}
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
        FROM '{lineitem}' WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY 1, 2""",
    "q3": """
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
        FROM '{customer}', '{orders}', '{lineitem}'
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY ALL ORDER BY revenue DESC, o_orderdate LIMIT 10""",
}
DIRECT = """import duckdb, json, sys
answer = duckdb.connect(config={"threads": 1, "memory_limit": "2GiB"}).sql(sys.argv[1])
print(json.dumps([dict(zip(answer.columns, row)) for row in answer.fetchall()], default=str))"""


def compare(files: dict[str, Path], folder: Path, runs: int) -> dict[str, dict[str, Timing]]:
    """For each query, both sides' times. It ends the program if their answers differ."""
    points = [
        {"name": table, "kind": "folder", "url": str(file.parent)}
        | {"documents": [{"name": "all", "files": file.name, "settle_seconds": 0}]}
        for table, file in files.items()
    ]
    points.append({"name": "lake", "kind": "lake", "url": str(folder / "lake")})
    (folder / "definitions.yaml").write_text(yaml.safe_dump({"connection_points": points}) + DEFINITIONS)
    manage, home = [sys.executable, ROOT / "manage.py"], {"LOADERUI_HOME": str(folder / "home")}
    Contender([*manage, "apply", folder / "definitions.yaml"], environment=home).run()
    reset, found = kept(folder), {}
    for query, sql in QUERIES.items():
        direct = Contender([sys.executable, "-c", DIRECT, sql.format(**files)])
        steps = Contender([*manage, "run", query, "--json"], reset, home)
        found[query] = in_turns({"DuckDB": direct, "LoaderUI": steps}, runs)
        written = in_lake(folder / "lake" / query).read_all().drop_columns(["_stream_id", "_load_id"]).to_pylist()
        if not written or json.loads(json.dumps(written, default=str)) != json.loads(found[query]["DuckDB"].output):
            sys.exit(f"{query}: the answers differ.")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5, help="the median counts")
    options, all_met = parser.parse_args(), True
    prepare()
    files = {table: tpch(table, options.scale, "parquet") for table in TABLES}
    with tempfile.TemporaryDirectory() as folder:
        (work := Path(folder, "work")).mkdir()
        for query, times in compare(files, work, options.runs).items():
            allowed = 1.5 * times["DuckDB"].seconds + 1
            all_met &= times["LoaderUI"].seconds <= allowed
            print(
                f"{query}: same answer. DuckDB {times['DuckDB']}. LoaderUI {times['LoaderUI']}. Allowed {allowed:.2f} s"
            )
    sys.exit(0 if all_met else "Slower than the target.")


if __name__ == "__main__":
    main()
