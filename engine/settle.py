"""Finds where a stream stands, by asking its target."""

import json
from dataclasses import dataclass

from xxhash import xxh3_128_hexdigest

from engine.errors import LoadError, ask_to_reload
from engine.plan import Plan, Work
from engine.report import Report
from engine.state import Drawer, Entry
from engine.target import Rows, Table, is_own


@dataclass(frozen=True)
class Footing:
    """`entry` is None for a stream that has loaded nothing."""

    entry: Entry | None
    # The operator accepted a changed target or definition, which takes a commit even with no rows.
    accepted: bool = False
    # Loads after this receipt are in the table but unknown here, so they are removed and loaded again.
    unknown_after: int | None = None
    # The target holds rows of a stream whose state is lost.
    orphaned: bool = False


def digest_of(value: object) -> str:
    return xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def fingerprint(work: Work) -> dict[str, str]:
    """What a position depends on, by the names that a message uses."""
    source, document, output = work.source.endpoint, work.source.document, work.output
    parts = {
        "source": [source.kind, source.settings["url"], document.table, document.query, document.files],
        "load type": document.load,
        "keys": [document.incremental_keys, document.primary_key, output.key],
        "filter": [document.filter, *(step.filter for step in work.steps if step.filter)],
        "parameter values": {name: parameter.text for name, parameter in work.parameters.items()},
        "target": [output.endpoint.kind, output.endpoint.settings["url"], output.table],
    }
    return {name: digest_of(part) for name, part in parts.items()}


def settle(plan: Plan, table: Table, drawer: Drawer, report: Report) -> Footing:
    if table.receipt is not None and table.receipt >= plan.receipt:
        raise LoadError("A later attempt at this job has already committed, so this one loads nothing.")
    found = drawer.entry(table.receipt) if table.receipt else None
    if found and found.commit.receipt > (plan.seen or 0):
        if plan.seen is None and not _has_rows(plan, table) and found.commit.job != plan.job:
            return Footing(None)
        report.emit(found.commit)
        if found.commit.job != plan.job:
            report.note(f"The target holds a commit of run {found.commit.run} that was not recorded. It is now.")
        entry: Entry | None = found
    else:
        entry = found if table.receipt == plan.seen else drawer.entry(plan.seen) if plan.seen else None
    if plan.seen is None and entry is None and (table.receipt is None or not _has_rows(plan, table)):
        return Footing(None)
    if entry and entry.commit.job == plan.job and entry.commit.receipt > (plan.seen or 0):
        return Footing(entry)
    if plan.options.reset or (plan.work.source.document.load == "full" and plan.options.action != "undo"):
        return Footing(entry, orphaned=entry is None)
    return _check(plan, table, entry, report)


def _check(plan: Plan, table: Table, entry: Entry | None, report: Report) -> Footing:
    problem = _problem(plan, table, entry)
    if problem is None:
        return Footing(entry)
    # One load type cannot read the position of another, and would deliver everything again.
    if entry is None or "load type" in _changed(plan, entry):
        raise ask_to_reload(problem, carry_on=False)
    if not plan.options.carry_on:
        raise ask_to_reload(problem, carry_on=True)
    report.note(f"{problem} Carrying on from the saved position, as asked.")
    ahead = (table.receipt or 0) > entry.commit.receipt
    return Footing(entry, accepted=True, unknown_after=entry.commit.receipt if ahead else None)


def _problem(plan: Plan, table: Table, entry: Entry | None) -> str | None:
    name = plan.work.output.table
    if (table.receipt or 0) > (entry.commit.receipt if entry else plan.seen or 0):
        return f"Table {name} is ahead: it holds a load that this installation has no record of, as after a restore."
    if entry is None:
        return "The state store has lost this stream's position."
    if changed := _changed(plan, entry):
        return f"The {' and the '.join(changed)} changed since the last load, so the saved position may not hold."
    if entry.position is None:
        return None
    happened = _disturbance(plan, table, entry)
    return happened and f"Table {name} {happened} since the last load."


def _changed(plan: Plan, entry: Entry) -> list[str]:
    if entry.origin is None and entry.position is None:
        return []
    return [part for part, digest in fingerprint(plan.work).items() if entry.fingerprint.get(part) != digest]


def _disturbance(plan: Plan, table: Table, entry: Entry) -> str | None:
    if table.schema is None:
        return "was dropped"
    if table.receipt != entry.commit.receipt:
        return "was restored from a backup or created again"
    emptied = entry.at_least and not _has_rows(plan, table, upserts=entry.upserts)
    return table.disturbance() or ("was emptied" if emptied else None)


def _has_rows(plan: Plan, table: Table, *, upserts: bool = True) -> bool:
    if table.schema is None:
        return False
    # Other streams may have taken over every key of this one.
    mine = is_own(table.schema) and not (plan.siblings and upserts)
    return table.has(Rows(stream=plan.stream) if mine else Rows())
