"""The table of connectors."""

from engine.connectors.folder import FOLDER
from engine.connectors.lake import LAKE
from engine.connectors.mysql import MYSQL
from engine.connectors.postgres import POSTGRES
from engine.connectors.sqlite import SQLITE

CONNECTORS = {connector.kind: connector for connector in (POSTGRES, MYSQL, SQLITE, FOLDER, LAKE)}
