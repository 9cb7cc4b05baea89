"""A DuckDB connection that can compute and spill, and nothing else."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import Timer
from uuid import uuid4

import duckdb

from engine.plan import UNIT_BYTES
from engine.quoting import literal

type Connection = duckdb.DuckDBPyConnection

# The rest of a unit is for the batches in flight, and for the target.
_BYTES_PER_UNIT = UNIT_BYTES * 3 // 8
_TIME_LIMIT = ContextVar("time_limit", default=0.0)


def connect(spill: str = "", compute_units: int = 1, **settings: str) -> Connection:
    connection = duckdb.connect(
        config={
            "threads": compute_units,
            "memory_limit": f"{_BYTES_PER_UNIT * compute_units}B",
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "ieee_floating_point_ops": False,
        }
    )
    for name, value in {"TimeZone": "UTC", "Calendar": "gregorian", **settings}.items():
        connection.execute(f"SET {name} = {literal(value)}")
    connection.execute("SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")
    return connection


@contextmanager
def locked(scratch: str, compute_units: int = 1, **settings: str) -> Iterator[Connection]:
    """Works in UTC, spills under `scratch`, and cannot reach files, the network, extensions or Python's variables."""
    Path(scratch).mkdir(parents=True, exist_ok=True)
    # DuckDB names its spill files alike in every connection, so each gets a folder, which it makes and removes.
    connection = connect(str(Path(scratch, f"spill-{uuid4().hex}")), compute_units, **settings)
    timer = Timer(_TIME_LIMIT.get(), connection.interrupt)
    if timer.interval:
        timer.start()
    try:
        yield connection
    finally:
        timer.cancel()
        connection.close()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """For a preview. A job's time is kept by its worker, which can end the whole process."""
    with _TIME_LIMIT.set(seconds):
        yield


def explain(error: Exception) -> tuple[str, int | None]:
    """What went wrong in plain words, and at which byte of the query if `errors_as_json` is on and DuckDB knows."""
    message, position = str(error), None
    start = message.find('{"exception_type"')
    if start >= 0:
        details, _ = json.JSONDecoder(strict=False).raw_decode(message, start)
        message, position = details["exception_message"], details.get("position")
    message = re.sub(r"^([A-Z][\w ]+ Error: )+", "", message).split("\n\nLINE ")[0]
    for pattern, plain in _PLAIN_WORDS:
        if found := re.search(pattern, message, re.DOTALL):
            message = found.expand(plain)
            break
    return " ".join(message.split()), None if position is None else int(position)


_PLAIN_WORDS = (
    (r'^Referenced column "(.+?)" (?:was )?not found', r"There is no column “\1”."),
    (r"^\w+ Function with name (\S+) does not exist!(.*)", r"There is no function “\1”. \2"),
    (
        r"^Division by zero in expression \((.*)\)\. Use",
        r"\1 divides by zero. For NULL instead, write a / nullif(b, 0).",
    ),
    (r"^No function matches the given name and argument types '(.+?)'\.", r"The types do not fit in \1. Add a cast."),
    (r'^Could not choose a best candidate .*? call "(.+?)"\. In order', r"The types are unclear in \1. Add a cast."),
    (
        r'^column "?(.+?)"? must appear in the GROUP BY',
        r"Group by “\1”, or put it inside a function such as sum or max.",
    ),
    (r"^(?:failed to|could not) (?:allocate|pin)", "The steps need more memory. Give the job more compute units."),
)
