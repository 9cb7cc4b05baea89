"""Decides how incoming columns meet a table's: which are new, dropped, renamed or wider."""

from dataclasses import dataclass

import pyarrow as pa

from engine import marks
from engine.casts import can_cast, fit, is_exact_number, is_number, type_name
from engine.errors import LoadError, Question
from engine.names import match_name
from engine.target import ANY_TYPE, HAS_DEFAULT, Rows, Table, is_own
from engine.text import is_binary, is_text

MAX_PRECISION = 38


@dataclass(frozen=True)
class Layout:
    """`schema` is the table's after the load. `fields` gives, for each incoming column, the one that takes it."""

    schema: pa.Schema
    fields: dict[str, pa.Field]
    changes: tuple[str, ...] = ()

    def retypes(self, before: pa.Schema) -> bool:
        return any(self.schema.field(field.name).type != field.type for field in before)

    @property
    def delivered(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields.values() if field.name != marks.SOURCE_FILE)


def lay_out(incoming: pa.Schema, table: Table, *, retype: bool = False, untyped: tuple[str, ...] = ()) -> Layout:
    """With `retype`, no row of the table survives the load, so any type may change.

    The `untyped` columns are text only because they have had no value to tell their type by.
    """
    columns = [field for field in incoming if field.name not in (marks.RECORD, marks.DELETED)]
    _refuse_twins([field.name for field in columns])
    if table.schema is None:
        fields = {field.name: _new_column(field, table) for field in columns}
        stamps = [pa.field(marks.STREAM_ID, pa.string()), pa.field(marks.LOAD_ID, pa.int64())]
        return Layout(pa.schema([*fields.values(), *map(table.store_as, stamps)]), fields)
    if not is_own(table.schema):
        return Layout(table.schema, _existing_columns(columns, table))
    whole = {field.name: field for field in table.schema}
    spelled = {name.casefold(): name for name in whole}
    fields, changes = {}, []
    for field in columns:
        if name := spelled.get(field.name.casefold()):
            column = _wide_enough(whole[name], field, table, retype, name in untyped)
            if column.type != whole[name].type:
                changes.append(f"Column {name} changes from {type_name(whole[name].type)} to {type_name(column.type)}.")
        else:
            column = _new_column(field, table)
            changes.append(f"New column {column.name} ({type_name(column.type)}).")
        fields[field.name] = whole[column.name] = column
    return Layout(pa.schema(whole.values()), fields, tuple(changes))


def dropped_columns(layout: Layout, before: tuple[str, ...], table: Table, settled: set[str]) -> list[str]:
    """`before` is what the stream delivered last time. `settled` names the new columns known to be no rename."""
    if not layout.fields or table.schema is None:
        return []
    existing, delivered = set(table.schema.names), set(layout.delivered)
    dropped = [name for name in before if name in existing and name not in delivered]
    added = [name for name in layout.delivered if name not in existing and name not in settled]
    if dropped and added:
        raise LoadError(
            f"Column {', '.join(dropped)} is gone and {', '.join(added)} is new. If that is a rename, set "
            f"renames: {{{added[0]}: {dropped[0]}}} on the document; if not, renames: {{{added[0]}: {added[0]}}}.",
            question=Question(kind="rename", subject={"dropped": [*dropped], "added": [*added]}),
        )
    return dropped


