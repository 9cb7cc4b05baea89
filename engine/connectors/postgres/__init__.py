from pydantic import SecretStr

from engine.connectors.connector import Connector, Settings


class PostgresSettings(Settings, frozen=True):
    password: SecretStr | None = None


POSTGRES = Connector(
    kind="postgres",
    title="PostgreSQL",
    settings=PostgresSettings,
    source="engine.connectors.postgres.source:PostgresSource",
    target="engine.connectors.postgres.target:PostgresTarget",
    runs_sql=True,
    url_can_be_path=False,
)
