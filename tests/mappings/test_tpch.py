import duckdb

from benchmarks.tpch_steps import TABLES, compare

SHAPED_LIKE_TPCH = {
    "lineitem": """n // 4 AS l_orderkey, (n % 50 + 1)::decimal(15, 2) AS l_quantity,
        (hash(n) % 9000000 * 0.01)::decimal(15, 2) AS l_extendedprice, (n % 11 * 0.01)::decimal(15, 2) AS l_discount,
        (n % 9 * 0.01)::decimal(15, 2) AS l_tax, 'ANR'[n % 3 + 1] AS l_returnflag, 'FO'[n % 2 + 1] AS l_linestatus,
        date '1992-01-01' + (hash(n) % 2500)::int AS l_shipdate, 'unused' AS l_comment FROM range(20000) t(n)""",
    "orders": """n AS o_orderkey, n % 500 AS o_custkey, date '1992-01-01' + (hash(n + 1) % 2400)::int AS o_orderdate,
        0 AS o_shippriority FROM range(5000) t(n)""",
    "customer": "n AS c_custkey, ['BUILDING', 'MACHINERY'][n % 2 + 1] AS c_mktsegment FROM range(500) t(n)",
}


def test_tpch_queries_built_from_steps_give_duckdbs_own_answers(tmp_path):
    for folder in ("data", "work"):
        (tmp_path / folder).mkdir()
    files = {table: tmp_path / "data" / f"{table}.parquet" for table in TABLES}
    for table, file in files.items():
        duckdb.sql(f"SELECT {SHAPED_LIKE_TPCH[table]}").write_parquet(str(file))

    found = compare(files, tmp_path / "work", runs=1)

    assert found["q1"]["DuckDB"].output.count("count_order") == 6
    assert found["q3"]["DuckDB"].output.count("revenue") == 10
