"""Times whole processes, and finds the most memory that they and their children held."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

type Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Contender:
    """`reset` puts back what the command finds at its start, and is not timed."""

    command: Command
    reset: Callable[[], object] = lambda: None
    environment: Mapping[str, str] = field(default_factory=dict)
    exits_with: int = 0

    def run(self) -> Timing:
        """The memory is the sum of each process's own peak, so it errs on the high side."""
        peaks: dict[int, int] = {}
        ended = threading.Event()
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(self.command, stdout=output, stderr=errors, env=os.environ | self.environment)

            def watch() -> None:
                while not ended.wait(0.03):
                    _note_peaks(process.pid, peaks)

            watcher = threading.Thread(target=watch)
            watcher.start()
            process.wait()
            seconds = time.perf_counter() - started
            ended.set()
            watcher.join()
            output.seek(0)
            errors.seek(0)
            if process.returncode != self.exits_with:
                raise SystemExit(f"{self.command} ended with {process.returncode}:\n{output.read()}{errors.read()}")
            return Timing(seconds, sum(peaks.values()) * 1024 / 1e6, output.read())


def in_turns(contenders: Mapping[str, Contender], runs: int) -> dict[str, Timing]:
    """Each one's median time and highest memory."""
    found: dict[str, list[Timing]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            contender.reset()
            os.sync()
            found[name].append(contender.run())
    return {
        name: Timing(median(each.seconds for each in all_), max(each.megabytes for each in all_), all_[-1].output)
        for name, all_ in found.items()
    }


def _note_peaks(pid: int, peaks: dict[int, int]) -> None:
    # A process may end at any moment of this.
    with suppress(OSError, IndexError):
        peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                _note_peaks(int(child), peaks)
