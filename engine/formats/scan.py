"""Passes over a list of files, whatever their formats."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pkgutil import resolve_name

from engine.events import Reject
from engine.formats.chunk import Chunk, Reader
from engine.formats.content import Content, kind_of
from engine.formats.options import FileKind, Format
from engine.formats.units import settle_units
from engine.report import Report
from engine.source import FileInfo, Folder

# Named, so that a job imports only the libraries of its own formats.
_READERS: dict[FileKind, str] = {
    "csv": "engine.formats.delimited:DelimitedReader",
    "excel": "engine.formats.excel:ExcelReader",
    "json": "engine.formats.json_rows:JsonReader",
    "jsonl": "engine.formats.json_rows:JsonLinesReader",
    "parquet": "engine.formats.parquet:ParquetReader",
}


class Scan:
    def __init__(
        self, folder: Folder, files: Sequence[FileInfo], options: Format, report: Report, wants: Callable[[str], bool]
    ) -> None:
        self._wants = wants
        self._folder, self._files, self._options, self._report = folder, files, options, report
        self.hashes: dict[str, bytes] = {}
        self.reader = Reader(options)

    def kind(self, path: str) -> FileKind:
        return self._options.kind or kind_of(path)

    def chunks(self) -> Generator[Chunk]:
        begun: set[str] = set()
        with closing(self._chunks()) as chunks:
            for chunk in chunks:
                settle_units(chunk, begun, self._options)
                yield chunk

    def _chunks(self) -> Generator[Chunk]:
        kind = None
        with closing(self._contents()) as contents:
            for content in contents:
                self._report.tick()
                if (own := self.kind(content.path)) != kind:
                    yield from self.reader.flush()
                    kind, self.reader = own, self._reader(own)
                with content:
                    yield from self.reader.read(content)
                    self.hashes[content.path] = content.hash()
        yield from self.reader.flush()

    def locate(self, rejects: list[Reject]) -> list[Reject]:
        """Adds the line to those that come from these files."""
        wanted = defaultdict(set)
        for reject in rejects:
            if reject.line is None and reject.record is not None:
                wanted[reject.file].add(reject.record)
        lines: dict[tuple[str | None, int | None], int] = {}
        for file in self._files if wanted else ():
            if file.path in wanted:
                with Content(self._folder, file) as content:
                    found = self._reader(self.kind(file.path)).lines(content, wanted[file.path])
                lines |= {(file.path, record): line for record, line in found.items()}
        return [each.model_copy(update={"line": lines.get((each.file, each.record), each.line)}) for each in rejects]

    def _contents(self) -> Generator[Content]:
        contents = (Content(self._folder, file) for file in self._files)
        # Far storage answers slowly, but may answer many requests at once.
        if (readers := getattr(self._folder, "readers", 1)) == 1:
            yield from contents
            return
        with ThreadPoolExecutor(readers) as pool:
            yield from pool.map(Content.fetched, contents, buffersize=2 * readers)

    def _reader(self, kind: FileKind) -> Reader:
        reader: Reader = resolve_name(_READERS[kind])(self._options)
        reader.wants = self._wants
        return reader
