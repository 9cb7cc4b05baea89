from pydantic import SecretStr

from engine.connectors.connector import Connector, Settings


class MysqlSettings(Settings, frozen=True):
    password: SecretStr | None = None


MYSQL = Connector(
    kind="mysql",
    title="MySQL",
    settings=MysqlSettings,
    source="engine.connectors.mysql.source:MysqlSource",
    target="engine.connectors.mysql.target:MysqlTarget",
    runs_sql=True,
    url_can_be_path=False,
)
