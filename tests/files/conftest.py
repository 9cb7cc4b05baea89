import itertools
import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.engine import endpoint
from tests.support.programs import ROOT


@dataclass
class Inbox:
    path: Path
    _clock: itertools.count = field(default_factory=lambda: itertools.count(1_600_000_000, 60))

    @property
    def endpoint(self):
        return endpoint("folder", self.path, "inbox")

    def write(self, name, content, modified=None):
        """Unless a time is given, each file is a minute younger than the last, and long settled."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        seconds = datetime.fromisoformat(modified).timestamp() if modified else next(self._clock)
        os.utime(file, (seconds, seconds))
        return file


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return Inbox(tmp_path / "inbox")


@pytest.fixture
def sales(loader, inbox):
    """`sales(**document)` is a job that loads the inbox's files incrementally."""
    return lambda target=None, **document: loader.job(
        inbox.endpoint, target, **{"files": "*.csv", "load": "files"} | document
    )


@pytest.fixture
def prices(loader, inbox):
    """`prices(**document)` is a job that compares prices.csv."""
    return lambda target=None, **document: loader.job(
        inbox.endpoint, target, **{"files": "prices.csv", "load": "compare"} | document
    )


@pytest.fixture(params=["lake", "sqlite"])
def target(request, tmp_path):
    return endpoint(request.param, tmp_path / "target")


@pytest.fixture(scope="session")
def sp500():
    return [path.read_text() for path in sorted((ROOT.parent / "shared/data/sp500").glob("*.csv"))]
