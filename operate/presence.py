"""Which of this machine's processes are alive. Each holds a lock, which the system frees however the process ends."""

import fcntl
import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

_LOCK = "alive"


def new_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{os.urandom(3).hex()}"


def _folder(name: str = "") -> Path:
    return Path(settings.HOME) / "scratch" / socket.gethostname() / name


class Presence:
    """A process that runs jobs. `folder` is for what they spill."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or new_name()
        self.folder = _folder(self.name)
        self.folder.mkdir(parents=True)
        draft = self.folder / "starting"
        self._lock = draft.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        draft.rename(self.folder / _LOCK)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._lock.close()


def has_died(name: str) -> bool:
    """True only where it is certain. A process of another machine is judged by its heartbeat."""
    with suppress(OSError), (_folder(name) / _LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


def living() -> list[str]:
    return [lock.parent.name for lock in _folder().glob(f"*/{_LOCK}") if not has_died(lock.parent.name)]


def sweep() -> None:
    """Remove what dead processes spilled. Their locks stay for a day, as proof of their death."""
    for folder in _folder().glob("*"):
        if has_died(folder.name):
            for spilled in folder.glob("*/"):
                shutil.rmtree(spilled, ignore_errors=True)
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - 24 * 3600:
                    shutil.rmtree(folder)
