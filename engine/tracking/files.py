"""Files that the ledger lacks, or that changed, are new."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from engine.errors import LoadError, StartOver
from engine.formats.read import FileRead, FileRows
from engine.pool import connected
from engine.state import Position
from engine.tracking.file_labels import FILES_LOADED, LAST_LOAD_TIME
from engine.tracking.file_reading import read_narrowed, still_written
from engine.tracking.files_choice import (
    Choice,
    backdated,
    choose,
    choose_to_verify,
    gone_from_interval,
    in_interval,
    in_order,
    older_files,
)
from engine.tracking.files_ledger import Ledger, Record
from engine.tracking.files_prints import Prints, with_rows_hashed
from engine.tracking.files_survey import BY_OPERATOR, Standing, instant, survey
from engine.tracking.tracker import Changes, Reading, no_rows
from engine.words import listed

_NAMES_SHOWN = 5
_FILES_LISTED = 100


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    plan = reading.plan
    verifies = plan.options.action in ("verify", "repair")
    if verifies:
        reading = replace(reading, position=reading.discarded, discarded=None)
    if plan.options.action == "edit":
        raise LoadError("The position of load: files cannot be edited. Reprocess files, or skip or load one.")
    data = dict(reading.position.data) if reading.position else {}
    if plan.options.reprocess and reading.position is None:
        raise LoadError("No file has been loaded yet, so there is nothing to reprocess. Run the task first.")
    ledger = _open_ledger(reading)
    with connected("folder", reading.endpoint) as folder:
        standings = survey(folder, ledger, reading.document, plan.options, partial(still_written, reading, folder))
        if verifies:
            chosen = choose_to_verify(standings, ledger, plan.work)
        else:
            chosen = choose(standings, plan.work, plan.options.reprocess)
        if "cutoff" in data:
            chosen = backdated(chosen, datetime.fromisoformat(data["cutoff"]))
        _tell(reading, ledger, standings, chosen)
        if not chosen:
            yield Changes(rows=no_rows(), position=lambda: _position(ledger, data) if ledger.amended else None)
            return
        fallback = older_files(chosen, standings, ledger)[0] if reading.memo.get("keys lost") else []
        files = [each.file for each in in_order(chosen + fallback)]
        suspects = reading.memo.setdefault("suspects", set())
        for file, record, status, _ in standings:
            if status == "loaded" and file.path in suspects and record.prints[-1:] == [record.content]:
                ledger.amend(with_rows_hashed(reading, folder, file, record, data.get("learned")))
                reading.memo.setdefault("amended", []).append(ledger.amended[file.path])
        prints = Prints([each.file for each in chosen], suspects)
        with read_narrowed(reading, folder, files, data.get("learned"), prints.add) as narrowed:

            def position() -> Position:
                _set_copies_aside(reading, ledger, chosen, narrowed.read, prints)
                return _position(ledger, _enter(reading, ledger, chosen, narrowed.read, prints, data))

            in_place = not (verifies or (plan.options.reprocess and plan.options.reprocess.into))
            yield Changes(
                rows=narrowed.rows,
                position=position,
                primary_key=narrowed.key,
                retract_files=tuple(each.file.path for each in chosen if in_place and each.effect == "replace"),
                arrival=_arrival(ledger, chosen, data) if in_place and not chosen[0].arrives else {},
                keys_lost=partial(_look_for_lost_keys, reading, ledger, standings, chosen),
                fallback_files=tuple(each.file.path for each in fallback),
            )


def _look_for_lost_keys(reading: Reading, ledger: Ledger, standings: list[Standing], chosen: list[Choice]) -> None:
    intact, others = older_files(chosen, standings, ledger)
    if intact and not reading.memo.get("keys lost"):
        reading.memo["keys lost"] = True
        raise StartOver("A corrected file no longer has some of its keys, so older files are searched for them.")
    if others:
        reading.report.warn(
            "Rows were removed whose keys a corrected file no longer has. Older files may have had those keys, but "
            f"are gone or have changed: {listed(others, _NAMES_SHOWN)}."
        )


def _open_ledger(reading: Reading) -> Ledger:
    ledger = Ledger(reading.drawer, reading.position)
    if reading.discarded and reading.discarded.data.get("skips"):
        # A bad file is still bad after a reset.
        for record in Ledger(reading.drawer, reading.discarded).records().values():
            if record.reason == BY_OPERATOR:
                ledger.amend(record._replace(deliveries=0, prints=[], rows=0, run=0, loaded_at=0, arrival=0))
    for record in reading.memo.get("amended", ()):
        ledger.amend(record)
    return ledger


def _places(chosen: list[Choice], data: dict[str, Any]) -> dict[str, int]:
    arriving = (each.file.path for each in chosen if each.arrives)
    return {path: place for place, path in enumerate(arriving, data.get("arrivals", 0) + 1)}


def _arrival(ledger: Ledger, chosen: list[Choice], data: dict[str, Any]) -> dict[str, int]:
    records = (*ledger.records().values(), *(each.record for each in chosen))
    places = {record.path: record.arrival for record in records} | _places(chosen, data)
    return {path: rank for rank, path in enumerate(sorted(places, key=places.__getitem__))}


def _set_copies_aside(reading: Reading, ledger: Ledger, chosen: list[Choice], read: FileRows, prints: Prints) -> None:
    """A copy shows only once it has been read. They are rare, so the pass is then made again without them."""
    document, decisions = reading.document, reading.plan.options.file_decisions
    hashes = {path: prints.of(path, each) for path, each in read.files.items()}
    replaced = {each.file.path for each in chosen if each.effect == "replace"}
    originals = ledger.originals([each for found in hashes.values() for each in found])
    originals = {each: path for each, path in originals.items() if path not in replaced}
    copies = []
    for file, record, effect in chosen:
        original = next((originals[each] for each in hashes[file.path] if each in originals), None)
        if effect == "add" and hashes[file.path][-1:] == record.prints[-1:] != []:
            copies.append(record.seen_as(file, read.files[file.path].hash)._replace(state="loaded", reason=""))
        elif effect == "first" and original and document.on_duplicate != "load" and file.path not in decisions:
            record = record.seen_as(file, read.files[file.path].hash)
            record = record._replace(reason=f"It has the same rows as {original}.")
            copies.append(record._replace(state="skipped" if document.on_duplicate == "skip" else "held"))
        else:
            originals.update(dict.fromkeys(hashes[file.path], file.path))
    if copies:
        reading.memo.setdefault("amended", []).extend(copies)
        raise StartOver(f"{copies[0].path} has rows that are loaded already.")
    arriving = [each.file.path for each in chosen if each.arrives]
    if document.on_duplicate != "load" and (suspects := prints.suspects(arriving, ledger) - reading.memo["suspects"]):
        reading.memo["suspects"] |= suspects
        raise StartOver(f"{min(suspects)} may have the same rows as another file, so their rows are compared.")


def _enter(
    reading: Reading, ledger: Ledger, chosen: list[Choice], read: FileRows, prints: Prints, data: dict[str, Any]
) -> dict[str, Any]:
    """Records the files as loaded, and returns the next position's data."""
    now, places = time.time_ns(), _places(chosen, data)
    for choice in (each for each in chosen if each.effect != "check"):
        path = choice.file.path
        record = _loaded(choice, read.files[path], prints.of(path, read.files[path]))
        record = record._replace(outline=prints.outline(path))
        ledger.amend(record._replace(run=reading.plan.run, loaded_at=now, arrival=places.get(path, record.arrival)))
    if cutoff := reading.plan.options.modified_after:
        data = {"cutoff": cutoff.isoformat()} | data
    return data | {
        "learned": read.learned,
        "arrivals": data.get("arrivals", 0) + len(places),
        "files": data.get("files", 0) + sum(each.effect == "first" for each in chosen),
        "loaded_at": data.get("loaded_at") if reading.plan.options.reprocess else now,
    }


