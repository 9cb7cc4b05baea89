"""Runs steps, spelled as in a definition file, on rows in memory."""

from contextlib import nullcontext
from functools import partial
from tempfile import TemporaryDirectory

import pyarrow as pa
import yaml

from engine.plan import Parameter
from engine.transform.query import transform
from engine.transform.steps import Step


def spelled(text):
    return tuple(Step.model_validate(step) for step in yaml.safe_load(text))


def reader(rows):
    return rows if isinstance(rows, pa.RecordBatchReader) else pa.table(rows).to_reader(max_chunksize=5000)


def table(steps, rows, parameters=None, compute_units=1, upsert=None, **others):
    typed = {name: Parameter(type=kind, text=text) for name, (kind, text) in (parameters or {}).items()}
    openers = {name: partial(nullcontext, reader(other)) for name, other in others.items()}
    with (
        TemporaryDirectory() as scratch,
        transform(
            reader(rows), openers, spelled(steps), typed, scratch=scratch, compute_units=compute_units, upsert=upsert
        ) as result,
    ):
        return result.read_all()


def run(steps, rows, parameters=None, **others):
    return table(steps, rows, parameters, **others).to_pydict()
