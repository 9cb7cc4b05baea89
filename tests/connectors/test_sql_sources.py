"""What the SQL databases promise as sources, beyond the contract."""

from dataclasses import replace
from datetime import timedelta
from threading import Event, Timer

import pytest
from pydantic import ValidationError

from engine import inspect
from engine.connectors import CONNECTORS
from engine.document import Document
from engine.errors import LoadError, Stopped
from engine.pool import connected
from engine.report import Report
from engine.source import Selection
from tests.connectors.systems import System, run_apart
from tests.support.programs import free_port

ENDLESS = {
    "postgres": "SELECT pg_sleep(200)::text AS slept",
    "mysql": "SELECT count(*) AS n FROM seq_1_to_100000000000 WHERE seq % 7 = seq % 5",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n",
}


@pytest.fixture
def filled(database):
    database.execute(
        "CREATE TABLE t (a integer, b integer, price decimal(8,2), PRIMARY KEY (b, a));"
        "INSERT INTO t VALUES (1, 1, 1.5), (2, 2, 19.9), (3, 3, NULL); CREATE VIEW v AS SELECT a FROM t"
    )
    return database


def test_keys_and_views_are_found(filled):
    found = [(table.name, table.primary_key, table.is_view) for table in inspect.tables(filled.endpoint)]

    assert found == [("t", ("b", "a"), False), ("v", (), True)]
    document = Document(name="t", table="T")
    with connected("source", filled.endpoint) as source, source.read(document, Selection(), Report()) as selected:
        assert selected.primary_key == ("b", "a")


def test_a_query_gives_its_tables_types_in_its_own_order(filled):
    rows = filled.read(query="SELECT * FROM t WHERE 'x' <> '; --' ORDER BY abs(abs(a)) DESC; -- it's no limit\n/* ; */")

    assert rows == filled.read().take([2, 1, 0])
    assert str(rows.schema.field("price").type) == "decimal128(8, 2)"


def test_floors_limits_and_unused_columns_are_applied_by_the_database(filled):
    assert filled.read(Selection(limit=2, used=frozenset({"b"})), filter="a > 0 AND 'a%s' LIKE 'a%';").shape == (2, 1)
    assert filled.read(Selection(floors={"a": 3}))["a"].to_pylist() == [3]


@pytest.mark.parametrize(
    "document",
    [
        {"query": "DELETE FROM t RETURNING a"},
        {"query": "SELECT 1 AS a) AS q; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1 AS a"},
        {"filter": "1 = 1); COMMIT; DELETE FROM t WHERE (1 = 1"},
        {"query": "SELECT a, b AS a FROM t"},
        {"types": {"a": "date"}},
    ],
)
def test_a_document_that_is_no_plain_read_is_refused(filled, document):
    with pytest.raises(LoadError) as raised:
        filled.read(**document)

    assert not raised.value.transient
    assert filled.native.rows("SELECT count(*) FROM t") == [(3,)]


def test_a_function_cannot_write(server):
    body = (
        "LANGUAGE sql AS 'DELETE FROM t RETURNING 1'"
        if server.kind == "postgres"
        else "BEGIN DELETE FROM t; RETURN 1; END"
    )
    server.execute(f"CREATE TABLE t (a int); INSERT INTO t VALUES (1); CREATE FUNCTION wipe() RETURNS int {body}")

    with pytest.raises(LoadError, match="can only read"):
        server.read(query="SELECT wipe() AS wiped")


def test_stop_ends_a_query_that_is_still_working(database):
    database.execute("CREATE TABLE t (a integer)")
    stop = Event()
    Timer(0.1, stop.set).start()

    with pytest.raises(Stopped):
        database.read(report=Report(stop=stop), query=ENDLESS[database.kind])


def test_the_age_of_an_open_transaction_is_reported(server):
    server.execute("CREATE TABLE t (id int)")
    document = Document(name="t", table="t", load="keys", incremental_keys=["id"])

    with server.native.connect(autocommit=False) as other, connected("source", server.endpoint) as source:
        other.cursor().execute("INSERT INTO t VALUES (1)")
        # InnoDB refreshes its list of transactions ten times a second.
        Event().wait(0.15)
        with source.read(document, Selection(), Report()) as selected:
            assert timedelta() < selected.open_for < timedelta(minutes=5)


def test_refusals_are_permanent_and_an_absent_server_is_not(server):
    def failure(endpoint):
        with pytest.raises(LoadError) as raised:
            inspect.check(endpoint)
        assert server.native.password not in str(raised.value)
        return str(raised.value), raised.value.transient

    wrong = failure(server.endpoint.model_copy(update={"secrets": {"password": "wrong"}}))
    unknown = failure(System(server.kind, replace(server.native, name="nowhere")).endpoint)
    absent = failure(System(server.kind, replace(server.native, port=free_port())).endpoint)

    assert ("the password" in wrong[0], wrong[1]) == (True, False)
    assert ("database name" in unknown[0], unknown[1]) == (True, False)
    assert ("host and the port" in absent[0], absent[1]) == (True, True)


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_password_in_the_address_becomes_the_secret(scheme):
    settings = CONNECTORS[scheme].settings

    given = settings(url=f"{scheme}://app:p%40ss@127.0.0.1:1/shop")

    assert (given.url, given.secret) == (f"{scheme}://app@127.0.0.1:1/shop", "p@ss")
    for url in ("shop", "http://app@127.0.0.1/shop", f"{scheme}://app:p/ss@127.0.0.1/shop", f"{given.url}?password=x"):
        with pytest.raises(ValidationError):
            settings(url=url)


def test_a_load_never_imports_pandas(filled, loader):
    result, modules = run_apart(loader.job(filled.endpoint, filled.endpoint, table="t", into="copied", write="upsert"))

    assert (result.counts.written, "pandas" in modules) == (3, False)
