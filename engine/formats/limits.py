"""What a file may not exceed."""

from engine.errors import LoadError

RECORD_BYTES = 16 << 20
COLUMNS = 2000
JSON_DEPTH = 100
WORKBOOK_BYTES = 512 << 20
SHEET_CELLS = 20_000_000

# Not a limit: about how much is read and typed at a time.
BLOCK_BYTES = 4 << 20


def check_columns(path: str, count: int) -> None:
    if count > COLUMNS:
        raise LoadError(f"{path}: there are more columns than the limit of {COLUMNS:,}.")


def record_too_long(path: str, line: int) -> LoadError:
    return LoadError(
        f"{path}, line {line}: the record is longer than the limit of {RECORD_BYTES >> 20} MB. "
        "Look for a quote that is never closed."
    )
