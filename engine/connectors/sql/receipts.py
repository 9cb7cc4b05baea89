"""The table in which a database records each stream's last commit."""

from dataclasses import dataclass

from engine.connectors.sql.dialect import Dialect, Place
from engine.connectors.sql.select import RECEIPTS
from engine.errors import LoadError, StartOver

FORMAT = 1
OVERTAKEN = "another attempt at this job committed first."

_DEFINITIONS = (
    "stream varchar(64) NOT NULL, table_name varchar(255) NOT NULL, receipt bigint NOT NULL, "
    "table_identity varchar(64) NOT NULL, format integer NOT NULL, PRIMARY KEY (stream, table_name)"
)


@dataclass(frozen=True)
class Receipt:
    number: int
    identity: str


class Receipts:
    """One stream's row for one table. The receipts live in the table's own schema, so a backup of it has both."""

    def __init__(self, database: Dialect, table: Place, stream: str) -> None:
        self._database, self._place = database, Place(table.schema, RECEIPTS)
        self._name = database.name(self._place)
        self._key = database.literal(stream), database.literal(table.name.casefold())
        self._mine = "stream = {} AND table_name = {}".format(*self._key)
        self._exist = False

    def last(self) -> Receipt | None:
        self._exist = self._exist or self._database.exists(self._place)
        if not self._exist:
            return None
        found = self._database.rows(f"SELECT format, receipt, table_identity FROM {self._name} WHERE {self._mine}")
        if found and found[0][0] > FORMAT:
            raise LoadError(
                f"A newer LoaderUI last wrote this table: its receipt in {RECEIPTS} has format {found[0][0]}, and this "
                f"version knows only format {FORMAT}. Upgrade LoaderUI here."
            )
        return Receipt(*found[0][1:]) if found else None

    def is_unused(self, identity: str) -> bool:
        """Whether no stream has committed to the table of this identity."""
        used = f"SELECT 1 FROM {self._name} WHERE table_identity = {self._database.literal(identity)} LIMIT 1"
        return not self._database.rows(used)

    def create(self) -> None:
        if not self._exist:
            self._database.take_turn(self._name)
            if not self._database.exists(self._place):
                self._database.create_receipts(self._place, _DEFINITIONS)
            self._database.commit()
            self._exist = True

    def move(self, parent: Receipt | None, receipt: Receipt) -> None:
        """Only from `parent`, so that an attempt given up for dead cannot commit after its successor."""
        identity = self._database.literal(receipt.identity)
        if parent:
            moved = self._database.execute(
                f"UPDATE {self._name} SET receipt = {receipt.number:d}, table_identity = {identity}, format = {FORMAT} "
                f"WHERE {self._mine} AND receipt = {parent.number:d}"
            )
        else:
            moved = self._database.execute(
                f"INSERT INTO {self._name} (stream, table_name, receipt, table_identity, format) "
                f"SELECT {', '.join(self._key)}, {receipt.number:d}, {identity}, {FORMAT} FROM (SELECT 1) AS one "
                f"WHERE NOT EXISTS (SELECT 1 FROM {self._name} WHERE {self._mine})"
            )
        if moved != 1:
            raise StartOver(OVERTAKEN)
