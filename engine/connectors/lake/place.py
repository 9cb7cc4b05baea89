"""Where a lake and its tables lie: a folder on this machine, or a prefix in a bucket."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import pyarrow.fs as pafs
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler

from engine.connectors.lake import LakeSettings
from engine.errors import LoadError
from engine.report import Report
from engine.storage.local import LocalVolume, local_path

LOG = "_delta_log"
# A writer that was paused while it held the turn must not hold up the others for ever. Commits are safe without it.
TURN_SECONDS = 60

# The library's errors differ only in their text, which also holds paths and durations such as 403.5ms.
_CAUSES = (
    (
        r"403 Forbidden|401 Unauthorized|lacked the necessary privileges|<Code>(ExpiredToken|InvalidToken)",
        "the store refused access. Check the keys and what they may do.",
        False,
    ),
    (r"NoSuchBucket|File not found: .*_delta_log/$", "there is no such bucket.", False),
    (r"redirect without LOCATION|AuthorizationHeaderMalformed", "the bucket is in another region. Set region.", False),
    (r"status code:? (429|50[0234])|<Code>(SlowDown|RequestTimeout)", "the store is busy or out of order.", True),
    (
        r"error sending request|timed out|connection (closed|reset|refused)|response body",
        "the store could not be reached, or the connection to it broke.",
        True,
    ),
    (r"No space left", "the disk is full.", True),
    (r"table is append-only", "it is append-only, so no row can be replaced. Use write: append.", False),
)
# The job itself is retried, with a longer pause, so the client need not hide an outage for minutes.
_RETRIES = {"max_retries": "2", "retry_timeout": "20s"}


@contextmanager
def explained(subject: str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError) as error:
        said = " ".join(re.sub(r"\x1b\[[\d;]*m|↳", "", str(error)).split())
        for pattern, cause, transient in _CAUSES:
            if re.search(pattern, said, re.IGNORECASE):
                raise LoadError(f"{subject}: {cause}", transient=transient) from error
        # Another writer's vacuum can remove a file of the version being read.
        raise LoadError(f"{subject}: {said}", transient=isinstance(error, FileNotFoundError)) from error


class Place:
    """The lake itself, or with a name one of its tables."""

    def __init__(self, settings: LakeSettings, name: str = "") -> None:
        if re.search(r"^\.|[/\\\x00-\x1f]", name):
            raise LoadError(f"{name} cannot name a lake table: it may hold no slash and may not begin with a dot.")
        self.settings, self.name = settings, name
        self.subject = f"Lake table {name}" if name else f"Lake {settings.url}"
        self.options = settings.storage_options() | _RETRIES if settings.is_s3 else {}
        self.folder: Path | None = None
        if settings.is_s3:
            self.uri = quote(f"{settings.url.rstrip('/')}/{name}", safe="/:")
        else:
            LocalVolume(settings.url).confine(name)
            self.folder = local_path(settings.url).resolve() / name
            self.uri = self.folder.as_uri()

    @cached_property
    def files(self) -> pafs.FileSystem:
        if self.folder:
            return pafs.SubTreeFileSystem(str(self.folder), pafs.LocalFileSystem())
        return pafs.PyFileSystem(DeltaStorageHandler(self.uri, self.options))

    def open(self, version: int | None = None) -> DeltaTable | None:
        if self.folder and not (self.folder / LOG).is_dir():
            return None
        with explained(self.subject):
            try:
                return DeltaTable(self.uri, version, self.options)
            except TableNotFoundError:
                return None

    def folders(self) -> list[str]:
        with explained(self.subject):
            found = self.files.get_file_info(pafs.FileSelector("", allow_not_found=True))
        names = (Path(each.path).name for each in found if each.type == pafs.FileType.Directory)
        return sorted(name for name in names if not name.startswith("."))

    def make(self) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def sync(self, name: str) -> None:
        """Makes a local file outlast a power cut."""
        if self.folder:
            with _descriptor(self.folder / name) as descriptor:
                os.fsync(descriptor)

    @contextmanager
    def turn(self, report: Report) -> Iterator[None]:
        """Spares writers on one machine from rewriting files for a commit that then loses the race."""
        if self.folder is None:
            yield
            return
        with _descriptor(self.folder) as descriptor:
            deadline = time.monotonic() + TURN_SECONDS
            while time.monotonic() < deadline and not _locked(descriptor):
                report.tick()
                time.sleep(0.005)
            yield


@contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