def _loaded(choice: Choice, read: FileRead, hashes: list[bytes]) -> Record:
    record = choice.record.seen_as(choice.file, read.hash)
    if choice.effect in ("first", "replace"):
        return record._replace(state="loaded", reason="", rows=read.rows, deliveries=1, prints=hashes)
    earlier = [each for each in record.prints if each not in hashes]
    deliveries = record.deliveries + choice.arrives
    return record._replace(state="loaded", reason="", rows=read.rows, deliveries=deliveries, prints=earlier + hashes)


def _position(ledger: Ledger, data: dict[str, Any]) -> Position:
    if any(record.reason == BY_OPERATOR for record in ledger.amended.values()):
        data = data | {"skips": True}
    last = instant(data["loaded_at"]).isoformat(timespec="seconds") if data.get("loaded_at") else None
    shown = {FILES_LOADED: data.get("files", 0), LAST_LOAD_TIME: last}
    return Position(data=data, tables=ledger.save(), shown=shown)


def _tell(reading: Reading, ledger: Ledger, standings: list[Standing], chosen: list[Choice]) -> None:
    report, reprocess = reading.report, reading.plan.options.reprocess
    if decided := reading.plan.options.file_decisions.keys():
        for path in sorted(decided - {each.file.path for each in standings}):
            report.warn(f"{path} is not among the document's files, so it was neither skipped nor loaded.")
    if reprocess:
        if gone := [record.path for record in gone_from_interval(standings, ledger, reprocess)]:
            report.warn(f"No longer in the folder, so not reprocessed: {listed(gone, _NAMES_SHOWN)}.")
        standings = in_interval(standings, reprocess)
        if not standings and not gone:
            report.warn("No file was modified in that time, so nothing was reprocessed.")
    elif not standings:
        report.note(f"No file in {reading.endpoint.name} matches {reading.document.files}.")
    counts = Counter(each.status for each in standings)
    if counts["waiting"]:
        waiting = [each.file.path for each in standings if each.status == "waiting"]
        report.note(
            f"Still being written, so left for the next run: {listed(waiting, _NAMES_SHOWN)}.", warning=bool(reprocess)
        )
    if counts["held"]:
        held = [f"{each.file.path} ({each.reason.removesuffix('.')})" for each in standings if each.status == "held"]
        names = listed(held, _NAMES_SHOWN)
        report.warn(f"Held as a duplicate: {names}. Load or skip it on the Files tab, or set on_duplicate.")
    report.details["files"] = {
        **{status: counts[status] for status in ("new", "changed", "waiting", "held", "skipped")},
        "reprocessed": counts["loaded"] if reprocess else 0,
    }
    report.details["files_read"] = [each.file.path for each in chosen[:_FILES_LISTED]]
    report.details["files_unlisted"] = max(len(chosen) - _FILES_LISTED, 0)
