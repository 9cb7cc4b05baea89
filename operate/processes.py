"""The processes that the product starts. None of them outlives the one that started it.

Nothing here needs Django, so a command can start an engine while Django is still being imported.
"""

import os
import select
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parents[1]
# A watcher in the program's process group reads a pipe from us. If that closes without a line, it kills the group.
_TETHER = 'exec 3<&0 </dev/null; (trap "" TERM; read -r _ <&3 || kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&-'


def python(module: str, *arguments: str) -> list[str]:
    """The command for one of the product's modules. -P keeps files in the working folder from shadowing modules."""
    return [sys.executable, "-P", "-m", module, *arguments]


def own_environment() -> dict[str, str]:
    """For the product's own processes, which must find a checkout too."""
    installed = Path(sysconfig.get_path("purelib")).resolve() == ROOT
    paths = [None if installed else str(ROOT), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


class Family:
    """A process and all that it starts. It has a session of its own, so a terminal's Ctrl-C reaches only us."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, **options)
        assert self.process.stdin
        self._input: IO[bytes] = self.process.stdin

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def memory(self) -> int:
        import psutil  # Jobs that end before their first check do without it.

        total = 0
        for member in self._members():
            with suppress(psutil.Error):
                use = member.memory_info()
                # Pages mapped from files, such as libraries and spools, can be given back at any time.
                total += use.rss - getattr(use, "shared", 0)
        return total

    def kill(self) -> None:
        import psutil

        members = self._members()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for member in members:
            with suppress(psutil.Error):
                member.kill()
        self.process.wait()
        self._input.close()

    def _members(self) -> list[Any]:
        import psutil

        with suppress(psutil.Error):
            if self.process.returncode is None:
                head = psutil.Process(self.process.pid)
                return [head, *head.children(recursive=True)]
        return []


class Tethered(Family):
    """Any program, ended with its children if this process dies."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        super().__init__(["/bin/sh", "-c", _TETHER, "sh", *command], **options)

    def wait(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode

    def release(self) -> None:
        """Leave alone whatever the program left running on purpose."""
        with suppress(BrokenPipeError), self._input:
            self._input.write(b"\n")


class Engine(Family):
    """A running `engine.child`."""

    def __init__(self) -> None:
        environment = {name: value for name, value in own_environment().items() if name not in _NOT_FOR_ENGINES}
        # numpy's linear algebra would start a thread for each core, and nothing here uses it.
        environment["OPENBLAS_NUM_THREADS"] = "1"
        super().__init__(python("engine.child"), stdout=subprocess.PIPE, env=environment)
        assert self.process.stdout
        self._output: IO[bytes] = self.process.stdout
        self._ready = select.poll()
        self._ready.register(self._output, select.POLLIN)
        self._unfinished: list[bytes] = []

    def send(self, order: str) -> None:
        rest = memoryview(f"{order}\n".encode())
        # An engine that has died shows as the end of its output.
        with suppress(BrokenPipeError):
            while rest:
                rest = rest[self._input.write(rest) :]

    def receive(self, seconds: float) -> list[bytes]:
        """The lines that arrive within that time. Raises EOFError once the engine has ended."""
        if not self._ready.poll(seconds * 1000):
            return []
        if not (data := self._output.read(1 << 16)):
            raise EOFError
        self._unfinished.append(data)
        if b"\n" not in data:
            return []
        *lines, rest = b"".join(self._unfinished).split(b"\n")
        self._unfinished = [rest]
        return lines

    def kill(self) -> None:
        super().kill()
        self._output.close()

    def close(self) -> None:
        self._input.close()
        self._output.close()
        self.process.wait()


_NOT_FOR_ENGINES = {"LOADERUI_SECRET_KEY", "LOADERUI_DATABASE_URL", "LOADERUI_ADMIN_PASSWORD"}
_idle_engines: list[Engine] = []


def warm_up() -> None:
    _idle_engines.append(Engine())


def take_engine() -> Engine:
    while True:
        try:
            engine = _idle_engines.pop()
        except IndexError:
            return Engine()
        if engine.is_running:
            return engine
        engine.close()


def keep_engine(engine: Engine) -> None:
    """An engine that is kept keeps its imports and its connections for the next job."""
    _idle_engines.append(engine)


def close_engines(keep: int = 0) -> None:
    while len(_idle_engines) > keep:
        _idle_engines.pop(0).close()
