import pytest

from engine import pool
from engine.connectors import CONNECTORS
from tests.connectors.systems import SqliteDatabase, System


@pytest.fixture
def system_of(request, tmp_path):
    def make(kind):
        if kind == "sqlite":
            return System(kind, SqliteDatabase(tmp_path / "database.db"))
        return System(kind, tmp_path / "lake" if kind == "lake" else request.getfixturevalue(kind))

    yield make
    pool.close_idle()


@pytest.fixture(params=[kind for kind, connector in CONNECTORS.items() if connector.source])
def source(request, system_of):
    return system_of(request.param)


@pytest.fixture(params=[kind for kind, connector in CONNECTORS.items() if connector.target])
def target(request, system_of):
    return system_of(request.param)


@pytest.fixture(params=[kind for kind, connector in CONNECTORS.items() if connector.runs_sql])
def database(request, system_of):
    return system_of(request.param)


@pytest.fixture(params=["postgres", "mysql"])
def server(request, system_of):
    return system_of(request.param)


@pytest.fixture
def pg(system_of):
    return system_of("postgres")


@pytest.fixture
def maria(system_of):
    return system_of("mysql")


@pytest.fixture
def lite(system_of):
    return system_of("sqlite")
