"""A task's replication slot and publication, which share one name."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from uuid import uuid4

import psycopg

from engine.connectors.postgres import PostgresSettings, catalog
from engine.connectors.postgres.errors import explain
from engine.connectors.postgres.log_split import Piece, Splitter
from engine.connectors.postgres.log_stream import Replication, parse_lsn
from engine.connectors.postgres.log_table import CapturedTable, Problem
from engine.connectors.postgres.session import SPELLING, Session
from engine.connectors.postgres.writer import connect
from engine.connectors.sql.stop import stoppable
from engine.errors import LoadError
from engine.report import Report

WARN_BYTES = 1 << 30
POLL_SECONDS = 0.02
# A reader that was killed holds the slot until the server notices.
RELEASE_SECONDS = 20
# The server flushes an asynchronous commit within three times its wal_writer_delay.
FLUSH_SECONDS = 1
_SEGMENT_BYTES = 16 << 20

_KEEPALIVES = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4; "
    "SET tcp_user_timeout = 30000"
)
_SERVER = """
    SELECT current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),
        quote_ident(current_database()), has_database_privilege(current_database(), 'CREATE'),
        EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
            OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
        current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
        current_setting('max_wal_senders')::int"""
_SLOT = """
    SELECT active, (confirmed_flush_lsn - '0/0')::int8, (pg_current_wal_lsn() - restart_lsn)::int8,
        wal_status <> 'lost' AND confirmed_flush_lsn <= pg_current_wal_insert_lsn(), safe_wal_size,
        (SELECT obj_description(oid, 'pg_publication') FROM pg_publication
            WHERE pubname = slot_name AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot)
    FROM pg_replication_slots WHERE slot_name = '{name}'"""
_PUBLISHED = """
    SELECT r.prrelid::int8, r.oid::int8, r.prrelid::regclass::text
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = '{name}'"""
_ANCESTORS = "SELECT relid::oid::int8 FROM pg_partition_ancestors({oid}::oid)"
_DESCENDANTS = "SELECT relid::oid::int8 FROM pg_partition_tree({oid}::oid)"


@dataclass(frozen=True)
class Slot:
    """`epoch` differs for each slot ever made. `headroom` is the WAL that may follow before the server drops it."""

    epoch: str
    confirmed: int
    retained: int
    headroom: int | None

    @property
    def retains_much(self) -> bool:
        return self.retained > WARN_BYTES or (self.headroom is not None and self.headroom < self.retained)


class PostgresLog:
    """Whatever reads or changes a slot happens inside `turn`."""

    def __init__(self, settings: PostgresSettings) -> None:
        self._settings = settings
        self.session = Session(settings)
        self.name, self._report = "", Report()

    def close(self) -> None:
        self.session.close()

    @contextmanager
    def turn(self, task: str, report: Report) -> Iterator[None]:
        """A lock in the source, which every host can see and which ends with its holder's connection."""
        session, self._report, self.name = self.session, report, self._name_for(task)
        lock = f"hashtextextended('{self.name}', 0)"
        try:
            # Without keepalives, a host that vanished would hold the lock for hours.
            session.execute(f"{_KEEPALIVES}; SET statement_timeout = 0")
            while not session.rows(f"SELECT pg_try_advisory_lock({lock})")[0][0]:
                self._pause()
            with stoppable(report, session.cancel):
                yield
            session.execute(f"SELECT pg_advisory_unlock({lock})")
        except BaseException:
            session.close()
            raise

    def slot(self) -> Slot | None:
        """None if the slot or its publication is missing or unusable."""
        deadline = time.monotonic() + RELEASE_SECONDS
        while found := self.session.rows(_SLOT.format(name=self.name)):
            active, confirmed, retained, usable, headroom, epoch = found[0]
            if not active:
                return Slot(epoch, confirmed, retained, headroom) if usable and epoch else None
            if time.monotonic() > deadline:
                raise LoadError(f"Another program is reading the replication slot {self.name}.", transient=True)
            self._pause()
        return None

    def excess(self, task: str) -> int | None:
        """The WAL that a task's slot retains, if that is too much. It needs no turn."""
        for _, confirmed, retained, usable, headroom, epoch in self.session.rows(
            _SLOT.format(name=self._name_for(task))
        ):
            if usable and (slot := Slot(epoch, confirmed, retained, headroom)).retains_much:
                return slot.retained
        return None

    def membership(self, table: int) -> int | None:
        """Differs each time that the table joins the publication."""
        published = self.session.rows(_PUBLISHED.format(name=self.name))
        return next((int(member) for oid, member, _ in published if oid == table), None)

    def server_problems(self, table: CapturedTable, *, creating: bool) -> list[Problem]:
        """What stands in the way of a snapshot, which takes a second slot for a moment."""
        level, standby, user, database, may_create, may_read, slots, used, senders = self.session.rows(_SERVER)[0]
        name, found = table.members[0]["name"], []
        if standby:
            return [Problem("This server is a standby. Connect to its primary.")]
        if level != "logical":
            fix = "ALTER SYSTEM SET wal_level = logical; then restart the server."
            found.append(Problem(f"The server's wal_level is {level}.", fix))
        if not may_read:
            found.append(Problem(f"{user} may not read the log.", f"ALTER ROLE {user} REPLICATION;"))
        if creating and not may_create:
            found.append(Problem(f"{user} may not publish.", f"GRANT CREATE ON DATABASE {database} TO {user};"))
        if not table.members[0]["owned"] and (creating or not self.membership(table.relation.oid)):
            owner = f"SELECT relowner::regrole::text FROM pg_class WHERE oid = {table.relation.oid}"
            fix = f"GRANT {self.session.rows(owner)[0][0]} TO {user}; or ALTER TABLE {name} OWNER TO {user};"
            found.append(Problem(f"Only its owner may publish {name}.", fix))
        if not creating and (other := self._overlapping(table.relation.oid)):
            text = f"The task also captures {other}, and the log names a partition's rows by their parent alone."
            found.append(Problem(f"{text} Capture {name} in another task."))
        replaced = creating and bool(self.session.rows(_SLOT.format(name=self.name)))
        if used + 1 + creating - replaced > slots:
            fix = f"ALTER SYSTEM SET max_replication_slots = {used + 10}; then restart the server."
            found.append(Problem(f"{used} of the server's {slots} replication slots are in use.", fix))
        if not senders:
            fix = "ALTER SYSTEM SET max_wal_senders = 10; then restart the server."
            found.append(Problem("The server allows no replication connections.", fix))
        return found

    def create(self) -> Slot:
        """The publication comes first, since changes older than it cannot be decoded."""
        self.drop()
        self.session.execute(
            f"CREATE PUBLICATION {self.name} WITH (publish_via_partition_root); "
            f"COMMENT ON PUBLICATION {self.name} IS 'LoaderUI change capture {uuid4().hex}'"
        )
        with self._replication() as replication:
            replication.command(f"CREATE_REPLICATION_SLOT {self.name} LOGICAL pgoutput NOEXPORT_SNAPSHOT")
        return self._existing()

    def publish(self, table: int, name: str) -> int:
        if not self.membership(table):
            self.session.execute(f"ALTER PUBLICATION {self.name} ADD TABLE ONLY {name}")
        return self.membership(table) or 0

    def keep_only(self, tables: list[str]) -> None:
        kept = {found.oid for table in tables if (found := catalog.find(self.session, table))}
        for oid, _, name in self.session.rows(_PUBLISHED.format(name=self.name)):
            if oid not in kept:
                self.session.execute(f"ALTER PUBLICATION {self.name} DROP TABLE ONLY {name}")

    def drop(self) -> None:
        self.slot()
        self.session.execute(
            f"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '{self.name}'"
        )
        self.session.execute(f"DROP PUBLICATION IF EXISTS {self.name}")

    @contextmanager
    def snapshot(self) -> Iterator[tuple[str, int]]:
        """A snapshot to import, which sees exactly the transactions that committed before the position beside it."""
        name = f"loaderui_snapshot_{uuid4().hex}"
        with self._replication() as replication:
            made = replication.command(f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")
            yield made[2], parse_lsn(made[1])
            # Closing would drop it too, but perhaps only after the next job has counted the free slots.
            replication.command(f"DROP_REPLICATION_SLOT {name}")

    def now(self) -> float:
        return float(self.session.rows("SELECT extract(epoch FROM clock_timestamp())::float8")[0][0])

    def end(self, *, patient: bool) -> int:
        """How far the log can be read. With `patient`, that includes what committed asynchronously."""
        ask = "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8, (pg_current_wal_insert_lsn() - '0/0')::int8"
        flushed, inserted = self.session.rows(ask)[0]
        deadline = time.monotonic() + FLUSH_SECONDS * patient
        while flushed < inserted and time.monotonic() < deadline:
            self._pause()
            flushed, _ = self.session.rows(ask)[0]
        return int(flushed)

    def read(self, start: int, goal: int) -> Generator[tuple[list[Piece], int]]:
        """The changes from `start` on, each lot with the position up to which all transactions have come."""
        splitter = Splitter()
        with self._replication() as replication:
            for frames, reached in replication.frames(self.name, start, goal):
                self._report.tick()
                yield list(splitter.split(frames)) if len(frames) else [], reached

    def advance(self, position: int) -> Slot:
        """The server frees WAL only up to what was confirmed before a call, so a long way takes a second one."""
        move = f"SELECT pg_replication_slot_advance('{self.name}', '0/0'::pg_lsn + {position})"
        far = position - self._existing().confirmed > _SEGMENT_BYTES
        for _ in range(1 + far):
            self.session.execute(move)
        return self._existing()

    def _overlapping(self, table: int) -> str | None:
        """A published table that would hide this one's changes, or whose own changes publishing this one would hide."""
        published = {oid: name for oid, _, name in self.session.rows(_PUBLISHED.format(name=self.name))}
        query = _ANCESTORS if table in published else f"{_ANCESTORS} UNION {_DESCENDANTS}"
        related = {oid for (oid,) in self.session.rows(query.format(oid=table))} - {table}
        return next((name for oid, name in published.items() if oid in related), None)

    def _name_for(self, task: str) -> str:
        """Slots are named across the whole server, and one task may read several of its databases."""
        if not task.isalnum():
            raise LoadError("Change capture needs a saved task.")
        ((database,),) = self.session.rows("SELECT oid::int8 FROM pg_database WHERE datname = current_database()")
        return f"loaderui_{task}_{database}"

    def _existing(self) -> Slot:
        if (slot := self.slot()) is None:
            raise LoadError(f"The replication slot {self.name} has just been dropped.", transient=True)
        return slot

    def _pause(self) -> None:
        self._report.tick()
        time.sleep(POLL_SECONDS)

    @contextmanager
    def _replication(self) -> Iterator[Replication]:
        connection = connect(self._settings, "LoaderUI change capture", replication="database")
        try:
            with closing(connection):
                replication = Replication(connection, self._report.tick)
                replication.command(f"{SPELLING}; SET idle_in_transaction_session_timeout = 0")
                yield replication
        except psycopg.Error as error:
            raise explain(error) from error
