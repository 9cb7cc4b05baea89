"""Taking waiting jobs, and putting together what the engine needs for them. Call these within a turn."""

import json
import socket
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from engine.events import Committed
from operate import runs
from operate.attempt import Attempt, Terms, failure
from operate.models import JobRun, Run, Status, Stream
from operate.presence import Presence
from tasks.errors import Refused
from tasks.secrets import decrypt


@dataclass(eq=False)
class Claim:
    """A job in the hands of this process. `commits` are those not recorded yet."""

    job: JobRun
    attempt: Attempt
    commits: list[Committed] = field(default_factory=list)
    own_commit: Committed | None = None
    saved: float = field(default_factory=time.monotonic)


def ready(run_id: int, limit: int, *, follows: bool | None) -> list[JobRun]:
    """Up to `limit` of the run's jobs that are due and that their connection points have room for."""
    waiting = JobRun.objects.filter(run=run_id, due__lte=timezone.now()).order_by("pk")
    if follows is not None:
        waiting = waiting.filter(follows=follows)
    first = list(waiting.select_related("stream")[:limit])
    if not any(job.points for job in first):
        return first
    running = JobRun.objects.filter(heartbeat__isnull=False).values_list("points", flat=True)
    used = Counter(name for points in running for name in points)
    chosen: list[int] = []
    for pk, points in waiting.values_list("pk", "points"):
        if all(used[name] < most for name, most in points.items()):
            used.update(points.keys())
            chosen.append(pk)
            if len(chosen) == limit:
                break
    return list(waiting.select_related("stream").filter(pk__in=chosen))


def take(run: Run, jobs: list[JobRun], presence: Presence) -> list[Claim]:
    claims = []
    for job in jobs:
        now = timezone.now()
        mine: dict[str, object] = {"status": Status.RUNNING, "due": None, "heartbeat": now, "worker": presence.name}
        mine |= {"attempt": job.attempt + 1, "started": job.started or now}
        if JobRun.objects.filter(pk=job.pk, attempt=job.attempt, due__isnull=False).update(**mine):
            vars(job).update(mine)
            job.run = run
            scratch = presence.folder / f"{job.pk}-{job.attempt}"
            attempt = Attempt(None, Terms.model_validate(job.plan["terms"]), scratch)
            try:
                attempt.order = None if job.landed else _order(run, job, scratch)
            except Refused as error:
                attempt.end(failure(str(error)))
            attempt.log("info", f"Attempt {job.attempt} on {socket.gethostname()}: {_purpose(run, job)}.")
            claims.append(Claim(job, attempt))
    if claims and run.status == Status.TRIGGERED:
        runs.change(run, status=Status.RUNNING)
    return claims


def _purpose(run: Run, job: JobRun) -> str:
    if job.landed:
        return "the rows have landed, so only the post-command runs"
    if job.stream is None:
        return "listing the source's tables"
    source, output = job.plan["work"]["inputs"][0], job.plan["work"]["output"]
    what = "preview" if run.preview else run.get_action_display().lower()
    return (
        f"{what} of {source['endpoint']['name']}/{source['document']['name']} "
        f"into {output['endpoint']['name']}/{output['table']}"
    )


def _order(run: Run, job: JobRun, scratch: Path) -> str:
    """The stored plan stays JSON on its way, as only the engine needs it parsed."""
    secrets = json.loads(decrypt(run.secrets)) if run.secrets else {}

    def opened(part: dict[str, dict[str, str]]) -> dict[str, object]:
        return {**part, "endpoint": {**part["endpoint"], "secrets": secrets.get(part["endpoint"]["name"], {})}}

    if (stream := job.stream) is None:
        return f"tables {json.dumps(opened(job.plan)['endpoint'])}"
    work = job.plan["work"] | {"steps": json.loads(job.plan["steps"])}
    # The clock keeps numbers rising even after the control database was restored from a backup.
    receipt = max(time.time_ns() // 1000, stream.issued + 1, (stream.seen or 0) + 1)
    Stream.objects.filter(pk=stream.pk).update(issued=receipt)
    siblings = dict(Stream.objects.filter(writes=job.plan["writes"]).values_list("pk", "address"))
    siblings.pop(stream.pk, None)
    plan = {
        "work": {**work, "inputs": [opened(each) for each in work["inputs"]], "output": opened(work["output"])},
        "options": job.plan["options"],
        "stream": stream.pk,
        "receipt": receipt,
        "seen": stream.seen,
        "job": job.uid,
        "run": run.number or 0,
        "task": job.plan["task"],
        "siblings": list(siblings),
        "shared": job.plan["address"] in siblings.values(),
        "peers": job.plan.get("peers", []),
        "state_url": settings.STATE_URL,
        "scratch": str(scratch),
        "compute_units": job.plan["terms"].get("compute_units", 1),
    }
    return f"plan {json.dumps(plan)}"
