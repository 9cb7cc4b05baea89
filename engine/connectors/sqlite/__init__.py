from pydantic import Field, field_validator

from engine.connectors.connector import Connector, Settings


class SqliteSettings(Settings, frozen=True):
    url: str = Field(title="File", description="The path of the database file.", examples=["/srv/data/shop.db"])

    @field_validator("url")
    @classmethod
    def _is_a_path(cls, url: str) -> str:
        if "://" in url or not url.strip():
            raise ValueError("must be the path of a file, such as /srv/data/shop.db")
        return url


SQLITE = Connector(
    kind="sqlite",
    title="SQLite",
    settings=SqliteSettings,
    source="engine.connectors.sqlite.source:SqliteSource",
    target="engine.connectors.sqlite.target:SqliteTarget",
    runs_sql=True,
    url_can_be_path=True,
)
