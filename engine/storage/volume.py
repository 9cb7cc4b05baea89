"""What each kind of storage supplies. Paths are relative to its root, with forward slashes."""

from collections.abc import Iterable
from typing import IO, NamedTuple, Protocol

from engine.errors import LoadError

TIMEOUT_SECONDS = 30


class Entry(NamedTuple):
    """For a link, the rest describes what it points at."""

    name: str
    is_folder: bool
    size: int = 0
    modified: int = 0
    is_link: bool = False
    stamp: str = ""


class Unpinned(LoadError):
    """The server has shown who it is, and an Admin has yet to accept that: by saving `value` as `setting`."""

    def __init__(self, message: str, setting: str, value: str) -> None:
        super().__init__(message)
        self.setting, self.value = setting, value


class Volume(Protocol):
    """A missing path raises `FileNotFoundError`. Every other failure is a `LoadError`, also while a file is read."""

    # How many threads may read from it at once.
    readers: int

    def confine(self, path: str) -> None:
        """Refuse a path that links lead out of the root."""

    def entries(self, folder: str, *, deep: bool) -> Iterable[Entry]:
        """With `deep`, storage that has no real folders may answer with all files below, each by its path from here."""

    def entry(self, path: str) -> Entry: ...

    def open(self, path: str) -> IO[bytes]: ...

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None:
        """Readers never see a part of the file. Raises `FileExistsError` unless `replace`."""

    def close(self) -> None: ...


def leaves_root(path: str) -> LoadError:
    return LoadError(f"{path} leads outside the connection point's folder. Use a path within it.")
