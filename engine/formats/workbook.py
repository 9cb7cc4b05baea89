"""Looks into a zipped workbook for what calamine would exhaust memory on, or pass over in silence."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from engine.errors import LoadError
from engine.formats.limits import BLOCK_BYTES, SHEET_CELLS, WORKBOOK_BYTES

_CELL = rb"<(?:\w+:)?c\s"
_FILLED = re.compile(_CELL + rb"""[^>]*?\br=["']([A-Z]{1,9})(\d{1,12})["'][^>]*+(?<!/)>""")
_NO_RESULT = re.compile(
    rb'%b(?![^>]*\bt="str")[^>]*?\br="([A-Z]+\d+)"[^>]*+><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>' % _CELL
)


def check_span(path: str, rows: int, columns: int) -> None:
    if rows * columns > SHEET_CELLS:
        raise LoadError(f"{path} has a sheet that spans more than the limit of {SHEET_CELLS:,} cells.")


def examine(file: IO[bytes], path: str) -> dict[str, str | None]:
    """For each sheet, a cell whose formula has no result. Reading each part to its end also proves its checksum."""
    if file.read(2) != b"PK":
        return {}
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > WORKBOOK_BYTES:
            raise LoadError(f"{path} unpacks to more than the limit of {WORKBOOK_BYTES >> 20} MB. Save it as CSV.")
        parts = {part.filename: _examine_part(archive.open(part), path) for part in archive.infolist()}
        return {name: parts.get(part) for name, part in _sheet_parts(archive)}


def _examine_part(part: IO[bytes], path: str) -> str | None:
    found, rows, columns, rest = None, 0, 0, b""
    with part:
        while piece := part.read(BLOCK_BYTES):
            text = rest + piece
            rest = text[-20_000:]
            if cells := _FILLED.findall(text):
                letters, numbers = zip(*cells, strict=True)
                rows, columns = max(rows, *map(int, set(numbers))), max(columns, *map(_column, set(letters)))
            check_span(path, rows, columns)
            if b"<f" in text and (cell := _NO_RESULT.search(text)):
                found = found or cell[1].decode()
    return found


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet_parts(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    if "xl/workbook.xml" not in archive.namelist():
        return
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = next((targets.get(value, "") for key, value in sheet.items() if key.endswith("}id")), "")
        yield sheet.get("name", ""), target[1:] if target.startswith("/") else f"xl/{target}"
