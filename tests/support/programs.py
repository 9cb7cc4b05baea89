"""Finding, starting and waiting for the programs that tests need."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# PostgreSQL refuses to run as root, and no throwaway server needs to.
SERVER_ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_SERVER = (
    {"user": SERVER_ACCOUNT.pw_uid, "group": SERVER_ACCOUNT.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)


def program(*names, folders=()):
    """The path of the first of these programs that is installed. Without any, skip the test, or fail it in CI."""
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    found = [path for name in names if (path := shutil.which(name, path=search))]
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return Path(found[0])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=60, what=None):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {seconds} s for {what or condition}")
        time.sleep(0.05)
    return value


@contextmanager
def server_folder():
    """A folder that the servers' account owns. pytest's own folders are closed to it."""
    with tempfile.TemporaryDirectory(prefix="loaderui-server-", ignore_cleanup_errors=True) as folder:
        if AS_SERVER:
            os.chown(folder, AS_SERVER["user"], AS_SERVER["group"])
        yield Path(folder)


def run_as_server(*command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, **AS_SERVER)
    assert result.returncode == 0, result.stdout + result.stderr


class Daemon:
    """A server process that runs inside a `with` block, and that a test may stop and start again."""

    def __init__(self, command, log, ready, stop_signal=signal.SIGTERM, **options):
        self.command, self.log, self.ready, self.stop_signal, self.options = command, log, ready, stop_signal, options

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )
        try:
            wait_for(lambda: self.process.poll() is not None or self.ready(), 120, f"{self.command[0]} to start")
            assert self.process.poll() is None, self.output
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self.process.send_signal(self.stop_signal)
        try:
            self.process.wait(45)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
