"""What each format supplies: rows whose types are not yet decided."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine.events import Reject
from engine.formats.content import Content
from engine.formats.options import Format

# written: text that may spell any type. plain: numbers, dates or booleans of the file's own, as text in ISO and JSON
# spelling. string: text by the file's word, which is no number but may spell a date. typed: in its final Arrow type.
type Origin = Literal["written", "plain", "string", "typed"]


class Cells(NamedTuple):
    values: pa.Array
    origin: Origin = "written"


@dataclass
class Chunk:
    """Row n is record `records[n]` of the file `paths[files[n]]`.

    `header` has the names that the files declare. `quotes_all` says that "" may be how they write an empty cell.
    """

    columns: dict[str, Cells]
    paths: Sequence[str]
    files: NDArray[np.int64]
    records: NDArray[np.int64]
    header: tuple[str, ...] = ()
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    quotes_all: bool = False
    comma_separated: bool = False

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.columns = {name: Cells(values.filter(kept), origin) for name, (values, origin) in self.columns.items()}
        self.files, self.records = self.files[kept], self.records[kept]

    def place(self, row: int) -> tuple[str, int]:
        return self.paths[self.files[row]], int(self.records[row])


class Reader:
    """One format. It may hold small files back, to deliver many of them as one chunk."""

    def __init__(self, options: Format) -> None:
        self.options = options
        # A format that can skip columns may skip those that this refuses.
        self.wants: Callable[[str], bool] = lambda name: True
        self.found: dict[str, object] = {}
        self.sheets: tuple[str, ...] = ()

    def read(self, content: Content) -> Iterator[Chunk]:
        raise NotImplementedError

    def flush(self) -> Iterator[Chunk]:
        return iter(())

    def lines(self, content: Content, records: Collection[int]) -> dict[int, int]:
        """The line on which each of these records begins, if the format has lines."""
        return {}


def spelled_cells(values: list[Any], spell: Callable[[Any], str], numbers: tuple[type, ...], options: Format) -> Cells:
    """A column of a format whose every value has a type of its own."""
    texts = [value if value is None or type(value) is str else spell(value) for value in values]
    if str not in set(map(type, values)):
        return Cells(pa.array(texts, pa.string()), "plain")
    if options.decimal == "," or options.thousands == ".":
        # A declared type reads the whole column by the document's marks.
        pairs = zip(values, texts, strict=True)
        texts = [text.replace(".", ",") if text and type(value) in numbers else text for value, text in pairs]
    return Cells(pa.array(texts, pa.string()), "string")
