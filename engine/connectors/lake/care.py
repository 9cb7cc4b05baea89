"""Keeps a table quick after many loads: merges its small files, and removes files that no version needs any more."""

import time
from dataclasses import replace

from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties
from deltalake.exceptions import CommitFailedError

from engine.connectors.lake import history
from engine.connectors.lake.parts import parts_of
from engine.connectors.lake.place import Place, explained
from engine.connectors.lake.rewrite import Action, removal
from engine.connectors.lake.staging import SMALL, Staging, in_files
from engine.connectors.lake.types import schema_of
from engine.report import Report
from engine.words import plural

CHECKPOINT_VERSIONS = 10
SMALL_FILES = 16
VACUUM_SECONDS = 24 * 3600
# The library would list the whole log after each commit, for entries that have expired. The daily vacuum takes those.
LEAVE_THE_LOG = PostCommitHookProperties(cleanup_expired_logs=False)

# Delta's readers and its vacuum leave names with an underscore alone.
_LAST_VACUUM = "_loaderui_vacuum"
_RETENTIONS = {"delta.deletedFileRetentionDuration": 7, "delta.logRetentionDuration": 30}


def look_after(table: DeltaTable, place: Place, report: Report) -> None:
    """`table` is as it was before a load. That is committed, so nothing here may fail it: the next one tries again."""
    try:
        with explained(place.subject):
            _keep_history(table, place)
            _compact(table, place, report)
            _vacuum(table, place, report)
    except Exception as error:
        report.log(f"Upkeep of the table was put off. {error}")


def _keep_history(table: DeltaTable, place: Place) -> None:
    """Delta would forget after a week that a file was replaced, and a vacuum then takes it for a leftover."""
    days, known = place.settings.retention_days, table.metadata().configuration
    wanted = {name: f"interval {days} days" for name, usual in _RETENTIONS.items() if days > usual}
    if not wanted.items() <= known.items():
        table.update_incremental()
        table.alter.set_table_properties(wanted)


def _compact(table: DeltaTable, place: Place, report: Report) -> None:
    if sum(f"/{SMALL}-" in uri for uri in table.file_uris()) + 1 < SMALL_FILES or table.metadata().partition_columns:
        return
    table.update_incremental()
    small = [part for part in parts_of(table, place) if part.path.startswith(SMALL)]
    if len(small) < SMALL_FILES:
        return
    schema = schema_of(table)
    with Staging(place, []) as staging:
        for rows, _ in in_files(batch for part in small for batch in part.batches(place, schema)):
            report.tick()
            staging.add(rows)
        added = [replace(action, data_change=False) for action in staging.actions()]
        alone = CommitProperties(history.label(None, None, displaced=False), max_commit_retries=0)
        staging.keep()
        try:
            actions: list[Action] = [*added, *(removal(part, data_change=False) for part in small)]
            table.create_write_transaction(
                actions, "append", table.schema(), commit_properties=alone, post_commithook_properties=LEAVE_THE_LOG
            )
        except CommitFailedError:
            return
    report.log(f"Merged {len(small)} small files into {len(added)}.")


def _vacuum(table: DeltaTable, place: Place, report: Report) -> None:
    try:
        with place.files.open_input_stream(_LAST_VACUUM) as file:
            last = int(file.read() or 0)
    except FileNotFoundError:
        last = table.metadata().created_time // 1000
    if time.time() - last < VACUUM_SECONDS:
        return
    with place.files.open_output_stream(_LAST_VACUUM, buffer_size=64) as file:
        file.write(b"%d" % time.time())
    table.update_incremental()
    # Asked directly, the library does not heed this property.
    if table.metadata().configuration.get("delta.enableExpiredLogCleanup", "").lower() != "false":
        table.cleanup_metadata()
    # A full vacuum also takes what killed jobs left behind. Files that are being staged are far too young for it.
    hours = place.settings.retention_days * 24
    if removed := table.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True):
        report.log(
            f"Removed {plural(len(removed), 'file')} replaced over {plural(place.settings.retention_days, 'day')} ago."
        )
