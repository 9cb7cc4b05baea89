"""A backup is one archive: the control database, the secret key and, where it is in the home, the state store."""

import gzip
import os
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone

from loaderui import home
from operate import presence, runs
from operate.models import ACTIVE, Alert, JobRun, Run, Status, Worker
from operate.retention import backing_up
from operate.turn import turn
from tasks.errors import Refused
from tasks.models import ConnectionPoint

STATE = "state"
DATABASE = {"sqlite": "control.sqlite3", "postgresql": "control.pgdump"}


def state_is_in_the_home() -> bool:
    return Path(settings.STATE_URL) == settings.HOME / STATE


def back_up(path: Path) -> None:
    """Safe while jobs run. State files never change, so those copied after the database include all that it names."""
    if path.exists():
        raise Refused(f"{path} exists already. Choose another name.")
    with (
        backing_up(),
        tempfile.TemporaryDirectory(dir=settings.HOME) as folder,
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}") as draft,
    ):
        copy = Path(folder) / DATABASE[connection.vendor]
        _dump_database(copy)
        with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as archive:
            archive.add(copy, copy.name)
            if not os.environ.get("LOADERUI_SECRET_KEY"):
                archive.add(settings.HOME / home.KEY_FILE, home.KEY_FILE)
            for parent, _, names in (settings.HOME / STATE).walk() if state_is_in_the_home() else ():
                for name in names:
                    # Drafts and spools come and go.
                    with suppress(FileNotFoundError), (parent / name).open("rb") as file:
                        inside = str((parent / name).relative_to(settings.HOME))
                        archive.addfile(archive.gettarinfo(arcname=inside, fileobj=file), file)
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).rename(path)


def restore(path: Path, *, replace: bool) -> None:
    """State files that are newer than the backup stay, so that a stream can catch up with its target."""
    require_quiet()
    if not replace and _has_definitions():
        raise Refused("This home has definitions of its own. To replace them and their history, add --replace.")
    with tempfile.TemporaryDirectory(dir=settings.HOME) as name:
        folder = Path(name)
        _unpack(path, folder)
        _load_database(folder / DATABASE[connection.vendor])
        if (folder / home.KEY_FILE).exists():
            (folder / home.KEY_FILE).replace(settings.HOME / home.KEY_FILE)
        if (folder / STATE).exists():
            shutil.copytree(folder / STATE, settings.HOME / STATE, dirs_exist_ok=True, copy_function=os.replace)
    home.prepare()
    _end_what_was_running()


def require_quiet() -> None:
    names = presence.living()
    with suppress(DatabaseError):
        names += [each.name for each in Worker.objects.all() if each.is_alive and not presence.has_died(each.name)]
    if names:
        host, process, _ = min(names).rsplit(":", 2)
        raise Refused(f"LoaderUI is running as process {process} on {host}. End every serve, worker and run first.")


def _has_definitions() -> bool:
    with suppress(DatabaseError):
        return ConnectionPoint.objects.exists()
    return False


def _unpack(path: Path, folder: Path) -> None:
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            archive.extractall(folder, filter="data")
            # The checksum is checked only at the end of the stream, which tarfile does not reach.
            stream.read()
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Refused(f"{path} is damaged, or is not a backup: {error}.") from None
    kinds = [vendor for vendor, name in DATABASE.items() if (folder / name).is_file()]
    if not kinds:
        raise Refused(f"{path} is not a backup: it holds no control database.")
    if connection.vendor not in kinds:
        raise Refused(f"{path} holds a {kinds[0]} control database, but this one is {connection.vendor}.")


def _dump_database(copy: Path) -> None:
    if connection.vendor == "postgresql":
        _postgres_tool("pg_dump", "--format=custom", f"--file={copy}")
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(copy)) as snapshot:
        connection.connection.backup(snapshot)


def _load_database(copy: Path) -> None:
    connection.close()
    if connection.vendor == "postgresql":
        _postgres_tool("pg_restore", "--clean", "--if-exists", "--no-owner", "--single-transaction", str(copy))
        return
    live = connection.settings_dict["NAME"]
    for suffix in ("-wal", "-shm"):
        Path(f"{live}{suffix}").unlink(missing_ok=True)
    shutil.move(copy, live)


def _postgres_tool(*command: str) -> None:
    database = connection.settings_dict
    given = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    environment = {variable: str(database[key]) for variable, key in given.items() if database[key]}
    environment |= {
        f"PG{key.upper()}": str(value) for key, value in database["OPTIONS"].items() if key.startswith("ssl")
    }
    if not shutil.which(command[0]):
        raise Refused(f"{command[0]} is not on the PATH. Install PostgreSQL's client programs.")
    arguments = [command[0], "--no-password", f"--dbname={database['NAME']}", *command[1:]]
    result = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise Refused(result.stderr.strip())


def _end_what_was_running() -> None:
    """Those runs ended long ago. To resume one would repeat it."""
    with turn():
        active = Run.with_previews.filter(ended=None)
        ended = {"status": Status.STOPPED, "due": None, "heartbeat": None, "ended": timezone.now()}
        JobRun.objects.filter(run__in=active, status__in=ACTIVE).update(**ended)
        active.update(stopped_by="restore")
        for run in active:
            runs.advance(run.pk)
        Alert.objects.filter(due__isnull=False).update(due=None)
        Worker.objects.all().delete()
