"""What a comparison found, for the job's page."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from engine.text import as_text
from engine.tracking.compare_difference import Difference

SAMPLES = {"changed": 20, "new": 5, "deleted": 5}
_VALUE_LENGTH = 500

type Row = list[str | None]


def summarize(difference: Difference) -> dict[str, Any]:
    """A sample has a cell for each of `columns`: its value, or the old and the new one where they differ."""
    changed = np.flatnonzero(difference.replaces >= 0)
    new = np.flatnonzero(difference.differs & (difference.replaces < 0))
    columns = difference.shape.schema.names
    # Neighbours in the baseline share a part, so few parts are read.
    shown = changed[np.argsort(difference.replaces[changed])[: SAMPLES["changed"]]]
    old_places = np.union1d(difference.replaces[shown], difference.missing[: SAMPLES["deleted"]])
    old = dict(zip(old_places, _as_rows(difference.baseline.rows(old_places), columns), strict=True))
    places = np.concatenate([shown, new[: SAMPLES["new"]]])
    now = _as_rows(difference.spooled(places).to_batches(), columns) if len(places) else []
    pairs: list[tuple[Row | None, Row | None]] = [
        *((old.get(difference.replaces[place]), row) for place, row in zip(places, now, strict=True)),
        *((old[place], None) for place in difference.missing[: SAMPLES["deleted"]]),
    ]
    samples = [_sample(before, after, difference.shape.schema) for before, after in pairs]
    # In a wide table, the key and what changed must be in view.
    marked = {place for sample in samples for place, cell in enumerate(sample["cells"]) if len(cell) > 1}
    order = sorted(
        range(len(columns)), key=lambda place: (columns[place] not in difference.shape.key, place not in marked)
    )
    return {
        "new": len(new),
        "changed": len(changed),
        "deleted": len(difference.missing),
        "unchanged": difference.records - len(new) - len(changed),
        "key": list(difference.shape.key),
        "columns": [columns[place] for place in order],
        "samples": [sample | {"cells": [sample["cells"][place] for place in order]} for sample in samples],
    }


def _sample(old: Row | None, new: Row | None, schema: pa.Schema) -> dict[str, Any]:
    cells = [
        [now] if _plain(was, kind) == _plain(now, kind) else [was, now]
        for was, now, kind in zip(old or new or (), new or old or (), schema.types, strict=True)
    ]
    return {
        "kind": "changed" if old and new else "new" if new else "deleted",
        "cells": [[value and value[:_VALUE_LENGTH] for value in cell] for cell in cells],
    }


def _plain(value: str | None, kind: pa.DataType) -> str | None:
    """A decimal column may have gained places since the old value was saved."""
    return value.rstrip("0").rstrip(".") if value and "." in value and pa.types.is_decimal(kind) else value


def _as_rows(batches: Iterable[pa.RecordBatch], columns: list[str]) -> list[Row]:
    rows: list[Row] = []
    for batch in batches:
        held = set(batch.schema.names)
        values = [as_text(batch[name]).to_pylist() if name in held else [None] * len(batch) for name in columns]
        rows += map(list, zip(*values, strict=True))
    return rows
