"""A mapping and one job's parameter values, bound into the engine's `Work`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from engine.document import Document
from engine.names import match_name
from engine.plan import Endpoint, Input, Output, Parameter, Work
from engine.transform.rules import check_whole
from engine.transform.steps import Deduplicate, Step
from tasks.catalog import Catalog
from tasks.definitions import VALUE_TYPES, MappingDefinition, ParameterSettings, spelled
from tasks.errors import Refused, parse

SOURCE_SETTINGS = ("filter", "format")
TARGET_SETTINGS = ("write", "key")

_UNKNOWN_POINT = Endpoint(name="", kind="", settings={})
_STAND_INS = {"text": "", "number": "0", "date": "2000-01-01", "boolean": "false"}
_INCREMENTAL = {"load", "incremental_keys", "on_change", "on_duplicate", "sort", "deletes", "follow"}
_SQL_WORDS = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|(?<![\w$])\$(?P<name>[A-Za-z_]\w*)""", re.DOTALL
)


def with_parameters(sql: str, spell: Callable[[str], str]) -> str:
    """Each $name outside quotes and comments is given the name that `spell` returns."""
    return _SQL_WORDS.sub(lambda word: f"${spell(word['name'])}" if word["name"] else word[0], sql)


def refuse_parameters(sql: str | None, what: str, field: str) -> None:
    """For SQL that no value is bound to, where SQLite would read a $name as NULL."""
    for word in _SQL_WORDS.finditer(sql or ""):
        if word["name"]:
            raise Refused(f"{what} cannot use {word[0]}, since only steps read parameters. Write the value.", field)


def values_for(mapping: MappingDefinition, *layers: Mapping[str, str]) -> dict[str, str]:
    """The defaults, overlaid by each layer in turn. A parameter that none gives is left out."""
    declared = {parameter.name: parameter for parameter in mapping.parameters}
    given = {name: each.default for name, each in declared.items() if each.default is not None}
    for layer in layers:
        given |= layer
    if unknown := given.keys() - declared.keys():
        known = f" It has: {', '.join(declared)}." if declared else ""
        raise Refused(f"Mapping {mapping.name} has no parameter {min(unknown)}.{known}", "parameters")
    try:
        return {name: declared[name].read(text) for name, text in given.items()}
    except ValueError as error:
        raise Refused(f"Parameter {error}.", "parameters") from None


def missing(mapping: MappingDefinition, values: Mapping[str, str]) -> list[str]:
    return [parameter.name for parameter in mapping.parameters if parameter.name not in values]


def settings_of(mapping: MappingDefinition, parameter: str) -> tuple[str, ...]:
    """The parameter settings that apply to it, which follow from where the mapping uses it."""
    in_source = any(f"${parameter}" in source.split("/", 1) for source in mapping.sources.values())
    in_target = f"${parameter}" in (mapping.target.connection_point, mapping.target.table)
    return (SOURCE_SETTINGS if in_source else ()) + (TARGET_SETTINGS if in_target else ())


def bind(
    mapping: MappingDefinition,
    values: Mapping[str, str],
    catalog: Catalog,
    settings: Mapping[str, ParameterSettings] | None = None,
) -> Work:
    """A parameter with no value gets a stand-in, so that the rest can be checked. Such work is not for running."""
    for name, chosen in (settings or {}).items():
        if stray := spelled(chosen).keys() - settings_of(mapping, name):
            raise Refused(f"The setting {min(stray)} does not apply to a parameter {name}.", "parameter_settings")
        refuse_parameters(chosen.filter, "A document's filter", "parameter_settings")
    binder = _Binder(mapping, values, catalog, settings or {})
    return Work(
        inputs=tuple(binder.input(alias, reference) for alias, reference in mapping.sources.items()),
        output=binder.output(),
        steps=mapping.steps,
        parameters={
            each.name: Parameter.model_validate(
                {"type": each.type, "text": values.get(each.name, _STAND_INS[each.type])}
            )
            for each in mapping.parameters
            if each.type in VALUE_TYPES
        },
    )


def in_full(work: Work) -> Work:
    """Reads all of the first source. Of files that would have been upserted, only each key's last version lands."""
    document, steps = work.source.document, work.steps
    check_whole(work.source)
    if document.load == "files" and not (work.output.write or document.write):
        if work.output.key:
            steps = (*steps, Step(deduplicate=Deduplicate(keys=work.output.key)))
        elif key := document.primary_key:
            renamed = tuple(document.renames.get(match_name(name, document.renames) or "", name) for name in key)
            steps = (Step(deduplicate=Deduplicate(keys=renamed)), *steps)
    whole = Document.model_validate({key: value for key, value in spelled(document).items() if key not in _INCREMENTAL})
    inputs = (work.source.model_copy(update={"document": whole}), *work.inputs[1:])
    return work.model_copy(update={"inputs": inputs, "steps": steps})


class _Binder:
    def __init__(
        self,
        mapping: MappingDefinition,
        values: Mapping[str, str],
        catalog: Catalog,
        settings: Mapping[str, ParameterSettings],
    ) -> None:
        self._mapping = mapping
        self._values = values
        self._catalog = catalog
        self._settings = settings

    def input(self, alias: str, reference: str) -> Input:
        first, slash, second = reference.partition("/")
        if slash:
            point, name = self._value(first, "connection_point"), self._value(second, "table")
        elif reference.startswith("$"):
            value = self._value(reference, "document")
            point, name = value.split("/", 1) if value else (None, None)
        else:
            raise Refused(
                f"Source {alias} must have the form connection_point/document, or be a $parameter.", "sources"
            )
        endpoint = _UNKNOWN_POINT if point is None else self._catalog.endpoint(point)
        if point is None or name is None:
            return Input(alias=alias, endpoint=endpoint, document=Document(name=alias, table=alias))
        is_table = second.startswith("$") and self._catalog.point(point).connector.source
        if is_table and name not in self._catalog.rows(point):
            document = Document(name=name, table=name)
        else:
            document = self._catalog.document(point, name)
        if changes := self._chosen((first, second), SOURCE_SETTINGS):
            spec = spelled(document)
            if "format" in changes:
                if not document.files:
                    raise Refused(f"{point}/{name} is not a file, so it has no format.", "parameter_settings")
                changes["format"] = spec.get("format", {}) | changes["format"]
            document = parse(Document, spec | changes)
        return Input(alias=alias, endpoint=endpoint, document=document)

    def output(self) -> Output:
        target = self._mapping.target
        point = self._value(target.connection_point, "connection_point")
        chosen = self._chosen((target.connection_point, target.table), TARGET_SETTINGS)
        return Output(
            endpoint=_UNKNOWN_POINT if point is None else self._catalog.target(point),
            table=self._value(target.table, "table") or target.table,
            write=chosen.get("write", target.write),
            key=chosen.get("key", target.key) or None,
        )

    def _value(self, part: str, wanted: str) -> str | None:
        if not part.startswith("$"):
            return part
        if not any(each.name == part[1:] and each.type == wanted for each in self._mapping.parameters):
            raise Refused(f"There is no parameter {part} of type {wanted}.", "parameters")
        return self._values.get(part[1:])

    def _chosen(self, parts: tuple[str, str], keys: tuple[str, ...]) -> dict[str, Any]:
        chosen = [spelled(settings) for name, settings in self._settings.items() if f"${name}" in parts]
        return {key: value for each in chosen for key, value in each.items() if key in keys}
