"""Refuses definitions that cannot give a right result, with the reason."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from engine import marks
from engine.errors import LoadError
from engine.plan import Input, Work
from engine.transform.lineage import keeps_source_file, key_after, name_after, sql_of
from engine.transform.steps import HIDDEN, INPUT, Step, blaming

if TYPE_CHECKING:
    from engine.transform.parse import Parsed

MAX_STEPS = 100

_IN_FULL = "Load the source in full"


def check(work: Work) -> None:
    """A table's own primary key is unknown here, so what depends on it is left to the run."""
    aliases = [each.alias for each in work.inputs]
    _check_outline(work, aliases)
    for other in work.inputs[1:]:
        check_whole(other)
    document = work.source.document
    if work.output.write == "replace" and document.load != "full":
        raise LoadError(
            f"write: replace would keep only the latest increment of load: {document.load}. "
            f"{_IN_FULL}, or write with upsert or append."
        )
    deletes = document.load == "cdc" or document.deletes
    if deletes and _write(work) == "append":
        raise LoadError("The source delivers deletes, which write: append cannot apply. Write with upsert.")
    for number, (step, parsed) in enumerate(zip(work.steps, sql_of(work.steps), strict=True), 1):
        with blaming(number, step):
            check_names(step, parsed, aliases, work.parameters)
            if deletes:
                check_deletes(step, parsed)
            if document.load != "full":
                _check_increment(step, parsed, work)
            _check_key(work, number)
    if deletes:
        _check_delete_key(work)
    if document.on_change == "replace" and not keeps_source_file(work.steps):
        raise LoadError(
            f"on_change: replace finds a file's earlier rows by {marks.SOURCE_FILE}, which the steps drop. "
            "Keep that column, or group by it."
        )


def check_whole(source: Input) -> None:
    document = source.document
    if document.load == "compare" and set(document.files or "") & set("*?"):
        raise LoadError(
            f"{document.name} means the newest file of {document.files}, and reading it in full would read them all. "
            "Use a document with load: full that names one file."
        )


def _check_outline(work: Work, aliases: list[str]) -> None:
    if len(work.steps) > MAX_STEPS:
        raise LoadError(f"A mapping has at most {MAX_STEPS} steps.")
    if work.steps and INPUT in map(str.casefold, aliases[1:]):
        raise LoadError(f"Only the first source can be called “{INPUT}”, which in a SQL step means the rows so far.")
    if len(set(map(str.casefold, aliases))) < len(aliases):
        raise LoadError("Two sources have the same name.")


def check_names(step: Step, parsed: list[Parsed], aliases: Iterable[str], parameters: Iterable[str]) -> None:
    aliases, known = list(aliases), list(parameters)
    read = {step.source.casefold()} if step.source else {name for part in parsed for name in part.sources} - {INPUT}
    if unknown := sorted(read - set(map(str.casefold, aliases))):
        raise LoadError(
            f"There is no source “{unknown[0]}”. A step reads only the mapping's sources: {', '.join(aliases)}."
        )
    for name in sorted(name for part in parsed for name in part.parameters):
        if name.casefold() not in map(str.casefold, known):
            raise LoadError(f"There is no parameter ${name} of type text, number, date or boolean.")
    made = [*(step.derive or ()), *(step.aggregate.columns if step.aggregate else ())]
    for name in (*made, *(step.rename or ()), *(step.rename or {}).values()):
        if name.casefold() in marks.ALL or name.casefold().startswith(HIDDEN):
            raise LoadError(f"“{name}” is a name that LoaderUI keeps for itself. Derive a copy under another name.")


def check_deletes(step: Step, parsed: list[Parsed]) -> None:
    looks_across = step.aggregate or step.deduplicate or any(part.has_window for part in parsed)
    if looks_across or (step.join and step.join.type in ("right", "full")) or (step.sql and not parsed[0].is_row_wise):
        raise LoadError(
            "The source delivers deletes, and this step would lose them, because it does not treat each row by itself. "
            "Load the rows into a table first, and run this step on that table in full."
        )


def _write(work: Work) -> str | None:
    return work.output.write or work.source.document.write


def _check_increment(step: Step, parsed: list[Parsed], work: Work) -> None:
    load, write = work.source.document.load, _write(work)
    per_file = load == "files" and step.aggregate and marks.SOURCE_FILE in step.aggregate.by
    per_file = per_file and (work.output.key is None or marks.SOURCE_FILE in work.output.key)
    if (step.aggregate or any(part.totals for part in parsed)) and write != "append" and not per_file:
        raise LoadError(
            f"load: {load} delivers only what is new, so this aggregate would overwrite totals with those of one "
            f"increment. {_IN_FULL}, or set write: append to keep a subtotal for each run."
        )
    if step.join and step.join.type in ("right", "full"):
        raise LoadError(
            f"A {step.join.type} join would take rows that an earlier run matched for unmatched ones. "
            f"{_IN_FULL}, or use an inner or left join."
        )
    if step.union and (write == "append" or not (work.output.key or key_after(work.steps, ()))):
        raise LoadError(
            f"“{step.union}” is read whole, so every run would add its rows again. "
            f"{_IN_FULL}, or give the target a key and write with upsert."
        )
    if step.deduplicate and step.deduplicate.keys and step.deduplicate.keep == "first" and write != "append":
        newest_first = bool(step.deduplicate.order_by) and "desc" in step.deduplicate.order_by[0].lower().split()
        if not newest_first:
            raise LoadError(f"A later increment would overwrite the first row of a key. {_IN_FULL}, or keep the last.")
    if step.sort and load == "cdc":
        raise LoadError("Sorting would change the order of the changes, so an old version of a row could win.")


def _check_key(work: Work, number: int) -> None:
    document = work.source.document
    upserts = _write(work) == "upsert" or (_write(work) is None and document.load != "full")
    if not upserts or work.output.key or not document.primary_key:
        return
    if key_after(work.steps, document.primary_key) is None is key_after(work.steps[:number], document.primary_key):
        raise LoadError(
            f"After this step the primary key ({', '.join(document.primary_key)}) no longer identifies a row, and "
            "an upsert needs one. Keep its columns, or give the target a key of its own."
        )


def _check_delete_key(work: Work) -> None:
    """A delete carries only the source's key, so the target's must follow from that alone."""
    if not (key := work.source.document.primary_key):
        return
    known = {name.casefold() for name in key}
    for step, parsed in zip(work.steps, sql_of(work.steps), strict=True):
        for name, part in zip(step.derive or (), parsed, strict=False):
            known = known | {name.casefold()} if part.names <= known else known - {name.casefold()}
        passed = (parsed[0].passes_as(name) if step.sql else name_after(step, parsed, name) for name in known)
        known = {name.casefold() for name in passed if name}
    for name in work.output.key or key_after(work.steps, key) or ():
        if name.casefold() not in known:
            raise LoadError(
                f"The source delivers deletes, which carry only its primary key, so they would be lost on a target "
                f"whose key includes “{name}”."
            )
