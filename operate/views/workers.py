"""The installation's state: a page for people, and health and metrics for programs."""

from django.db import DatabaseError
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_safe

from operate import metrics
from operate.models import Capture, JobRun, Run, Worker, silence_began
from tasks.ui import Request, public, render_page, requires

MOST_LISTED = 100


@require_GET
@requires("auth.change_user")
def workers(request: Request) -> HttpResponse:
    running = JobRun.objects.filter(heartbeat__isnull=False).select_related("run__task").defer("plan", "log")
    jobs = sorted(running, key=lambda job: job.pk)
    known, machines = Worker.objects.order_by("host", "-started"), []
    for worker in known:
        own = [job for job in jobs if job.worker.startswith(worker.name)]
        following = sum(job.follows for job in own)
        machines.append({"worker": worker, "busy": len(own) - following, "following": following})
    alive = [worker for worker in known if worker.is_alive]
    waiting = JobRun.objects.filter(due__isnull=False).values("run").annotate(jobs=Count("pk"), first=Min("due"))
    queue = sorted(waiting, key=lambda each: each["first"])
    runs = Run.with_previews.select_related("task").in_bulk([each["run"] for each in queue[:MOST_LISTED]])
    context = {
        "machines": machines,
        "alive": len(alive),
        "slots": sum(worker.slots for worker in alive),
        "running": [(job, job.worker.rsplit(":", 2)[0]) for job in jobs],
        "waiting": sum(each["jobs"] for each in queue),
        "queue": [{**each, "run": runs[each["run"]]} for each in queue if each["run"] in runs],
        "stuck": Capture.objects.exclude(error=""),
    }
    return render_page(request, "operate/workers.html", context, "workers")


@require_safe
@never_cache
@public
def health(request: HttpRequest) -> HttpResponse:
    try:
        database, working = True, Worker.objects.filter(last_seen__gt=silence_began()).exists()
    except DatabaseError:
        database = working = False
    answer = {"status": "ok" if working else "down", "database": database, "workers": working}
    return JsonResponse(answer, status=200 if working else 503)


@require_GET
@never_cache
@requires("tasks.view_task")
def prometheus(request: Request) -> HttpResponse:
    return HttpResponse(metrics.exposition(), content_type="text/plain; version=0.0.4; charset=utf-8")


urlpatterns = [
    path("workers/", workers, name="workers"),
    path("health", health, name="health"),
    path("metrics", prometheus, name="metrics"),
]
