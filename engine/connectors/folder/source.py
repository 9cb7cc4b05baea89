"""Lists, opens and stores the files of a folder, wherever it is."""

from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import IO

from engine.connectors.folder import FolderSettings
from engine.connectors.folder.pattern import Pattern, inside, is_ignored
from engine.errors import LoadError
from engine.source import FileInfo
from engine.storage.local import LocalVolume
from engine.storage.volume import Volume
from engine.words import plural

# Named, so that a local folder loads no network client.
_REMOTE = {"s3": "engine.storage.s3:S3Volume", "sftp": "engine.storage.sftp:SftpVolume"}


class FolderSource:
    def __init__(self, settings: FolderSettings) -> None:
        self._url = settings.url
        remote = _REMOTE.get(settings.scheme)
        self._volume: Volume = resolve_name(remote)(settings) if remote else LocalVolume(settings.url)
        self.readers = self._volume.readers

    def check(self) -> str:
        self._require_root()
        found = [entry for entry in self._volume.entries("", deep=False) if not is_ignored(entry.name)]
        folders = sum(entry.is_folder for entry in found)
        return f"Found {plural(len(found) - folders, 'file')} and {plural(folders, 'folder')}."

    def close(self) -> None:
        self._volume.close()

    def files(self, pattern: str) -> list[FileInfo]:
        wanted = Pattern(pattern)
        self._require_root()
        self._volume.confine(wanted.start)
        return sorted(self._walk(wanted.start, wanted), key=lambda file: file.path)

    def info(self, path: str) -> FileInfo | None:
        path = inside(path)
        try:
            entry = self._volume.entry(path)
        except FileNotFoundError:
            return None
        return None if entry.is_folder else FileInfo(path, entry.size, entry.modified, entry.stamp)

    def open(self, path: str) -> IO[bytes]:
        try:
            return self._volume.open(inside(path))
        except FileNotFoundError:
            raise LoadError(f"{path} is no longer in the folder.", transient=True) from None

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None:
        path = inside(path)
        if not path or is_ignored(path.rpartition("/")[2]):
            raise LoadError(f"A file named {path!r} would be hidden, and never load. Give it another name.")
        self._require_root()
        try:
            self._volume.put(path, content, replace=replace)
        except FileExistsError:
            raise LoadError(f"{path} is already in the folder.") from None
        except FileNotFoundError:
            raise LoadError(f"{path} cannot be stored: a part of its path is not a folder.") from None

    def _require_root(self) -> None:
        """A drive that is not mounted must not read as a folder with no files."""
        self._volume.confine("")
        with suppress(FileNotFoundError):
            if self._volume.entry("").is_folder:
                return
            raise LoadError(f"{self._url} is a file. The connection point must name the folder that holds it.")
        raise LoadError(f"The folder {self._url} does not exist. Create it, or correct the connection point's url.")

    def _walk(self, folder: str, wanted: Pattern) -> Iterator[FileInfo]:
        try:
            entries = list(self._volume.entries(folder, deep=wanted.is_deep))
        except FileNotFoundError:
            return
        prefix = f"{folder}/" if folder else ""
        for entry in entries:
            path = prefix + entry.name
            if not (wanted.may_match_below(path) if entry.is_folder else wanted.matches(path)):
                continue
            if entry.is_link:
                self._volume.confine(path)
            if not entry.is_folder:
                yield FileInfo(_printable(path), entry.size, entry.modified, entry.stamp)
            # Following a link to a folder within the root would list its files twice, or for ever.
            elif not (entry.is_link and wanted.is_recursive):
                yield from self._walk(path, wanted)


def _printable(path: str) -> str:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise LoadError(f"The name of the file {path!a} is not UTF-8. Rename it.") from None
    return path
