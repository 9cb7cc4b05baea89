"""What every kind of folder promises."""

import io
import os
import time
from contextlib import closing

import pytest

from engine.connectors.folder import FolderSettings
from engine.connectors.folder.source import FolderSource
from engine.errors import LoadError
from engine.formats.read import FileChanged, content_hash
from engine.tracking.file_reading import seconds_to_settle
from engine.tracking.files_ledger import Record
from tests.formats.reading import read_folder


def connect(settings):
    return closing(FolderSource(FolderSettings(**settings)))


@pytest.fixture(params=["local", "s3", "sftp"])
def folder(request, tmp_path):
    if request.param == "local":
        settings = {"url": str(tmp_path)}
    else:
        settings = request.getfixturevalue(request.param).settings
        settings["url"] += "/in/box" * (request.param == "s3")
    with connect(settings) as folder:
        yield folder


@pytest.fixture(params=["local", "sftp"])
def disk(request, tmp_path):
    """A folder with real links, and its place on this disk."""
    if request.param == "local":
        settings, path = {"url": str(tmp_path)}, tmp_path
    else:
        server = request.getfixturevalue("sftp")
        settings, path = server.settings, server.path
    (path / "root").mkdir()
    with connect(settings | {"url": settings["url"] + "/root"}) as folder:
        yield folder, path / "root"


def put(folder, path, content=b"a\n1\n", replace=False):
    folder.put(path, io.BytesIO(content), replace=replace)


def paths(folder, pattern):
    return [file.path for file in folder.files(pattern)]


def test_patterns_match_names_and_folders(folder):
    for path in ("a.csv", "B.CSV", "c.txt", "x/d.csv", "x/y/größe + [1].csv", "x/.git/e.csv"):
        put(folder, path)
    assert paths(folder, "*.csv") == ["B.CSV", "a.csv"]
    assert paths(folder, "*/*.csv") == ["x/d.csv"]
    assert paths(folder, "x/**/*.csv") == ["x/d.csv", "x/y/größe + [1].csv"]
    assert paths(folder, "x/y/größe + [1].csv") == ["x/y/größe + [1].csv"]
    assert paths(folder, "missing/*.csv") == []
    assert folder.check() == "Found 3 files and 1 folder."


def test_a_listed_file_is_described_and_read_alike(folder):
    content = os.urandom(300_000)
    put(folder, "in/a.bin", content)
    [file] = folder.files("in/*")
    assert (folder.info("in/a.bin"), file.size) == (file, len(content))
    with folder.open("in/a.bin") as stream:
        assert stream.read() == content
    assert (folder.info("in/b.bin"), folder.info("in")) == (None, None)


def test_a_rewrite_of_the_same_size_shows_once_the_file_has_settled(folder):
    put(folder, "a.csv", b"a\n1\n")
    [file] = folder.files("*")
    record = Record(file.path).seen_as(file, b"")
    # The kernel's file times lag the clock by a few milliseconds.
    time.sleep(seconds_to_settle(file, 0) + 0.05)
    put(folder, "a.csv", b"a\n2\n", replace=True)
    assert not record.describes(*folder.files("*"))


def test_a_file_is_replaced_only_on_request(folder):
    put(folder, "a.csv")
    with pytest.raises(LoadError, match="already in the folder"):
        put(folder, "a.csv", b"a\n2\n")
    assert read_folder(folder).rows == [{"a": 1}]
    put(folder, "a.csv", b"a\n3\n", replace=True)
    assert read_folder(folder).rows == [{"a": 3}]


def test_a_file_that_grew_since_the_listing_is_noticed(folder):
    put(folder, "a.csv")
    [file] = folder.files("*")
    put(folder, "a.csv", b"a\n1\n2\n", replace=True)
    with pytest.raises(FileChanged):
        content_hash(folder, file)


def test_no_path_leaves_the_root(folder):
    for path in ("../a.csv", "x/../../a.csv", "/a.csv"):
        for use in (folder.files, folder.info, folder.open, lambda path: put(folder, path)):
            with pytest.raises(LoadError, match="leads outside"):
                use(path)


def test_no_link_leaves_the_root(disk):
    folder, root = disk
    (root.parent / "root-private").mkdir()
    (root.parent / "root-private/secret.csv").write_text("a\n1\n")
    (root / "file.csv").symlink_to("../root-private/secret.csv")
    (root / "door").symlink_to("../root-private")
    attempts = [
        *((folder.files, pattern) for pattern in ("*.csv", "door/*.csv", "*/*.csv")),
        *((use, path) for use in (folder.open, folder.info) for path in ("file.csv", "door/secret.csv")),
        *((lambda path: put(folder, path), path) for path in ("door/new.csv", "door/new/er/new.csv")),
    ]
    for use, path in attempts:
        with pytest.raises(LoadError, match="leads outside"):
            use(path)


def test_links_within_the_root_list_each_file_once(disk):
    folder, root = disk
    put(folder, "real/a.csv")
    (root / "latest.csv").symlink_to("real/a.csv")
    (root / "real/loop").symlink_to("..")
    (root / "dangling.csv").symlink_to("nowhere")
    assert paths(folder, "**/*.csv") == ["latest.csv", "real/a.csv"]


def test_hidden_files_lock_files_and_pipes_are_left_out(disk):
    folder, root = disk
    for name in (".a.csv", "~$a.csv", "Thumbs.db", "a.csv"):
        (root / name).write_text("a\n1\n")
    os.mkfifo(root / "pipe.csv")
    assert paths(folder, "*") == ["a.csv"]


def test_a_missing_root_is_not_an_empty_folder(disk):
    folder, root = disk
    root.rmdir()
    with pytest.raises(LoadError, match="does not exist"):
        folder.files("*")


@pytest.mark.parametrize("kind", ["s3", "sftp"])
def test_a_download_that_is_cut_is_a_passing_failure(kind, request, proxy):
    server = request.getfixturevalue(kind)
    with connect(server.settings) as direct:
        put(direct, "a.csv", b"n\n" + b"123456789\n" * 100_000)
    relay = proxy(server, cut_after=400_000)
    with connect(relay.settings) as folder:
        with pytest.raises(LoadError) as failure:
            read_folder(folder)
        assert (failure.value.transient, relay.cuts > 0) == (True, True)
        relay.cut_after = None
        assert len(read_folder(folder).table) == 100_000


@pytest.mark.parametrize("kind", ["s3", "sftp"])
def test_a_listing_that_is_cut_is_a_passing_failure(kind, request, proxy):
    server = request.getfixturevalue(kind)
    with connect(server.settings) as direct:
        for number in range(40):
            put(direct, f"{number:0200}.csv")
    with connect(proxy(server, cut_after=9_000).settings) as folder, pytest.raises(LoadError) as failure:
        folder.files("*")
    assert failure.value.transient
