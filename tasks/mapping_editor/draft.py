"""A mapping while it is edited, complete or not. It travels with the page, so nothing is stored before Save."""

import re
from contextlib import suppress
from typing import Any, Literal, Self

from django.http import QueryDict
from django.utils.text import normalize_newlines
from pydantic import BaseModel, Field, model_validator

from engine.errors import LoadError
from engine.transform.lineage import sql_of
from engine.transform.steps import KINDS, Kind, Step
from tasks.bind import with_parameters
from tasks.definitions import MappingDefinition, TargetDefinition, spelled
from tasks.errors import Refused, parse
from tasks.mapping_editor.controls import SOURCE_FORM, STEP_FORMS, TARGET_FORM, Gap, Rows, StepForm

_UNCHOSEN_TARGET = {"connection_point": "$_target", "table": "_"}


class Mistake(Refused):
    """`place` is the node to correct."""

    def __init__(self, message: str, place: int, *, is_gap: bool = False) -> None:
        super().__init__(message)
        self.place = place
        self.is_gap = is_gap


class Node(BaseModel):
    kind: Kind | Literal["source", "target"]
    values: dict[str, Rows] = {}

    @classmethod
    def of(cls, kind: str, spec: Any) -> Self:
        node = cls.model_validate({"kind": kind})
        node.values = {each.key: each.rows(spec.get(each.key) if each.key else spec) for each in node.form.controls}
        return node

    @property
    def form(self) -> StepForm:
        return SOURCE_FORM if self.kind == "source" else TARGET_FORM if self.kind == "target" else STEP_FORMS[self.kind]

    @property
    def is_step(self) -> bool:
        return self.kind in KINDS

    @property
    def alias(self) -> str:
        from_document = re.sub(r"\W+", "_", self.text("document").rpartition("/")[2], flags=re.ASCII).strip("_")
        return self.text("alias") or re.sub(r"^(?=\d)", "_", from_document)

    def text(self, key: str) -> str:
        return ", ".join(row[0] for row in self.values.get(key, ()) if row)

    def read(self, posted: QueryDict) -> None:
        for control in self.form.controls:
            columns = [posted.getlist(f"node-{control.key}-{place}") for place in range(len(control.cells))]
            rows = [[normalize_newlines(cell).strip() for cell in row] for row in zip(*columns, strict=False)]
            self.values[control.key] = [row for row in rows if any(row)]

    def spec(self) -> Any:
        values = {each.key: each.value(self.values.get(each.key, [])) for each in self.form.controls}
        return values.get("") or {key: value for key, value in values.items() if value}

    def step(self) -> Step:
        return parse(Step, {self.kind: self.spec()})

    def sources_read(self) -> list[str]:
        if self.kind == "sql":
            with suppress(Refused, LoadError):
                return sorted(sql_of([self.step()])[0][0].sources)
        return [self.text(each.key).casefold() for each in self.form.controls if each.widget == "source"]


class DraftParameter(BaseModel):
    """With local scope, `value` serves only the preview."""

    name: str = ""
    type: str = "text"
    scope: str = "default"
    value: str = ""
    description: str = ""
    saved_as: str | None = None


