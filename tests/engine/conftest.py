import pytest

from tests.support.engine import endpoint


@pytest.fixture
def shop(sqlite_file):
    sqlite_file.execute(
        """
        create table orders (id integer primary key, item text, version integer);
        insert into orders values (1, 'kettle', 1), (2, 'lamp', 2), (3, 'rug', 3);
        """
    )
    return sqlite_file


@pytest.fixture
def pg_source(postgres):
    return endpoint("postgres", postgres.url, secrets={"password": postgres.password})


@pytest.fixture(params=["lake", "sqlite", "postgres"])
def any_target(request, loader):
    if request.param == "postgres":
        return request.getfixturevalue("pg_source")
    return loader.lake if request.param == "lake" else endpoint("sqlite", loader.home / "target.db")
