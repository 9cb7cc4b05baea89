"""Which columns a comparison covers, when the source's are not those of the prior version."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from engine.casts import is_exact_number, type_name
from engine.document import Document
from engine.names import match_name
from engine.text import is_text
from engine.tracking.saved_schema import dump_schema, restore_schema


@dataclass(frozen=True)
class Shape:
    """`targets` has each column's name in the target. `empty` are the columns in which no value has been seen."""

    schema: pa.Schema
    key: tuple[str, ...]
    targets: dict[str, str]
    empty: frozenset[str]

    @classmethod
    def of(cls, schema: pa.Schema, key: tuple[str, ...], document: Document) -> Shape:
        renamed = {name: match_name(name, document.renames) for name in schema.names}
        targets = {name: document.renames[found] if found else name for name, found in renamed.items()}
        return cls(schema, key, targets, frozenset(schema.names))

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Shape:
        schema = restore_schema(saved["schema"])
        return cls(schema, tuple(saved["key"]), saved["targets"], frozenset(saved["empty"]))

    def dump(self) -> dict[str, Any]:
        schema = dump_schema(self.schema)
        return {"schema": schema, "key": list(self.key), "targets": self.targets, "empty": sorted(self.empty)}

    @property
    def columns(self) -> list[str]:
        """In the order in which they are digested."""
        return sorted(self.schema.names)

    def successors(self, before: Shape) -> dict[str, str]:
        """Today's name of each earlier column that remains."""
        by_target = {target.casefold(): name for name, target in self.targets.items()}
        found = {
            name: match_name(name, self.targets) or by_target.get(target.casefold())
            for name, target in before.targets.items()
        }
        return {old: new for old, new in found.items() if new}

    def retyped(self, before: Shape) -> dict[str, str]:
        """In words, each change of type after which a value may be spelled otherwise, and so count as different."""
        pairs = {
            new: (before.schema.field(old).type, self.schema.field(new).type)
            for old, new in self.successors(before).items()
            if old not in before.empty
        }
        return {
            name: f"Column {name} was {type_name(old)} and is now {type_name(new)}"
            for name, (old, new) in pairs.items()
            if not _spelled_alike(old, new)
        }


def _spelled_alike(old: pa.DataType, new: pa.DataType) -> bool:
    if old == new or (is_exact_number(old) and is_exact_number(new)):
        return True
    return is_text(new) and (is_text(old) or pa.types.is_integer(old))
