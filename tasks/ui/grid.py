"""Search, sorting and paging for a grid, all read from the URL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

PAGE_SIZES = (25, 50, 100, 250)

type Rows = QuerySet[Any] | Sequence[Any]


@dataclass
class Grid:
    """Rows as the URL's `q`, `sort`, `page` and `size` ask for them.

    `rows` is a query set or a list of objects or dictionaries. `sorts` maps each name that the URL may give to a
    field, and `default` is such a name, with "-" before it for descending. `search` lists the fields that `q` reads.
    """

    request: HttpRequest
    rows: Rows
    sorts: Mapping[str, str]
    default: str = ""
    search: Sequence[str] = ()
    default_size: int = PAGE_SIZES[0]

    @property
    def query(self) -> str:
        return self.request.GET.get("q", "").replace("\0", "").strip()[:200]

    @property
    def sort(self) -> str:
        asked = self.request.GET.get("sort", "")
        return asked if asked.removeprefix("-") in self.sorts else self.default

    @property
    def sizes(self) -> list[int]:
        return sorted({*PAGE_SIZES, self.default_size})

    @property
    def size(self) -> int:
        return next((size for size in self.sizes if str(size) == self.request.GET.get("size")), self.default_size)

    @property
    def filtered(self) -> bool:
        """Whether the URL narrows the rows, so that an empty grid can tell "no match" from "nothing yet"."""
        return any(value for name, value in self.request.GET.items() if name not in {"sort", "page", "size"})

    @cached_property
    def matches(self) -> Rows:
        """Every matching row in order, which is what an export wants."""
        return self._sorted(self._searched(self.rows))

    @cached_property
    def page(self) -> Page[Any]:
        return Paginator(self.matches, self.size).get_page(self.request.GET.get("page"))

    def _searched(self, rows: Rows) -> Rows:
        for word in self.query.split() if self.search else ():
            if isinstance(rows, QuerySet):
                rows = rows.filter(Q.create([(f"{field}__icontains", word) for field in self.search], Q.OR))
            else:
                rows = [row for row in rows if self._mentions(row, word)]
        return rows

    def _mentions(self, row: Any, word: str) -> bool:
        return any(word.casefold() in str(_value(row, field) or "").casefold() for field in self.search)

    def _sorted(self, rows: Rows) -> Rows:
        if not self.sort:
            return rows
        field, descending = self.sorts[self.sort.removeprefix("-")], self.sort.startswith("-")
        if isinstance(rows, QuerySet):
            order = F(field).desc(nulls_last=True) if descending else F(field).asc(nulls_last=True)
            # The primary key settles ties, or rows could repeat on one page and be missing from another.
            return rows.order_by(order, "-pk")
        known = [row for row in rows if _value(row, field) is not None]
        unknown = [row for row in rows if _value(row, field) is None]
        return sorted(known, key=_sort_key(field), reverse=descending) + unknown


def _value(row: Any, field: str) -> Any:
    for name in field.split("__"):
        row = row[name] if isinstance(row, Mapping) else getattr(row, name, None)
    return row


def _sort_key(field: str) -> Callable[[Any], Any]:
    def key(row: Any) -> Any:
        value = _value(row, field)
        return value.casefold() if isinstance(value, str) else value

    return key
