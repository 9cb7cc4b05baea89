from tests.support.engine import endpoint, rows_in

DEFINITIONS = """
connection_points:
  - name: inbox
    kind: folder
    url: ./inbox
    documents:
      - {name: sales, files: "sales/*.csv", load: files, primary_key: [id], settle_seconds: 0}
      - {name: shops, files: shops.csv, settle_seconds: 0}
  - {name: lake, kind: lake, url: ./lake}
mappings:
  - name: sales
    parameters: [{name: note}]
    sources: {sales: inbox/sales, shops: inbox/shops}
    steps:
      - lookup: {source: shops, keys: {shop: code}}
      - derive: {note: $note}
      - sql: select id as sale, city, note, interval 1 day as wait from input order by city nulls first
    target: {connection_point: lake, table: x}
tasks:
  - {name: sales, kind: mapping, mapping: sales, parameters: {note: "'; drop table x; --"}}
"""
IN_FULL = """
mappings: [{name: all, sources: {sales: inbox/sales}, target: {connection_point: lake, table: all}}]
tasks: [{name: all, kind: mapping, mapping: all, load: full}]
"""


def test_a_mapping_task_upserts_the_last_version_and_a_double_match_loads_nothing(loaderui, tmp_path):
    (tmp_path / "inbox/sales").mkdir(parents=True)
    (tmp_path / "inbox/shops.csv").write_text("code,city\na,Aarau\nb,Bern\nz,Zug\nz,Zurich\n")
    (tmp_path / "inbox/sales/0.csv").write_text("id,shop\n2,b\n")
    (tmp_path / "inbox/sales/1.csv").write_text("id,shop\n1,unknown\n2,a\n1,b\n")
    loaderui.apply(DEFINITIONS)
    assert loaderui.run("sales")[0] == 0

    (tmp_path / "inbox/sales/2.csv").write_text("id,shop\n3,a\n4,z\n")
    status, report = loaderui.run("sales")

    assert (status, "Step 1 (lookup): 2 rows" in report["jobs"][0]["error"]) == (1, True)
    lake = endpoint("lake", tmp_path / "lake")
    assert rows_in(lake, "x", "sale", "city", "note", "_source_file") == [
        (sale, city, "'; drop table x; --", "sales/1.csv") for sale, city in ((1, "Bern"), (2, "Aarau"))
    ]

    loaderui.apply(IN_FULL)
    assert loaderui.run("all")[0] == 0
    assert [shop for _, shop in rows_in(lake, "all", "id", "shop")] == ["b", "a", "a", "z"]
