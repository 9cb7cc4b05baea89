from pydantic import Field

from engine.connectors.connector import Connector
from engine.connectors.sql.settings import ServerSettings


class PostgresSettings(ServerSettings, frozen=True):
    schemes = ("postgresql", "postgres")

    url: str = Field(
        title="Address",
        description="Connection options follow a question mark, such as ?sslmode=verify-full.",
        examples=["postgresql://reader@db.example.com:5432/shop"],
    )


POSTGRES = Connector(
    kind="postgres",
    title="PostgreSQL",
    settings=PostgresSettings,
    source="engine.connectors.postgres.source:PostgresSource",
    target="engine.connectors.postgres.target:PostgresTarget",
    log="engine.connectors.postgres.log:PostgresLog",
    runs_sql=True,
)
