"""YAML as a definition file uses it."""

import re
from collections.abc import Container
from typing import Any, ClassVar

import yaml

from tasks.errors import Refused

MAX_BYTES = 5_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000


class _Loader(yaml.CSafeLoader):
    """Every value but null is text, and the key's type reads it. So NO stays a country, 007 a code, and 19.90 exact."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def dump(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def load(text: str | bytes) -> object:
    if len(text) > MAX_BYTES:
        raise Refused(f"A definition file has at most {MAX_BYTES // 1_000_000} MB. Split it into several.")
    try:
        _check_shape(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and so perhaps a password.
        raise Refused(f"{_line(error.problem_mark)}: {error.problem}{_hint(error)}.") from None
    except yaml.YAMLError, ValueError:
        raise Refused("This is not YAML text in UTF-8.") from None


class _Collection:
    def __init__(self, event: yaml.CollectionStartEvent, values: int) -> None:
        self.anchor = event.anchor
        self.is_mapping = isinstance(event, yaml.MappingStartEvent)
        self.values_before = values
        self.children = 0
        self.keys: set[str] = set()


def _check_shape(text: str | bytes) -> None:
    """Before anything is built: the nesting, the size with aliases written out, and keys given twice."""
    stack: list[_Collection] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            sizes[ended.anchor] = values - ended.values_before + 1
        if not isinstance(event, yaml.NodeEvent):
            continue
        _check_marks(event, sizes)
        if stack:
            _note_child(stack[-1], event)
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
        if isinstance(event, yaml.CollectionStartEvent):
            values += 1
            stack.append(_Collection(event, values))
        else:
            values += sizes[event.anchor]
        if len(stack) > MAX_DEPTH:
            raise Refused(f"{_line(event.start_mark)}: a definition file nests at most {MAX_DEPTH} deep.")
        if values > MAX_VALUES:
            raise Refused(f"A definition file has at most {MAX_VALUES:,} values, counting each use of an alias.")


def _check_marks(event: yaml.NodeEvent, anchors: Container[str | None]) -> None:
    if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
        raise Refused(f"{_line(event.start_mark)}: put a value that begins with ! in quotes.")
    if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
        raise Refused(f"{_line(event.start_mark)}: put a value that begins with * in quotes.")


def _note_child(parent: _Collection, event: yaml.NodeEvent) -> None:
    if parent.is_mapping and parent.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys:
            raise Refused(f"{_line(event.start_mark)}: the key {event.value} is given twice.")
        parent.keys.add(event.value)
    parent.children += 1


def _line(mark: Any) -> str:
    return f"Line {mark.line + 1}, column {mark.column + 1}"


def _hint(error: yaml.MarkedYAMLError) -> str:
    context = error.context or ""
    if "alias" in context:
        return "; put a value that begins with * in quotes"
    return (
        "; within { } or [ ], put a value that holds ${NAME} or a comma in quotes"
        if "parsing a flow" in context
        else ""
    )
