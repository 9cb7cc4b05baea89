"""A run as a terminal shows it."""

from datetime import datetime
from typing import Any, TextIO

from operate.foreground import Foreground
from operate.models import Status

_ANSWERS = {
    "approve": "To allow it, run again with --approve.",
    "reload": "To reload, run again with --clear-incremental.",
    "restart": "To begin again, run with --restart beginning.",
}


class Bar:
    """Counts rows for a single job, and jobs for several. It stays silent where nobody watches."""

    def __init__(self, terminal: TextIO) -> None:
        self._bar: Any = None
        if terminal.isatty():
            from tqdm import tqdm

            self._bar = tqdm(file=terminal, leave=False, dynamic_ncols=True, unit=" rows", unit_scale=True, smoothing=0)

    def show(self, foreground: Foreground) -> None:
        if (bar := self._bar) is None:
            return
        run = foreground.run
        moving = [claim.attempt.progress for claim in foreground.crew.claims if claim.attempt.progress]
        read = sum(progress.counts.read for progress in moving)
        if run.jobs_total > 1:
            bar.unit, bar.unit_scale, bar.total, done = " jobs", False, run.jobs_total, run.jobs_ok
            bar.set_postfix_str(f"{run.rows + read:,} rows", refresh=False)
        else:
            bar.total, done = (max(moving[0].expected or 0, read) if moving and moving[0].expected else None), read
        bar.set_description(f"{run.status}", refresh=False)
        bar.miniters = 0
        bar.update(done - bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def account(run: dict[str, Any]) -> str:
    width = max((len(job["name"]) for job in run["jobs"]), default=0)
    lines = []
    for job in run["jobs"]:
        lines.append(f"{job['name']:{width}}  {job['status']:9}  {_figures(job)}".rstrip())
        lines += [f"    {line}" for remark in _remarks(job) for line in remark.splitlines()]
    seconds = (datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"])).total_seconds()
    title = f"{run['task']}, {'preview' if run['preview'] else f'run {run["run"]}'}: {run['status']}"
    warnings = f" with warnings in {run['warnings']}" if run["warnings"] else ""
    rows = "Nothing was changed" if run["preview"] or run["action"] == "verify" else f"{run['rows']:,} rows written"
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
    if question := job["question"]:
        remarks.append(_ANSWERS.get(question["kind"], ""))
        remarks.append(
            "To keep the position, run again with --carry-on." if question["subject"].get("carry_on") else ""
        )
    return remarks
