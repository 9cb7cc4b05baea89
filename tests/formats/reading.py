"""Reads files as a job does, passes and all."""

from dataclasses import dataclass

import pyarrow as pa

from engine import marks
from engine.connectors.folder import FolderSettings
from engine.connectors.folder.source import FolderSource
from engine.document import Document
from engine.errors import StartOver
from engine.formats.read import FileRows, read_files
from engine.report import Report


@dataclass
class Outcome:
    marked: pa.Table
    read: FileRows
    report: Report
    passes: int

    @property
    def table(self):
        return self.marked.drop_columns([marks.SOURCE_FILE, marks.RECORD])

    @property
    def rows(self):
        return self.table.to_pylist()

    def column(self, name):
        return self.marked[name].to_pylist()

    def type(self, name):
        return self.marked[name].type


def local(path):
    return FolderSource(FolderSettings(url=str(path)))


def read_folder(folder, pattern="*", known=None, used=None, **settings):
    document, memo = Document(name="d", files=pattern, **settings), {}
    for passes in range(1, 4):
        report = Report(max_rejects=document.max_rejects)
        try:
            with read_files(folder, folder.files(pattern), document, known, report, memo, used) as read:
                table = read.rows.read_all()
            return Outcome(table, read, report, passes)
        except StartOver:
            continue
    raise AssertionError("The reader keeps starting over.")
