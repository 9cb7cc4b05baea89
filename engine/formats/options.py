"""What a document can say about its files. Whatever it leaves unset is found in the file."""

from engine.value import Value

type ColumnType = str


class Format(Value, frozen=True):
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    header_row: int | None = None
    skip_footer: int = 0
    sheet: str | None = None
    null_values: tuple[str, ...] = ()
