"""A run as `--json` and the API report it."""

from datetime import UTC, datetime
from typing import Any

from engine.tracking.file_labels import LAST_PROCESS_ID
from operate.models import JobRun, Run


def summary(run: Run) -> dict[str, Any]:
    jobs = run.jobs.select_related("stream").defer("plan", "log").order_by("pk")
    return {
        "task": run.task.name,
        "run": run.number,
        "status": run.status,
        "documents": {"ok": run.jobs_ok, "total": run.jobs_total},
        "rows": run.rows,
        "data_objects": run.data_objects,
        "id": run.pk,
        "action": run.action,
        "preview": run.preview,
        "warnings": run.warnings,
        "error": run.error or None,
        "started": _instant(run.started),
        "ended": _instant(run.ended),
        "started_by": run.started_by,
        "stopped_by": run.stopped_by or None,
        "jobs": [_job(job) for job in jobs],
    }


def _job(job: JobRun) -> dict[str, Any]:
    shown = {
        "name": job.name,
        "group": job.group or None,
        "status": job.status,
        "read": job.read,
        "written": job.written,
        "deleted": job.deleted,
        "rejected": job.rejected,
        "started": _instant(job.started),
        "ended": _instant(job.ended),
        "error": job.error or None,
        "attempts": job.attempt,
        "notes": job.notes,
        "question": job.question,
        "position": job.position_after,
        "details": job.details,
    }
    if "verify" in job.details:
        shown["verify"] = job.details["verify"]
    if job.stream and job.stream.load == "compare":
        shown["last_process_id"] = (job.position_after or job.stream.position).get(LAST_PROCESS_ID, 0)
    return shown


def _instant(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z") if time else None
