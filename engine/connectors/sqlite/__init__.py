from pydantic import SecretStr

from engine.connectors.connector import Connector, Settings


class SqliteSettings(Settings, frozen=True):
    password: SecretStr | None = None


SQLITE = Connector(
    kind="sqlite",
    title="SQLite",
    settings=SqliteSettings,
    source="engine.connectors.sqlite.source:SqliteSource",
    target="engine.connectors.sqlite.target:SqliteTarget",
    runs_sql=True,
    url_can_be_path=True,
)
