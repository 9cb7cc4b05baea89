"""What a document can say about its files. Whatever it leaves unset is found in the file."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from engine.value import Value

type FileKind = Literal["csv", "excel", "jsonl", "json", "parquet"]

TYPE_NAMES = ("text", "integer", "decimal", "float", "boolean", "date", "time", "timestamp", "timestamptz")
MAX_DIGITS = 38
THOUSANDS_MARKS = ",.'\u2019 \u00a0\u202f"
DATE_CODES = "YymdbBaAHIMSfpz"

_ALIASES = {
    "string": "text",
    "int": "integer",
    "bigint": "integer",
    "number": "decimal",
    "numeric": "decimal",
    "double": "float",
    "bool": "boolean",
    "datetime": "timestamp",
}


def _column_type(name: str) -> str:
    name = name.lower().replace(" ", "")
    if sized := re.fullmatch(r"(?:decimal|numeric)\((\d{1,3}),(\d{1,3})\)", name):
        digits, places = int(sized[1]), int(sized[2])
        if not 0 < digits <= MAX_DIGITS or places > digits:
            raise ValueError(f"a decimal has 1 to {MAX_DIGITS} digits, and no more places than digits")
        return f"decimal({digits},{places})"
    name = _ALIASES.get(name, name)
    if name not in TYPE_NAMES:
        raise ValueError(f"a column type is one of {', '.join(TYPE_NAMES)}, or of the form decimal(10,2)")
    return name


type ColumnType = Annotated[str, AfterValidator(_column_type)]


class Format(Value, frozen=True):
    kind: FileKind | None = Field(None, title="File type", description="Unset follows from each file's name.")
    delimiter: str | None = Field(
        None, title="Separator", description="The character between values, such as a comma, a semicolon or tab."
    )
    decimal: Literal[".", ","] | None = Field(
        None, title="Decimal mark", description="The point in 19.90, or the comma in 19,90."
    )
    thousands: str | None = Field(
        None, title="Thousands mark", description="What groups the digits of large numbers, as in 1,250,000."
    )
    encoding: str = Field(
        "utf-8", title="Encoding", description="Such as utf-8, utf-16, or cp1252 for older Windows programs."
    )
    date_format: str | None = Field(
        None, title="Date format", description="Such as %d.%m.%Y for 31.12.2026, or %m/%d/%Y for 12/31/2026."
    )
    header_row: int | None = Field(
        None, ge=0, le=1000, title="Header row", description="The line that names the columns, from 1. 0 means none."
    )
    units_row: bool | None = Field(
        None, title="Units row", description="Whether the row under the header has units or descriptions."
    )
    skip_footer: int | None = Field(
        None, ge=0, le=1000, title="Footer rows", description="How many rows to leave out at the end, such as a total."
    )
    sheet: str | None = Field(None, title="Sheet", description="Which sheet of a workbook to read.")
    array: str | None = Field(
        None, title="JSON array", description="The key that holds the rows, in a file that is one object. . means none."
    )
    null_values: tuple[str, ...] = Field(
        (), title="Values that mean NULL", description="Such as NA or NULL. An empty cell always does."
    )

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is None:
            return None
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("give one ASCII character other than a quote, or the word tab")
        return delimiter

    @field_validator("thousands")
    @classmethod
    def _is_a_thousands_mark(cls, mark: str | None) -> str | None:
        mark = " " if mark == "space" else mark
        if mark is not None and (len(mark) != 1 or mark not in THOUSANDS_MARKS):
            raise ValueError("give a comma, a point, an apostrophe, or the word space")
        return mark

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError, ValueError:
            raise ValueError(f"{encoding} is not a known encoding; try utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _names_a_day(cls, spelling: str | None) -> str | None:
        if spelling is None:
            return None
        codes = re.findall("%(.?)", spelling)
        if any(not code or code not in DATE_CODES for code in codes):
            raise ValueError(f"a date format can use {' '.join('%' + code for code in DATE_CODES)}")
        parts = [sum(code in part for code in codes) for part in ("Yy", "mbB", "d")]
        if parts != [1, 1, 1] or len(set(codes)) < len(codes):
            raise ValueError("a date format names the day, the month and the year once each, as in %d.%m.%Y")
        return spelling

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands cannot be the same mark")
        return self
