"""Jobs from rows that were copied out of a spreadsheet."""

import csv
import io

from engine.names import match_name
from tasks.definitions import MappingDefinition
from tasks.errors import Refused

MAX_ROWS = 10_000
NAME, GROUP = "job", "group"


def read_rows(text: str, mapping: MappingDefinition) -> list[tuple[str, str, dict[str, str]]]:
    """Each row's job name, group name and parameter values. An empty cell is left out, and so inherits."""
    try:
        read = csv.reader(io.StringIO(text, newline=""), csv.excel_tab, strict=True)
        rows = [row for row in read if "".join(row).strip()]
    except csv.Error:
        raise Refused("A cell opens a quote and does not close it.", "rows") from None
    if not 2 <= len(rows) <= MAX_ROWS + 1:
        raise Refused(f"Paste a row of headings, and from 1 to {MAX_ROWS:,} rows below it.", "rows")
    parameters = [parameter.name for parameter in mapping.parameters]
    headings = [_heading(cell.strip(), parameters) for cell in rows[0]]
    if len(set(headings)) < len(headings):
        raise Refused("Two columns have the same heading.", "rows")
    found = []
    for number, row in enumerate(rows[1:], 2):
        if any(row[len(headings) :]):
            raise Refused(f"Row {number} has more cells than there are headings.", "rows")
        cells = {heading: cell.strip() for heading, cell in zip(headings, row, strict=False) if cell.strip()}
        values = {heading[1:]: cell for heading, cell in cells.items() if heading.startswith("$")}
        found.append((cells.get(NAME, ""), cells.get(GROUP, ""), values))
    return found


def _heading(cell: str, parameters: list[str]) -> str:
    if parameter := match_name(cell.removeprefix("$"), parameters):
        return f"${parameter}"
    if own := {NAME: NAME, "name": NAME, GROUP: GROUP}.get(cell.casefold()):
        return own
    known = ", ".join((NAME, GROUP, *parameters))
    raise Refused(f"The heading “{cell[:60]}” is not one of {known}. Columns must be separated by tabs.", "rows")
