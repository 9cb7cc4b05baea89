"""Looks at a stream's files ahead of a job, and changes nothing."""

from dataclasses import dataclass

from engine import marks
from engine.plan import Options, Reprocess, Work
from engine.pool import connected
from engine.source import FileInfo
from engine.state import Drawer
from engine.storage.store import open_store
from engine.target import is_own
from engine.tracking.file_reading import seconds_to_settle
from engine.tracking.files_choice import Choice, choose, gone_from_interval, in_interval, upserts
from engine.tracking.files_ledger import Ledger, Record
from engine.tracking.files_survey import Standing, survey


@dataclass(frozen=True)
class Outlook:
    """What a reprocess would read, what it would pass over, and the loaded files that it can no longer find."""

    read: list[Choice]
    passed_over: list[Standing]
    gone: list[Record]


class Listing:
    def __init__(self, work: Work, options: Options, state_url: str, stream: str, receipt: int | None) -> None:
        document = work.source.document

        def unsettled(files: list[FileInfo]) -> set[str]:
            return {file.path for file in files if seconds_to_settle(file, document.settle_seconds)}

        drawer = Drawer(open_store(state_url), stream, discards=True)
        entry = drawer.entry(receipt) if receipt else None
        self._work, self._ledger = work, Ledger(drawer, entry.position if entry else None)
        with connected("folder", work.source.endpoint) as folder:
            self.standings = survey(folder, self._ledger, document, options, unsettled)

    def outlook(self, reprocess: Reprocess) -> Outlook:
        """Raises the `LoadError` with which the job would refuse."""
        read = choose(self.standings, self._work, reprocess)
        paths = {each.file.path for each in read}
        passed_over = [each for each in in_interval(self.standings, reprocess) if each.file.path not in paths]
        return Outlook(read, passed_over, gone_from_interval(self.standings, self._ledger, reprocess))


def can_replace_in_place(work: Work, stream: str) -> bool:
    """Whether a file's earlier rows can be found in the table: by their file's name, or else by their key."""
    if upserts(work):
        return True
    with connected("target", work.output.endpoint) as target:
        schema = target.open(work.output.table, stream).schema
    return schema is None or (is_own(schema) and marks.SOURCE_FILE in schema.names)