def _refuse_twins(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.casefold() in (marks.STREAM_ID, marks.LOAD_ID):
            raise LoadError(f"The column name {name} is reserved. Give the column another name with renames.")
        if name.casefold() in seen:
            raise LoadError(
                f"Columns {seen[name.casefold()]} and {name} would share a name in the target. Rename one of them."
            )
        seen[name.casefold()] = name


def _new_column(field: pa.Field, table: Table) -> pa.Field:
    typed = field.with_type(pa.string()) if pa.types.is_null(field.type) else field
    return table.store_as(typed.with_nullable(True))


def _existing_columns(columns: list[pa.Field], table: Table) -> dict[str, pa.Field]:
    fields, schema = {}, table.schema
    assert schema is not None
    for field in columns:
        if name := match_name(field.name, schema.names):
            fields[field.name] = column = schema.field(name)
            if ANY_TYPE in (column.metadata or {}) and (is_binary(field.type) or is_number(field.type)):
                fields[field.name] = table.store_as(field.with_name(name)).with_nullable(column.nullable)
            elif not can_cast(field.type, column.type):
                raise _lossy(column, field)
        elif field.name != marks.SOURCE_FILE:
            raise LoadError(
                f"The table has no column {field.name}, and LoaderUI never alters a table that it did not create. "
                "Add the column there, or leave it out of the document."
            )
    taken = {field.name for field in fields.values()}
    for column in schema:
        if fields and column.name not in taken and not column.nullable and HAS_DEFAULT not in (column.metadata or {}):
            raise LoadError(f"The table's column {column.name} needs a value, and the source has no such column.")
    return fields


def _wide_enough(column: pa.Field, field: pa.Field, table: Table, retype: bool, untyped: bool) -> pa.Field:
    if pa.types.is_null(field.type) or field.type == column.type:
        return column
    wanted = _new_column(field.with_name(column.name), table)
    kind = wanted.type if retype else _wider(column.type, wanted.type)
    numbers = is_number(column.type) and is_number(wanted.type)
    if kind != wanted.type and (untyped or (numbers and kind is None)) and _loses_nothing(column, wanted, table):
        kind = wanted.type
    if kind is None:
        raise _lossy(column, field)
    if kind == column.type:
        return column
    return wanted if kind == wanted.type else table.store_as(pa.field(column.name, kind))


def _loses_nothing(column: pa.Field, wanted: pa.Field, table: Table) -> bool:
    """Where the types alone cannot tell, the values that the table holds do."""
    numbers = is_number(column.type) and is_number(wanted.type)
    with table.read(Rows(), [column.name]) as rows:
        held = (batch[0] for batch in rows)
        return all(each.null_count == len(each) or (numbers and not fit(each, wanted)[1]) for each in held)


def _lossy(column: pa.Field, field: pa.Field) -> LoadError:
    return LoadError(
        f"Column {column.name} is {type_name(column.type)} in the target but {type_name(field.type)} in the source, "
        "and converting either would lose data. Cast it in a query or a step, or load into another table."
    )


def _wider(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """A type that holds the old values. Each new value is still checked as it is cast."""
    if old == new or is_text(old):
        return old
    if is_text(new):
        return None if is_binary(old) or pa.types.is_nested(old) else new
    if is_number(old) and is_number(new):
        return _wider_number(old, new)
    if pa.types.is_list(old) and pa.types.is_list(new):
        item = _wider(old.value_type, new.value_type)
        return item and (old if item == old.value_type else pa.list_(old.value_field.with_type(item)))
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        return _wider_struct(old, new)
    if {old, new} == {pa.date32(), pa.timestamp("us")}:
        return pa.timestamp("us")
    return None


def _wider_struct(old: pa.StructType, new: pa.StructType) -> pa.DataType | None:
    members = {field.name: field.type for field in old}
    for field in new:
        members[field.name] = _wider(members.get(field.name, field.type), field.type)
    distinct = len({name.casefold() for name in members}) == len(members)
    return pa.struct(members) if distinct and all(kind is not None for kind in members.values()) else None


def _wider_number(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    if is_exact_number(old) != is_exact_number(new):
        # A double holds any number of up to 15 digits.
        return pa.float64() if pa.types.is_floating(old) or sum(_digits(old)) <= 15 else None
    if not (pa.types.is_decimal(old) or pa.types.is_decimal(new)):
        return new if new.bit_width > old.bit_width else old
    whole, scale = map(max, _digits(old), _digits(new), strict=True)
    if (whole, scale) == _digits(old):
        return old
    if whole + scale > MAX_PRECISION and (pa.types.is_decimal256(old) or pa.types.is_decimal256(new)):
        return pa.decimal256(min(whole + scale, 76), scale)
    return pa.decimal128(min(whole + scale, MAX_PRECISION), scale)


def _digits(kind: pa.DataType) -> tuple[int, int]:
    """Before and after the point."""
    if pa.types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return len(str(2 ** (kind.bit_width - 1))), 0
