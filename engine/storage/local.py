"""A folder on this machine."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from engine.errors import LoadError
from engine.storage.volume import Entry, leaves_root

# What a network drive answers while it is away.
_PASSING = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.ENOTCONN)


def local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path) if url.startswith("file://") else url).expanduser()


@contextmanager
def drafted(path: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """A file to write, which takes its name only once it is whole and durable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            # Unlike a rename, a link refuses to replace.
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)


class LocalVolume:
    """Works on plain strings, since building a `Path` takes longer than reading a small file."""

    readers = 1

    def __init__(self, url: str) -> None:
        self._root = local_path(url).resolve()
        self._prefix = f"{self._root}/"
        home = os.environ.get("LOADERUI_HOME")
        self._home = Path(home).expanduser().resolve() if home else None
        self._confined_folders: set[str] = set()

    def confine(self, path: str) -> None:
        real = (self._root / path).resolve()
        if not real.is_relative_to(self._root):
            raise leaves_root(path)
        if self._is_private(real):
            raise LoadError(f"{path or self._root} lies in LoaderUI's own home folder, which no document may read.")

    def entries(self, folder: str, *, deep: bool) -> Iterator[Entry]:
        # Each job begins with a listing, so no verdict on a folder outlives the job.
        self._confined_folders.clear()
        with _explained(folder or str(self._root)), os.scandir(self._prefix + folder) as found:
            for each in found:
                if each.is_dir(follow_symlinks=False) and self._is_private(Path(each.path).resolve()):
                    continue
                # A file may be moved away between the listing and the look at it.
                with suppress(FileNotFoundError):
                    yield _entry(each.name, each.stat(), is_link=each.is_symlink())

    def entry(self, path: str) -> Entry:
        with _explained(path):
            return _entry(path, os.stat(self._confined(path)), is_link=False)  # noqa: PTH116

    def open(self, path: str) -> IO[bytes]:
        with _explained(path):
            return open(self._confined(path), "rb", buffering=0)  # noqa: PTH123

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None:
        self.confine(path)
        with _explained(path), drafted(self._root / path, replace=replace) as file:
            shutil.copyfileobj(content, file)

    def close(self) -> None:
        pass

    def _confined(self, path: str) -> str:
        folder = path.rpartition("/")[0]
        if folder not in self._confined_folders or os.path.islink(self._prefix + path):  # noqa: PTH114
            self.confine(path)
            self.confine(folder)
            self._confined_folders.add(folder)
        return self._prefix + path

    def _is_private(self, real: Path) -> bool:
        home = self._home
        return home is not None and real.is_relative_to(home) and not real.is_relative_to(home / "examples")


def _entry(name: str, found: os.stat_result, *, is_link: bool) -> Entry:
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
        # Opening a pipe or a device could wait for ever.
        raise FileNotFoundError(name)
    return Entry(name, stat.S_ISDIR(found.st_mode), found.st_size, found.st_mtime_ns, is_link, str(found.st_ctime_ns))


class _explained:
    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, NotADirectoryError):
            raise FileNotFoundError(self._path) from error
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError | FileExistsError):
            raise LoadError(f"{self._path}: {error.strerror}.", transient=error.errno in _PASSING) from error
