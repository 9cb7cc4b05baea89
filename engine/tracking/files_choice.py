"""Chooses the files that a job reads, and what each does to its earlier rows."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from engine.errors import LoadError, Question
from engine.intent import write_mode
from engine.plan import Reprocess, Work
from engine.source import FileInfo
from engine.tracking.files_ledger import Ledger, Record
from engine.tracking.files_survey import Standing, instant, within

# first: it was never loaded. add: a new delivery under an old name. replace: its earlier rows go.
# repeat: its rows are upserted again, since those of its earlier deliveries must stay.
# check: its record stays as it is.
type Effect = Literal["first", "add", "replace", "repeat", "check"]


class Choice(NamedTuple):
    file: FileInfo
    record: Record
    effect: Effect

    @property
    def arrives(self) -> bool:
        """It takes the next place in the order of arrival, where the others keep theirs."""
        return self.effect == "add" or (self.effect == "first" and self.record.arrival >= 0)


def choose(standings: Iterable[Standing], work: Work, reprocess: Reprocess | None) -> list[Choice]:
    """In the order in which they apply."""
    if reprocess:
        readable = (each for each in in_interval(standings, reprocess) if each.status in ("loaded", "new", "changed"))
        chosen = [Choice(each.file, each.record, _again(each, work, reprocess)) for each in readable]
    else:
        due = (each for each in standings if each.status in ("new", "changed"))
        chosen = [Choice(each.file, each.record, _ordinary(each, work)) for each in due]
    return in_order(chosen)


def backdated(chosen: list[Choice], cutoff: datetime) -> list[Choice]:
    """Files that an earlier `modified_after` left out come before all that loaded meanwhile, not after them."""

    def placed(each: Choice) -> Choice:
        if each.effect != "first" or instant(each.file.modified) > cutoff:
            return each
        return each._replace(record=each.record._replace(arrival=each.file.modified - 2**62))

    return in_order([*map(placed, chosen)])


def choose_to_verify(standings: list[Standing], ledger: Ledger, work: Work) -> list[Choice]:
    """All that the target should hold. Rows that the folder cannot account for would pass for extra, and be removed."""
    chosen = [Choice(each.file, each.record, "check") for each in standings if each.status == "loaded"]
    chosen += choose(standings, work, None)
    whole = {
        each.file.path
        for each in chosen
        if each.effect == "replace" or (each.effect, each.record.deliveries) == ("check", 1)
    }
    for record in ledger.records().values():
        if record.deliveries and record.path not in whole:
            raise LoadError(
                f"A comparison has no meaning here: the folder no longer has all that was loaded from {record.path}."
            )
    return in_order(chosen)


def older_files(chosen: list[Choice], standings: list[Standing], ledger: Ledger) -> tuple[list[Choice], list[str]]:
    """Those that arrived before a replaced file: the ones that are still as they were loaded, and the others' paths."""
    last = max((each.record.arrival for each in chosen if each.effect == "replace"), default=0)
    older = {path for path, record in ledger.records().items() if record.deliveries and record.arrival < last}
    older -= {each.file.path for each in chosen}
    intact = [
        Choice(file, record, "check")
        for file, record, status, _ in standings
        if file.path in older and status == "loaded"
    ]
    return intact, sorted(older - {each.file.path for each in intact})


def in_order(chosen: list[Choice]) -> list[Choice]:
    def place(each: Choice) -> tuple[bool, int, str]:
        return each.arrives, each.file.modified if each.arrives else each.record.arrival, each.file.path

    return sorted(chosen, key=place)


def in_interval(standings: Iterable[Standing], reprocess: Reprocess) -> list[Standing]:
    return [each for each in standings if within([each.file.modified, *each.record.times], reprocess)]


def gone_from_interval(standings: Iterable[Standing], ledger: Ledger, reprocess: Reprocess) -> list[Record]:
    """The loaded files that a reprocess would read if they were still in the folder."""
    present = {each.file.path for each in standings}
    records = (record for record in ledger.records().values() if record.deliveries and record.path not in present)
    return [record for record in records if within(record.times, reprocess)]


def upserts(work: Work) -> bool:
    return write_mode(work, work.output.key or work.source.document.primary_key or ()) == "upsert"


def _ordinary(standing: Standing, work: Work) -> Effect:
    path, on_change = standing.file.path, work.source.document.on_change
    if standing.status == "new":
        return "first"
    if on_change is None and not upserts(work):
        raise LoadError(
            f"{path} changed after run {standing.record.run} loaded it. Is it a corrected or longer version, which "
            "replaces its earlier rows (on_change: replace), or a new delivery under the same name, which adds to "
            "them (on_change: add)?",
            question=Question(kind="on_change", subject={"file": path}),
        )
    return on_change or "add"


def _again(standing: Standing, work: Work, reprocess: Reprocess) -> Effect:
    file, record, on_change = standing.file, standing.record, work.source.document.on_change
    if standing.status == "new":
        return "first"
    if on_change == "add" and file.modified not in record.times and within([file.modified], reprocess):
        return "add"
    if record.deliveries == 1 or on_change == "replace" or reprocess.into:
        return "replace"
    if upserts(work):
        return "repeat"
    raise LoadError(
        f"{file.path} was delivered {record.deliveries} times under one name, and only its last version is in the "
        "folder, so replacing its rows would lose the others. Reprocess into another table."
    )
