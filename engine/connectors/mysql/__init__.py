from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from engine.connectors.connector import Connector
from engine.connectors.sql.settings import ServerSettings


class MysqlSettings(ServerSettings, frozen=True):
    schemes = ("mysql", "mariadb")

    url: str = Field(title="Address", examples=["mysql://reader@db.example.com:3306/shop"])
    tls: Literal["prefer", "require", "verify", "off"] = Field(
        "prefer",
        title="TLS",
        description="Prefer encrypts if the server can. Require insists on it. Verify also checks who the server is.",
    )
    tls_ca: str | None = Field(
        None,
        title="Certificate authority",
        description="The certificate that signed the server's, as PEM text. Unset means this machine's authorities.",
        json_schema_extra={"multiline": True, "show_when": {"tls": ["verify"]}},
    )

    @model_validator(mode="after")
    def _names_one_database(self) -> Self:
        parts = urlsplit(self.url)
        if not (parts.username and parts.hostname and parts.path.strip("/")) or parts.query or parts.port == 0:
            raise ValueError("url must have the form mysql://user@host:port/database")
        if self.tls_ca and self.tls != "verify":
            raise ValueError("tls_ca applies only to tls: verify")
        return self


MYSQL = Connector(
    kind="mysql",
    title="MySQL or MariaDB",
    settings=MysqlSettings,
    source="engine.connectors.mysql.source:MysqlSource",
    target="engine.connectors.mysql.target:MysqlTarget",
    runs_sql=True,
)
