import http.server
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from engine.errors import LoadError
from engine.storage.store import open_store
from tests.folders.test_contract import connect
from tests.support.engine import endpoint
from tests.support.programs import Daemon, free_port, is_listening
from tests.support.servers import Bucket


@contextmanager
def answering(s3, status, body):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            with connect(replace(s3, port=server.server_port).settings) as folder:
                yield folder
        finally:
            server.shutdown()


# Filling the server from within takes a tenth of the time of 2,500 requests.
FILLED_SERVER = """
import sys
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import main

backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
backend.create_bucket("many", "us-east-1")
for name in ("in/", "inside.csv"):
    backend.put_object("many", name, b"")
for number in range(2500):
    backend.put_object("many", f"in/{number:04}.csv", b"n\\n%d\\n" % number)
main(["-H", "127.0.0.1", "-p", sys.argv[1]])
"""


def test_2500_files_load_once(loader, tmp_path):
    bucket = Bucket(free_port(), None, "many")
    command = [sys.executable, "-c", FILLED_SERVER, bucket.port]
    job = loader.job(endpoint("folder", **bucket.settings), files="in/*", load="files", settle_seconds=0)
    with Daemon(command, tmp_path / "log", lambda: is_listening(bucket.port)):
        assert [job.run().counts.written for _ in range(2)] == [2500, 0]
    assert job.rows() == [(number,) for number in range(2500)]


@pytest.mark.parametrize(
    ("status", "body", "message", "transient"),
    [
        (403, "<Error><Code>InvalidAccessKeyId</Code></Error>", "Check the keys", False),
        (503, "<Error><Code>SlowDown</Code></Error>", "SlowDown", True),
        (200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "broke off", True),
    ],
)
def test_refusals_are_permanent_and_throttling_passes(s3, status, body, message, transient):
    with answering(s3, status, body) as folder, pytest.raises(LoadError, match=message) as failure:
        folder.files("*")
    assert failure.value.transient is transient


def test_a_missing_bucket_is_named(s3):
    with connect(s3.settings | {"url": "s3://no-such-bucket"}) as folder, pytest.raises(LoadError, match="not exist"):
        folder.check()


def test_the_machines_credentials_serve_only_when_chosen(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret_key)
    settings = {"url": s3.url, "endpoint": s3.endpoint}
    with connect(settings) as folder, pytest.raises(LoadError, match="needs access_key"):
        folder.check()
    with connect(settings | {"machine_credentials": True}) as folder:
        assert folder.check() == "Found 0 files and 0 folders."


@pytest.mark.parametrize("kind", ["local", "s3"])
def test_the_state_store_never_overwrites(kind, request, tmp_path, monkeypatch):
    url = str(tmp_path)
    if kind == "s3":
        bucket = request.getfixturevalue("s3")
        url = f"{bucket.url}/state"
        for name, value in bucket.settings.items():
            monkeypatch.setenv(f"LOADERUI_STATE_{name.upper()}", value)
    store = open_store(url)
    store.create("streams/a/1.json", memoryview(b"first"))
    with pytest.raises(FileExistsError):
        store.create("streams/a/1.json", b"second")
    assert (store.read("streams/a/1.json"), store.names("streams/a")) == (b"first", ["1.json"])
    store.delete("streams/a/1.json")
    with pytest.raises(FileNotFoundError):
        store.read("streams/a/1.json")
    assert store.names("streams/a") == []


def test_a_state_store_without_keys_says_where_they_go():
    with pytest.raises(LoadError, match="LOADERUI_STATE_ACCESS_KEY"):
        open_store("s3://bucket/state")


def test_a_local_csv_file_loads_no_other_library(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2.5,31.12.2026\n")
    script = (
        "import sys, engine.lean; engine.lean.import_arrow_without_pandas()\n"
        "from tests.formats.reading import local, read_folder\n"
        "read_folder(local(sys.argv[1]))\n"
        "print(*{'pandas', 'botocore', 'paramiko', 'duckdb'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]) == b""
