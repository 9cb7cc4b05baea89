"""Where the records of delimited text begin and end. Arrow parses them, but lets broken quotes pass in silence."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from engine.formats.limits import RECORD_BYTES

_LONG_TEXT = 20_000
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


class BrokenRecord(Exception):
    """At `offset` of the text. With no `reason`, the record is too long."""

    def __init__(self, offset: int, reason: str | None = None) -> None:
        self.offset, self.reason = offset, reason


def count_lines(text: bytes) -> int:
    feeds = text.count(b"\n")
    return feeds + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else feeds


class Syntax:
    """A quote opens a value only at its start; elsewhere it is a character, as in 5" disk.

    With `spaced`, the spaces that follow a separator belong to it.
    """

    def __init__(self, delimiter: str, spaced: bool) -> None:
        self.delimiter, self.spaced = delimiter, spaced
        self._mark = delimiter.encode()
        mark = re.escape(self._mark)
        gap = b" *+" if spaced else b""
        field = rb"(?:%b)?+[^%b\r\n]*+" % (_QUOTED, mark)
        self._field = re.compile(rb"(?:^|%b%b)(%b)" % (mark, gap, field))
        self.record = re.compile(rb"(?!\Z)(%b(?:%b%b%b)*+)(?:\r\n?|\n|\Z)" % (field, mark, gap, field))
        inner = rb'(?<=[^%b\r\n%b])"' % (mark, b" " * spaced)
        self._sound = re.compile(rb'[^"]*+(?:(?:%b|%b(?= *+[%b\r\n]))[^"]*+)*+' % (inner, _QUOTED, mark))
        self._gaps = re.compile(rb"(%b%b) *+" % (field, rb"[%b\r\n]" % mark))
        self._edges = np.isin(np.arange(256), [*b'"\r\n', *self._mark])
        self._quoted = re.compile(_QUOTED)

    def cells(self, record: bytes) -> list[bytes]:
        """As written, with their quotes."""
        if record.startswith(self._mark):
            return [b"", *self.cells(b"x" + record)[1:]]
        return self._field.findall(record)

    def values(self, record: bytes) -> list[str]:
        return [_unquoted(cell).decode(errors="replace") for cell in self.cells(record)]

    def is_sound(self, record: bytes) -> bool:
        return self._sound.fullmatch(record + b"\n") is not None

    def is_blank(self, record: bytes) -> bool:
        return not record.strip(b" \t" + self._mark)

    def without_gaps(self, block: bytes) -> bytes:
        return self._gaps.sub(rb"\1", block) if self.spaced else block

    def blocks(self, text: bytes, more: Iterator[bytes], offset: int) -> Iterator[tuple[bytes, bool]]:
        """Whole records, each with its line end, and whether they are the last. `text` begins at `offset`."""
        for piece in more:
            end = self._whole_records(text, offset)
            # The last block keeps a record that is not blank, so that the end of the file can be judged.
            if end and (text[end:].strip() or piece.strip() or len(text) > RECORD_BYTES):
                yield text[:end], False
                text, offset = text[end:], offset + end
            if len(text) > RECORD_BYTES:
                raise BrokenRecord(offset)
            text += piece
        if len(text) > RECORD_BYTES and not self._whole_records(text[: RECORD_BYTES + 2], offset):
            raise BrokenRecord(offset)
        if not text.endswith(b"\n") or text.endswith((b"\n\n", b"\n\r\n")) or text.isspace():
            text = text.rstrip(b"\r\n\x1a")
            text += b"\n" if text else b""
        if (stop := self._sound_until(text, len(text), offset)) < len(text):
            raise BrokenRecord(offset + stop, "a quote opens a value and is never closed")
        yield text, True

    def _whole_records(self, text: bytes, offset: int) -> int:
        stop = len(text) - text.endswith(b"\r")
        while True:
            feed = text.rfind(b"\n", 0, stop)
            end = max(feed, text.rfind(b"\r", feed + 1, stop)) + 1
            if (stop := self._sound_until(text, end, offset)) == end:
                return end

    def _sound_until(self, text: bytes, end: int, offset: int) -> int:
        """`end`, or where a quote opens that is still open there."""
        if b'"' not in text or (end > _LONG_TEXT and self._quotes_pair_up(text, end)):
            return end
        stop = self._sound.match(text, 0, end).end()  # type: ignore[union-attr]
        if stop < end and self._quoted.match(text, stop, end):
            raise BrokenRecord(
                offset + stop, "a quoted value is not closed, or has a quote inside it that is not written twice"
            )
        return stop

    def _quotes_pair_up(self, text: bytes, end: int) -> bool:
        """The usual case, in a fifth of the pattern's time: every quote stands at the edge of a value, or doubled."""
        content = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(content == ord('"'))
        # The text ends with a line end, which is also what comes before its first byte.
        return not len(quotes) % 2 and bool(
            self._edges[content[quotes[::2] - 1]].all() and self._edges[content[quotes[1::2] + 1]].all()
        )


@cache
def syntax(delimiter: str, spaced: bool = False) -> Syntax:
    return Syntax(delimiter, spaced)


def _unquoted(cell: bytes) -> bytes:
    bare = cell.rstrip(b" ")
    return bare[1:-1].replace(b'""', b'"') if len(bare) > 1 and bare[0] == bare[-1] == ord('"') else cell