class Draft(BaseModel):
    """`nodes` holds the sources, then the steps, then the target."""

    name: str = ""
    folder: str = ""
    description: str = ""
    version: int | None = None
    parameters: list[DraftParameter] = []
    nodes: list[Node] = Field([Node(kind="source"), Node(kind="target")], min_length=2)
    selected: int = Field(0, ge=0)

    @classmethod
    def of(cls, mapping: MappingDefinition, version: int | None = None) -> Self:
        parameters = [
            DraftParameter(
                **each.model_dump(exclude={"default"}),
                scope="local" if each.default is None else "default",
                value=each.default or "",
                saved_as=each.name,
            )
            for each in mapping.parameters
        ]
        nodes = [
            *(Node.of("source", {"alias": alias, "document": each}) for alias, each in mapping.sources.items()),
            *(Node.of(step.kind, step.spelled()[step.kind]) for step in mapping.steps),
            Node.of("target", spelled(mapping.target)),
        ]
        general = mapping.model_dump(include={"name", "folder", "description"})
        return cls(**general, version=version, parameters=parameters, nodes=nodes)

    @model_validator(mode="after")
    def _is_a_flow(self) -> Self:
        if not self.sources or self.selected >= len(self.nodes):
            raise ValueError("a draft has a source, and one of its nodes is selected")
        return self

    @property
    def node(self) -> Node:
        return self.nodes[self.selected]

    @property
    def sources(self) -> list[Node]:
        return [node for node in self.nodes if node.kind == "source"]

    @property
    def kept(self) -> dict[str, str]:
        """The present name of each saved parameter that is still there."""
        return {each.saved_as: each.name for each in self.parameters if each.saved_as and each.name}

    @property
    def steps_done(self) -> int:
        """How many steps lie at or before the selected node."""
        return sum(node.is_step for node in self.nodes[: self.selected + 1])

    def title_of(self, place: int) -> str:
        node = self.nodes[place]
        return f"{place - len(self.sources) + 1}. {node.form.title}" if node.is_step else node.alias or node.form.title

    def read(self, posted: QueryDict) -> None:
        self.name, self.folder = posted.get("name", ""), posted.get("folder", "")
        self.description = normalize_newlines(posted.get("description", ""))
        before = self.node.alias
        self.node.read(posted)
        self._read_parameters(posted)
        if before and self.node.alias and [node.alias for node in self.sources].count(before) == 0:
            self._follow_rename(before, self.node.alias)

    def can_move(self, by: int) -> bool:
        to = self.selected + by
        return (
            self.node.kind != "target" and 0 <= to < len(self.nodes) - 1 and self.nodes[to].is_step == self.node.is_step
        )

    @property
    def can_remove(self) -> bool:
        return self.node.is_step or (self.node.kind == "source" and len(self.sources) > 1)

    def act(self, action: str) -> None:
        match action.split(":"):
            case ["select", place] if place.isdecimal():
                self.selected = min(int(place), len(self.nodes) - 1)
            case ["add", "source"]:
                self._insert(len(self.sources), "source")
            case ["add", "parameter"]:
                self.parameters.append(DraftParameter())
            case ["add", kind] if kind in KINDS:
                self._insert(min(max(self.selected + 1, len(self.sources)), len(self.nodes) - 1), kind)
            case ["move", "-1" | "1" as by] if self.can_move(int(by)):
                self.nodes.insert(self.selected + int(by), self.nodes.pop(self.selected))
                self.selected += int(by)
            case ["remove"] if self.can_remove:
                del self.nodes[self.selected]
                self.selected = max(self.selected - 1, 0)
            case ["remove", place] if place.isdecimal():
                del self.parameters[int(place) : int(place) + 1]

    def definition(self) -> MappingDefinition:
        """Raises `Refused`, which is a `Mistake` where it lies in one node."""
        general = {"name": self.name, "folder": self.folder, "description": self.description}
        return parse(MappingDefinition, general | self._flow(len(self.nodes)))

    def so_far(self) -> MappingDefinition:
        """The sources and the steps up to the selected node, with a stand-in for the target."""
        spec = self._flow(min(max(self.selected + 1, len(self.sources)), len(self.nodes) - 1))
        spec["parameters"].append({"name": "_target", "type": "connection_point"})
        return parse(MappingDefinition, spec | {"name": "draft", "target": _UNCHOSEN_TARGET})

    def _flow(self, end: int) -> dict[str, Any]:
        spec: dict[str, Any] = {"sources": {}, "steps": []}
        for place, node in enumerate(self.nodes[:end]):
            try:
                if node.is_step:
                    spec["steps"].append(node.step())
                elif node.kind == "target":
                    spec["target"] = parse(TargetDefinition, node.spec())
                elif node.alias in spec["sources"]:
                    raise Refused(f"Another source is called {node.alias}. Give this one another name.")
                else:
                    spec["sources"][node.alias] = node.spec()["document"]
            except Refused as error:
                raise Mistake(str(error), place, is_gap=isinstance(error, Gap)) from None
        spec["parameters"] = [
            {"name": each.name, "type": each.type, "description": each.description}
            | ({"default": each.value} if each.scope == "default" else {})
            for each in self.parameters
            if each.name or each.value or each.description
        ]
        return spec

    def _read_parameters(self, posted: QueryDict) -> None:
        """Each use of a parameter follows its new name."""
        before = [each.name for each in self.parameters]
        for key in ("name", "type", "scope", "value", "description"):
            for parameter, text in zip(self.parameters, posted.getlist(f"parameter-{key}"), strict=False):
                setattr(parameter, key, text.strip().removeprefix("$") if key == "name" else normalize_newlines(text))
        after = [each.name for each in self.parameters]
        names = {
            old.casefold(): new
            for old, new in zip(before, after, strict=True)
            if old != new and new.isidentifier() and after.count(new) == 1
        }
        for row in (row for node in self.nodes for rows in node.values.values() for row in rows):
            row[:] = [with_parameters(cell, lambda name: names.get(name.casefold(), name)) for cell in row]

    def _insert(self, place: int, kind: str) -> None:
        node = Node.model_validate({"kind": kind})
        node.values = {each.key: [[self.sources[-1].alias]] for each in node.form.controls if each.widget == "source"}
        self.nodes.insert(place, node)
        self.selected = place

    def _follow_rename(self, old: str, new: str) -> None:
        for node in self.nodes:
            for control in node.form.controls:
                if control.widget == "source" and node.text(control.key) == old:
                    node.values[control.key] = [[new]]
