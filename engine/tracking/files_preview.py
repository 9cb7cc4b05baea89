"""What a file document would read, for its form."""

from dataclasses import dataclass

from engine.document import Document
from engine.formats.read import Description, describe
from engine.plan import Endpoint
from engine.pool import connected
from engine.source import FileInfo
from engine.text import as_text


@dataclass(frozen=True)
class Preview:
    """Of the newest of `matches` files."""

    matches: int
    file: FileInfo
    found: Description

    @property
    def rows(self) -> list[tuple[str | None, ...]]:
        columns = [as_text(column.combine_chunks()).to_pylist() for column in self.found.rows.columns]
        return list(zip(*columns, strict=True))


def preview(endpoint: Endpoint, document: Document) -> Preview | None:
    """None if no file matches. Raises `LoadError`."""
    with connected("folder", endpoint) as folder:
        files = folder.files(document.files or "")
        if not files:
            return None
        newest = max(files, key=lambda file: (file.modified, file.path))
        return Preview(len(files), newest, describe(folder, newest, document))
