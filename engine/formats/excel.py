"""Excel and OpenDocument workbooks."""

from collections.abc import Collection, Iterator
from datetime import datetime, time, timedelta
from typing import IO, Any

import numpy as np
import pandas as pd
from python_calamine import CellError, SheetTypeEnum, SheetVisibleEnum

from engine.errors import LoadError
from engine.formats import header
from engine.formats.chunk import Cells, Chunk, Reader, spelled_cells
from engine.formats.content import Content
from engine.formats.limits import WORKBOOK_BYTES, check_columns
from engine.formats.workbook import check_span, examine
from engine.names import match_name

_CHUNK_CELLS = 500_000


class ExcelReader(Reader):
    """A record's number is that of its row in the sheet, from 0."""

    def read(self, content: Content) -> Iterator[Chunk]:
        path = content.path
        with content.whole(WORKBOOK_BYTES) as copy:
            grid = self._grid(copy, path)
        check_columns(path, grid.shape[1])
        start, names = self._header(grid, path)
        records = start + np.flatnonzero((grid[start:] != "").any(axis=1))
        if self.options.skip_footer:
            records = records[: -self.options.skip_footer]
        elif self.options.skip_footer is None and len(records):
            last = grid[max(start, records[-1] + 1 - header.FOOTER_ROWS) : records[-1] + 1]
            header.refuse_footer([[*map(_text, row)] for row in last], path)
        used = {
            name or header.unnamed(index): index
            for index, name in enumerate(names)
            if name or (grid[records, index] != "").any()
        }
        for part in np.array_split(records, len(records) * len(used) // _CHUNK_CELLS + 1):
            columns = {name: self._cells(grid[part, index]) for name, index in used.items()}
            chunk = Chunk(columns, [path], np.zeros_like(part), part, tuple(filter(None, names)))
            if self.options.header_row is None and (grid[: start - 1] != "").any():
                chunk.notes.append(header.note_on_title(start))
            if self.options.sheet is None and len(self.sheets) > 1:
                chunk.notes.append(f"Of the workbook's sheets, only {self.found['sheet']} is read.")
            yield chunk

    def lines(self, content: Content, records: Collection[int]) -> dict[int, int]:
        return {record: record + 1 for record in records}

    def _grid(self, file: IO[bytes], path: str) -> Any:
        try:
            uncalculated = examine(file, path)
            file.seek(0)
            with pd.ExcelFile(file, engine="calamine") as book:
                sheet, grid = self._sheet(book, path)
        except LoadError, KeyboardInterrupt, SystemExit, MemoryError:
            raise
        # A damaged workbook fails in many ways. One is a panic in calamine, which is no Exception.
        except BaseException as error:
            raise LoadError(
                f"{path} is truncated, corrupt, protected by a password or not a workbook: {error}."
            ) from None
        if cell := uncalculated.get(sheet):
            raise LoadError(f"{path}: the formula in {cell} has no saved result. Open the workbook and save it again.")
        return grid

    def _sheet(self, book: pd.ExcelFile, path: str) -> tuple[str, Any]:
        sheets = [each for each in book.book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.sheets = tuple(each.name for each in sheets)
        if wanted := self.options.sheet:
            if not (name := match_name(wanted, self.sheets)):
                raise LoadError(f"{path} has no sheet {wanted}. Set format.sheet to one of: {', '.join(self.sheets)}.")
            candidates = [name]
        else:
            candidates = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        tables, lists = {}, {}
        for name in candidates:
            sheet = book.book.get_sheet_by_name(name)
            check_span(path, *(last + 1 for last in sheet.end or (0, 0)))
            # pandas' own parser would make an error cell an empty one.
            grid = pd.DataFrame(sheet.to_python(skip_empty_area=False, preserve_errors=True), dtype=object).to_numpy()
            if ((grid != "").sum(axis=1) > 1).sum() > 1:
                tables[name] = grid
            elif grid.size:
                lists[name] = grid
            if len(tables) > 1:
                break
        # A cover or a page of notes is no rival to a table.
        chosen = tables or lists
        if not chosen:
            raise LoadError(f"{path} is empty{f' on sheet {wanted}' if wanted else ''}.")
        if len(chosen) > 1:
            raise LoadError(f"{path} has rows on several sheets. Set format.sheet to one of: {', '.join(candidates)}.")
        self.found = {"sheet": next(iter(chosen))}
        return chosen.popitem()

    def _header(self, grid: Any, path: str) -> tuple[int, list[str]]:
        line = self.options.header_row
        if line is None:
            first = int((grid != "").any(axis=1).argmax())
            rows = [[*map(_text, row)] for row in grid[first : first + header.SAMPLE_ROWS]]
            if not any(map(header.filled, rows)):
                raise LoadError(f"{path} is empty.")
            index = header.find_header(rows)
            line = first + index + 1
            header.require_names(rows[index:], path, line)
        elif line and not (grid[line - 1 : line] != "").any():
            raise LoadError(f"{path} has no names on line {line}. Correct format.header_row.")
        self.found["header_row"] = line
        names = [*map(_text, grid[line - 1])] if line else [""] * grid.shape[1]
        return line, header.column_names(names, f"{path}, line {line}")

    def _cells(self, column: Any) -> Cells:
        nothing = {"", *self.options.null_values}
        shown = (value.value if type(value) is CellError else value for value in column.tolist())
        values = [None if value in nothing else value for value in shown]
        return spelled_cells(values, _text, (float,), self.options)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return f"-{clock}" if value < timedelta() else clock
    if isinstance(value, CellError):
        return value.value
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
