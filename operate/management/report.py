"""A run as a terminal shows it."""

import shutil
import time
from datetime import datetime
from typing import Any, TextIO

from engine.words import plural
from operate.foreground import Foreground
from operate.models import Status

_ANSWERS = {
    "approve": "To allow it, run again with --approve.",
    "reload": "To reload, run again with --clear-incremental.",
    "restart": "To begin again, run with --restart beginning.",
}


class Bar:
    """Fills with rows for a single job, and with jobs for several. It stays silent where nobody watches."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal if terminal.isatty() else None
        self._began = time.monotonic()

    def show(self, foreground: Foreground) -> None:
        if self._terminal is None:
            return
        run, seconds = foreground.run, time.monotonic() - self._began
        moving = [claim.attempt.progress for claim in foreground.crew.claims if claim.attempt.progress]
        rows = run.rows + sum(progress.counts.read for progress in moving)
        parts = [run.status, plural(rows, "row"), f"{rows / max(seconds, 0.1):,.0f} rows/s", f"{seconds:.0f} s"]
        if run.jobs_total > 1:
            parts.insert(1, f"{_filled(run.jobs_ok / run.jobs_total)} {run.jobs_ok} of {run.jobs_total}")
        elif moving and moving[0].expected:
            parts.insert(1, _filled(rows / moving[0].expected))
        self._draw("  ".join(parts)[: shutil.get_terminal_size().columns - 1])

    def close(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._terminal:
            print(f"\r{line}\x1b[K", end="", file=self._terminal, flush=True)


def _filled(share: float) -> str:
    return f"[{'#' * round(min(share, 1) * 20):.<20}]"


def account(run: dict[str, Any]) -> str:
    width = max((len(job["name"]) for job in run["jobs"]), default=0)
    lines = []
    for job in run["jobs"]:
        lines.append(f"{job['name']:{width}}  {job['status']:9}  {_figures(job)}".rstrip())
        lines += [f"    {line}" for remark in _remarks(job) for line in remark.splitlines()]
    seconds = (datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"])).total_seconds()
    title = f"{run['task']}, {'preview' if run['preview'] else f'run {run["run"]}'}: {run['status']}"
    warnings = f" with warnings in {run['warnings']}" if run["warnings"] else ""
    written = f"{plural(run['rows'], 'row')} written"
    rows = "Nothing was changed" if run["preview"] or run["action"] == "verify" else written
    done = f"{run['documents']['ok']} of {run['documents']['total']} done{warnings}"
    return "\n".join([*lines, f"{title} in {seconds:.1f} s. {done}. {rows}."])


def _figures(job: dict[str, Any]) -> str:
    if job["status"] == Status.SKIPPED:
        return ""
    details = job["details"]
    if found := details.get("verify"):
        counts = {name: found[name] for name in ("missing", "extra", "different")}
    elif "added" in details:
        counts = {f"to {verb}": details[name] for name, verb in _CHANGES.items()}
    else:
        counts = {
            name: job[name] for name in ("read", "written", "deleted", "rejected") if job[name] or name == "written"
        }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count is not None)


_CHANGES = {"added": "add", "changed": "change", "removed": "remove"}


def _remarks(job: dict[str, Any]) -> list[str]:
    remarks = [f"{'Warning: ' * note['warning']}{note['text']}" for note in job["notes"]]
    for sample in job["details"].get("verify", {}).get("samples", [])[:5]:
        values = (
            f": {sample['column']} is {sample['target']!r}, not {sample['source']!r}" if sample.get("column") else ""
        )
        remarks.append(f"{sample['kind']} {sample['key']}{values}")
    if job["error"]:
        remarks.append(job["error"])
    # An error that names its own option knows better than the general advice.
    if (question := job["question"]) and "(--" not in (job["error"] or ""):
        remarks.append(_ANSWERS.get(question["kind"], ""))
        remarks.append(
            "To keep the position, run again with --carry-on." if question["subject"].get("carry_on") else ""
        )
    return remarks
