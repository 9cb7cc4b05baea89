"""One attempt at a job: its commands and its engine, held to Stop, the timeout and the compute units.

An attempt runs in a thread and never touches the control database, so a slow database delays none of those.
"""

import logging
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from engine.events import Committed, Event, LogLine, Progress, Result
from engine.plan import UNIT_BYTES
from engine.value import Value
from engine.words import plural
from operate.processes import Engine, Family, Tethered, keep_engine, take_engine

logger = logging.getLogger(__name__)

type Level = Literal["debug", "info", "warning", "error"]

LEVELS = ("debug", "info", "warning", "error")
TICK = 0.1
# How long an engine gets to stop by itself before it is killed.
GRACE = 0.8
LOG_CHARACTERS = 200_000
# Commands inherit only these, since the server's environment may hold any password.
INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


class Terms(Value, frozen=True):
    """How a job is run, as against what it loads."""

    stop_on: Literal["error", "warning", "never"] = "error"
    retries: int = 3
    timeout_minutes: float | None = None
    compute_units: int = 1
    log_level: Level = "info"
    pre_command: str | None = None
    post_command: str | None = None
    working_folder: str | None = None
    parameters: dict[str, str] = {}


class Ended(Exception):
    """Ends an attempt early, with this result."""

    def __init__(self, result: Result) -> None:
        self.result = result


def failure(message: str, *, transient: bool = False) -> Result:
    return Result(status="Failed", error=message, transient=transient)


STOPPED = Result(status="Stopped")


def log_line(level: Level, text: str) -> str:
    return f"{datetime.now(UTC).isoformat(timespec='milliseconds')[:-6]}Z {level.upper():7} {text}\n"


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


@dataclass(eq=False)
class Attempt:
    """`order` is a line for the engine, or None where the rows have landed and only the post-command remains."""

    order: str | None
    terms: Terms
    scratch: Path
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=5000))
    commits: deque[Committed] = field(default_factory=deque)
    progress: Progress | None = None
    loaded: Result | None = None
    result: Result | None = None
    ended: datetime | None = None
    _verdict: Result | None = None
    _began: float = field(default_factory=time.monotonic)
    _weighed: float = field(default_factory=time.monotonic)

    def start(self, when_done: Callable[[], None]) -> None:
        threading.Thread(target=self._run, args=[when_done], daemon=True).start()

    def end(self, verdict: Result) -> None:
        """Ask the attempt to end with this result, unless it gets to its own end first."""
        self._verdict = self._verdict or verdict

    def log(self, level: Level, text: str) -> None:
        if LEVELS.index(level) >= LEVELS.index(self.terms.log_level):
            self.lines.append(log_line(level, text))

    def _run(self, when_done: Callable[[], None]) -> None:
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            result = self._steps()
        except Ended as early:
            result = early.result
        except Exception as error:
            logger.exception("A job could not be run")
            result = failure(f"The worker could not run the job: {error}", transient=isinstance(error, OSError))
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.ended, self.result = datetime.now(UTC), result
        when_done()

    def _steps(self) -> Result:
        if self._verdict:
            return self._verdict
        result = Result(status="Completed")
        if self.order:
            if problem := self._command("pre-command", self.terms.pre_command):
                return failure(f"{problem} Nothing was loaded.")
            result = self._load(self.order)
            counts = ", ".join(f"{count:,} {name}" for name, count in result.counts if name != "data_objects")
            self.log("info", f"{result.status}: {counts}.")
            if result.status not in ("Completed", "Warning"):
                return result
        self.loaded = result
        try:
            problem = self._command("post-command", self.terms.post_command)
            ending = failure(problem) if problem else None
        except Ended as early:
            ending = early.result
        if ending is None:
            return result
        error = f"{ending.error or 'The post-command was stopped.'} The rows have landed, and are not loaded again."
        return result.model_copy(update={"status": ending.status, "error": error, "transient": ending.transient})

    def _load(self, order: str) -> Result:
        engine = take_engine()
        try:
            engine.send(order)
            result = self._relay(engine)
        except EOFError:
            engine.kill()
            code = engine.process.returncode
            how = f"signal {-code}" if code < 0 else f"exit status {code}"
            return self._verdict or failure(f"The engine's process ended unexpectedly, with {how}.", transient=True)
        except BaseException:
            engine.kill()
            raise
        # What a large job leaves allocated would count against the next one.
        if time.monotonic() - self._began > 1 and engine.memory() > UNIT_BYTES // 4:
            engine.kill()
        else:
            keep_engine(engine)
        if result.status == "Stopped" and self._verdict:
            return self._verdict.model_copy(update={"counts": result.counts})
        return result

    def _relay(self, engine: Engine) -> Result:
        asked: float | None = None
        while True:
            for line in engine.receive(TICK):
                match event := _events().validate_json(line):
                    case Result():
                        return event
                    case LogLine():
                        self.log(event.level, event.text)
                    case Committed():
                        self.commits.append(event)
                    case Progress():
                        self.progress = event
            if verdict := self._check(engine):
                if asked is None:
                    asked = time.monotonic()
                    engine.send("stop")
                elif time.monotonic() - asked > GRACE:
                    raise Ended(verdict)

    def _command(self, what: str, command: str | None) -> str | None:
        """Run it to its end, and return what went wrong."""
        if not command:
            return None
        self.log("info", f"Running the {what}.")
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment |= {f"PARAM_{name}": value for name, value in self.terms.parameters.items()}
        path, folder = self.scratch / what, self.terms.working_folder or None
        if folder and not Path(folder).is_dir():
            return f"The {what} cannot run, because its working folder {folder} does not exist."
        with path.open("ab") as output, path.open(errors="replace", encoding="utf-8") as printed:
            program = Tethered(["/bin/sh", "-c", command], stdout=output, stderr=output, env=environment, cwd=folder)
            try:
                while (code := program.wait(TICK)) is None:
                    self._copy(printed.read(1 << 20))
                    if verdict := self._check(program):
                        raise Ended(verdict)
            except BaseException:
                program.kill()
                raise
            finally:
                while text := printed.read(1 << 20):
                    self._copy(text)
        program.release()
        return f"The {what} failed with exit status {code}. Its output is in the log." if code else None

    def _copy(self, printed: str) -> None:
        """A command's output is logged at every level: it is the only account of why one failed."""
        lines = printed[-LOG_CHARACTERS:].replace("\0", "").splitlines()
        self.lines.extend(log_line("info", line[:2000]) for line in lines)

    def _check(self, family: Family) -> Result | None:
        now, minutes, units = time.monotonic(), self.terms.timeout_minutes, self.terms.compute_units
        if minutes and now - self._began > minutes * 60:
            self.end(failure(f"The job was ended at its timeout of {plural(minutes, 'minute')}."))
        if now - self._weighed > 3 * TICK:
            self._weighed = now
            if family.memory() > units * UNIT_BYTES:
                limit = f"{units * UNIT_BYTES / (1 << 30):g} GiB ({plural(units, 'compute unit')})"
                raise Ended(failure(f"The job was ended for using more memory than {limit}. Give it more units."))
        return self._verdict
