"""The components of docs/screens.md. They are built in, so templates need no {% load %}.

Django imports this module with its template engine, so it must stay light.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Number
from typing import Any
from urllib.parse import unquote

from django import template
from django.template import Context
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html

from tasks.ui import formats
from tasks.ui.grid import Grid

register = template.Library()

for _format in (formats.number, formats.compact, formats.size, formats.duration, formats.when, formats.ago):
    register.filter(_format)
register.filter(formats.plural)

# Status: (tone, icon)
STATUSES = {
    "triggered": ("neutral", "clock"),
    "running": ("info", "spinner"),
    "retrying": ("warning", "refresh"),
    "completed": ("success", "success"),
    "warning": ("warning", "warning"),
    "stopped": ("neutral", "stopped"),
    "failed": ("danger", "error"),
    "skipped": ("neutral", "skipped"),
}
TONE_ICONS = {"info": "info", "success": "success", "warning": "warning", "danger": "error"}
LONGEST_CELL = 300


def _component(name: str, /, **values: Any) -> str:
    return render_to_string(f"ui/components.html#{name}", values)


def _address(target: str, arguments: Sequence[Any]) -> str:
    return target if target.startswith(("/", "?")) else reverse(target, args=arguments)


@register.simple_tag
@cache
def icon(name: str) -> str:
    return format_html('<svg class="icon {1}-icon" aria-hidden="true"><use href="{0}#{1}"/></svg>', _sprite(), name)


def _sprite() -> str:
    return static("img/icons.svg")


@register.simple_tag
def status(value: str | None) -> str:
    if not value:
        return format_html('<span class="muted">{}</span>', "Never run")
    tone, symbol = STATUSES.get(value.lower(), ("neutral", "info"))
    return format_html('<span class="badge status {}">{}{}</span>', tone, icon(symbol), value.capitalize())


@register.simple_tag
def opens(target: str, *arguments: Any) -> str:
    """Attributes for a button that loads a URL, given by name or path, into the dialog."""
    attributes = 'type="button" aria-haspopup="dialog" hx-get="{}" hx-target="#dialog" hx-swap="innerHTML"'
    return format_html(attributes, _address(target, arguments))


@register.simple_tag
def posts(target: str, *arguments: Any) -> str:
    """Attributes for a button that posts to a URL, given by name or path."""
    return format_html('type="button" hx-post="{}" hx-swap="none" hx-sync="this:drop"', _address(target, arguments))


@register.simple_tag(takes_context=True)
def tab(context: Context, label: str, target: str, *arguments: Any, count: int | None = None) -> str:
    url = _address(target, arguments)
    return _component("tab", label=label, url=url, count=count, current=context["request"].path == unquote(url))


@register.simple_block_tag
def capture(content: str) -> str:
    return content


@register.simple_block_tag
def menu(content: str, label: str = "Actions", of: str = "", text: bool = False) -> str:
    """A button that opens its content as a menu. It shows three dots, or with `text` the label."""
    return _component("menu", content=content, label=label, of=of, text=text)


@register.simple_block_tag
def callout(content: str, tone: str = "info", title: str = "") -> str:
    return _component("callout", content=content, tone=tone, title=title, symbol=TONE_ICONS.get(tone, "info"))


@register.simple_block_tag
def empty(content: str, symbol: str, title: str) -> str:
    return _component("blank", content=content, symbol=symbol, title=title)


@register.simple_tag
def steps(labels: Iterable[str], current: int) -> str:
    """A wizard's steps. `current` counts from 1."""
    return _component("steps", labels=labels, current=current)


@register.simple_tag
def column(grid: Grid, label: str, name: str, kind: str = "") -> str:
    """A header cell that sorts the grid by `name`."""
    order = {name: "ascending", f"-{name}": "descending"}.get(grid.sort)
    following = f"-{name}" if order == "ascending" else name
    return _component("column", query=grid.request.GET, label=label, order=order, following=following, kind=kind)


@register.simple_tag
def search(grid: Grid, label: str = "Search") -> str:
    return _component("search", grid=grid, label=label)


@register.simple_tag
def choice(grid: Grid, name: str, label: str, choices: Iterable[Any]) -> str:
    """A list that sets the URL's `name`. Choices are texts, or pairs of value and label."""
    items = choices.items() if isinstance(choices, Mapping) else choices
    pairs = [(str(each[0]), each[1]) if isinstance(each, tuple | list) else (str(each), each) for each in items]
    return _component("choice", name=name, label=label, choices=pairs, chosen=grid.request.GET.get(name))


@register.simple_tag
def pager(grid: Grid) -> str:
    return _component("pager", grid=grid, page=grid.page, query=grid.request.GET)


@register.simple_tag
def preview(columns: Iterable[Any], rows: Iterable[Any], label: str = "Rows") -> str:
    """Rows of data. A column is a name, or a pair of name and type; a row is a sequence or a dictionary."""
    headers = [each if isinstance(each, tuple | list) else (each, "") for each in columns]
    values = [[row[name] for name, _ in headers] if isinstance(row, Mapping) else row for row in rows]
    return _component("preview", headers=headers, rows=values, label=label)


@register.filter
def cell(value: Any) -> str:
    """One value of the user's data, with NULL, empty text and outer spaces all visible."""
    if value is None:
        return format_html('<span class="null">{}</span>', "NULL")
    text = f"0x{value[:LONGEST_CELL].hex()}" if isinstance(value, bytes) else str(value)
    if not text:
        return format_html('<span class="null">{}</span>', "empty")
    kind = "number" if isinstance(value, Number) and not isinstance(value, bool) else "text"
    shown = text if len(text) <= LONGEST_CELL else text[:LONGEST_CELL] + "\N{HORIZONTAL ELLIPSIS}"
    return format_html('<span class="value {}">{}</span>', kind, shown)


@register.simple_tag
def diff(text: str) -> str:
    """A unified difference, with added and removed lines marked."""
    tags = {"+": "ins", "-": "del"}
    return _component("diff", lines=[(tags.get(line[:1], "span"), line) for line in text.splitlines()])
