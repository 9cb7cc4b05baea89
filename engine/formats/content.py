"""A file's bytes: hashed as they pass, unpacked, and checked against what was listed."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Self

from xxhash import xxh3_128

from engine.errors import LoadError
from engine.formats.limits import BLOCK_BYTES
from engine.formats.options import FileKind
from engine.source import FileInfo, Folder
from engine.words import plural

_KINDS: dict[str, FileKind] = {
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
    **dict.fromkeys(("jsonl", "ndjson"), "jsonl"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    "json": "json",
}
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF document",
    b"SQLite format 3\0": "a SQLite database",
    b"<?xml": "XML",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}


class FileChanged(LoadError):
    """`path` is not, or no longer, as it was listed. Rows already delivered from it must not land."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read.", transient=True)
        self.path = path


def kind_of(path: str) -> FileKind:
    return _KINDS.get(path.lower().removesuffix(".gz").rpartition(".")[2], "csv")


class Content:
    """Leaving it raises `FileChanged` in place of whatever a file that was being written seemed to have wrong."""

    def __init__(self, folder: Folder, file: FileInfo) -> None:
        self.path = file.path
        self._folder, self._file = folder, file
        self._hash = xxh3_128()
        self._left = file.size
        self._ahead = b""
        self._is_fetched = self._is_packed = False

    def fetched(self) -> Self:
        """A small file is read at once, so that this can happen on another thread."""
        if self._file.size <= BLOCK_BYTES:
            with self:
                self._ahead = b"".join(iter(self.read, b""))
            self._is_fetched = True
        return self

    def __enter__(self) -> Self:
        if self._is_fetched:
            return self
        try:
            self._stream = self._folder.open(self.path)
        except LoadError:
            self._require_unchanged()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._is_fetched:
            return
        self._stream.close()
        if error is None or (isinstance(error, LoadError) and not error.transient):
            self._require_unchanged()

    def again(self) -> Content:
        return Content(self._folder, self._file)

    def hash(self) -> bytes:
        while self._left:
            self.read()
        return self._hash.digest()

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        if self._ahead:
            piece, self._ahead = self._ahead[:size], self._ahead[size:]
            return piece
        if not self._left:
            return b""
        try:
            piece = self._stream.read(min(size, self._left))
        except OSError as error:
            raise LoadError(f"{self.path} could not be read: {error}.", transient=True) from error
        if not piece:
            self._require_unchanged()
            raise LoadError(f"{self.path} broke off {plural(self._left, 'byte')} before its end.", transient=True)
        self._left -= len(piece)
        self._hash.update(piece)
        return piece

    def pieces(self) -> Iterator[bytes]:
        first = self.read()
        if not first:
            raise LoadError(f"{self.path} is empty.")
        if first.startswith(_GZIP):
            self._ahead, self._is_packed = first + self._ahead, True
            return self._unpacked()
        if self.path.lower().endswith(".gz"):
            raise LoadError(f"{self.path} is named as a gzip file, but is not one.")
        return chain((first,), iter(self.read, b""))

    def text(self, encoding: str) -> Iterator[bytes]:
        """As UTF-8, in pieces that end between characters."""
        pieces = self.pieces()
        first = next(pieces, b"")
        if what := next((what for start, what in _NOT_TEXT.items() if first.startswith(start)), None):
            raise LoadError(f"{self.path} is {what}, not text with rows. Correct its name or format.kind.")
        decoded = self._decoded(chain((first,), pieces), encoding)
        return chain((next(decoded, b"").removeprefix(codecs.BOM_UTF8),), decoded)

    @contextmanager
    def whole(self, limit: int | None = None) -> Iterator[IO[bytes]]:
        """For a format that is read out of order."""
        pieces = self.pieces()
        if not (self._is_fetched or self._is_packed) and self._stream.seekable():
            self._require_within(self._file.size, limit)
            self.hash()
            self._stream.seek(0)
            yield self._stream
            return
        with SpooledTemporaryFile(4 * BLOCK_BYTES) as copy:
            for piece in pieces:
                copy.write(piece)
                self._require_within(copy.tell(), limit)
            copy.seek(0)
            yield copy

    def _require_within(self, size: int, limit: int | None) -> None:
        if limit and size > limit:
            raise LoadError(f"{self.path} is larger than the limit of {limit >> 20} MB.")

    def _unpacked(self) -> Iterator[bytes]:
        try:
            with gzip.GzipFile(fileobj=self, mode="rb") as unpacked:  # type: ignore[call-overload]
                yield from iter(lambda: unpacked.read(BLOCK_BYTES), b"")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise LoadError(f"{self.path} is a truncated or corrupt gzip file: {error}.") from None

    def _decoded(self, pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        try:
            yield from map(str.encode, codecs.iterdecode(pieces, encoding))
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            near = repr(getattr(error, "object", b"")[max(at - 20, 0) : at + 10]).removeprefix("b")
            raise LoadError(
                f"{self.path} is not {encoding} text, near {near}. Set format.encoding to the file's own, such as "
                "utf-8, utf-16, or cp1252 for older Windows programs."
            ) from None

    def _require_unchanged(self) -> None:
        if self._folder.info(self.path) != self._file:
            raise FileChanged(self.path)
