"""The Jobs page of a dynamic task, and what its rows do."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from tasks import save
from tasks.definitions import GroupDefinition, JobDefinition
from tasks.errors import Refused, Stale, parse
from tasks.models import Group, Job, Task
from tasks.save.change import fresh
from tasks.save.jobs import free_name
from tasks.ui import Request, render_page, requires
from tasks.views.job_rows import PAGE_SIZE, STATES, Board
from tasks.views.refusals import shown_as_toast


@requires("tasks.view_task")
def task_jobs(request: Request, name: str) -> HttpResponse:
    board = Board(name)
    context = _context(request, board) | board.page(request)
    context |= {"states": STATES, "group_choices": [(str(group.pk), group.name) for group in board.groups]}
    return render_page(request, "tasks/jobs/page.html", context, "jobs")


def changed(board: Board, focus: Job | Group | None = None, field: str = "name") -> HttpResponse:
    """Have the page draw itself again, with the cursor on `focus`."""
    detail: dict[str, Any] = {}
    if focus is not None:
        wanted = f"{focus._meta.model_name}-{focus.pk}"
        rows = enumerate(board.rows(board.groups))
        index = next((index for index, row in rows if wanted in (f"group-{row.group.pk}", f"job-{row.pk}")), 0)
        detail = {"focus": wanted, "field": field, "index": index, "size": PAGE_SIZE}
    return trigger_client_event(HttpResponse(status=204), "jobsChanged", detail)


def chosen_jobs(request: Request, task: Task) -> list[Job]:
    """A row's menu names its job in the address, and the toolbar posts those that are ticked."""
    ids = [each for each in request.GET.getlist("job") or request.POST.getlist("job") if is_id(each)]
    return list(task.jobs.filter(pk__in=ids).order_by("group__position", "position"))


def is_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 18


def new_group(request: Request, task: Task) -> Group:
    return save.save_group(task, GroupDefinition(name=_numbered(task, "group")), request.user)


@requires("tasks.change_task")
@require_POST
def job_set(request: Request, name: str, pk: int) -> HttpResponse:
    board = Board(name)
    job = get_object_or_404(board.task.jobs, pk=pk)
    with shown_as_toast(request), save.together():
        job = fresh(job)
        save.save_job(job.group, parse(JobDefinition, _edited(request, job)), request.user, job)
    job = get_object_or_404(board.task.jobs.select_related("group"), pk=pk)
    context = _context(request, board) | {"row": board.row(job, job.group)}
    return render(request, "tasks/jobs/page.html#edited", context)


@requires("tasks.change_task")
@require_POST
def group_set(request: Request, name: str, pk: int) -> HttpResponse:
    board = Board(name)
    group = get_object_or_404(board.task.groups, pk=pk)
    with shown_as_toast(request), save.together():
        group = fresh(group)
        save.save_group(board.task, parse(GroupDefinition, _edited(request, group)), request.user, group)
    return changed(board)


@requires("tasks.change_task")
@require_POST
def jobs_act(request: Request, name: str, action: str) -> HttpResponse:
    board, user = Board(name), request.user
    focus = None
    with shown_as_toast(request), save.together():
        for job in chosen_jobs(request, board.task):
            match action:
                case "copy":
                    focus = save.copy_job(job, user)
                case "delete":
                    save.delete_job(job, user)
                case "enable" | "disable":
                    save.save_job(
                        job.group, job.definition.model_copy(update={"enabled": action == "enable"}), user, job
                    )
                case "up" | "down" | "drop":
                    group, before = _place_of_job(request, job, action)
                    focus = save.move_job(job, group, user, before=before)
                case _:
                    raise Http404
    return changed(board, focus, "name" if action == "copy" else "")


@requires("tasks.change_task")
@require_POST
def group_act(request: Request, name: str, pk: int, action: str) -> HttpResponse:
    board, user = Board(name), request.user
    group = get_object_or_404(board.task.groups, pk=pk)
    focus: Job | Group | None = None
    with shown_as_toast(request), save.together():
        match action:
            case "add":
                focus = save.save_job(group, JobDefinition(name=_numbered(board.task, "job")), user)
            case "copy":
                focus = save.copy_group(group, user)
            case "delete":
                if is_id(shown := request.GET.get("jobs", "")) and group.jobs.count() > int(shown):
                    raise Stale(f"Somebody added jobs to {group.name} meanwhile, so it was not deleted.")
                save.delete_group(group, user)
            case "up" | "down" | "drop":
                before = _neighbour(request, list(board.task.groups.all()), group, action)
                focus = save.move_group(group, user, before=before)
            case _:
                raise Http404
    return changed(board, focus, "name" if action in ("add", "copy") else "")


@requires("tasks.change_task")
@require_POST
def group_add(request: Request, name: str) -> HttpResponse:
    board, group = Board(name), None
    with shown_as_toast(request), save.together():
        group = new_group(request, board.task)
    return changed(board, group)


@requires("tasks.change_task")
@require_POST
def job_add(request: Request, name: str) -> HttpResponse:
    board, job = Board(name), None
    with shown_as_toast(request), save.together():
        group = board.task.groups.last() or new_group(request, board.task)
        job = save.save_job(group, JobDefinition(name=_numbered(board.task, "job")), request.user)
    return changed(board, job)


def _context(request: Request, board: Board) -> dict[str, Any]:
    return {
        "task": board.task,
        "board": board,
        "totals": board.totals(),
        "base": reverse("task_jobs", args=[board.task.name]),
        "edits": request.user.has_perm("tasks.change_task"),
    }


def _numbered(task: Task, kind: str) -> str:
    others = task.jobs.all() if kind == "job" else task.groups.all()
    return free_name(others, f"{kind}-{others.count() + 1}")


def _edited(request: Request, row: Job | Group) -> dict[str, Any]:
    """The spec with one value changed, if that value is still the one that the user saw."""
    field, old, new = (request.POST.get(key, "") for key in ("field", "old", "value"))
    spec = row.spec
    if field in ("name", "enabled"):
        now = row.name if field == "name" else str(spec.get("enabled", True)).lower()
        spec[field] = new
    elif field.startswith("$") and isinstance(row, Job):
        values = spec.setdefault("parameters", {})
        now = values.get(field[1:], "")
        values[field[1:]] = new
        if not new:
            del values[field[1:]]
    else:
        raise Refused("That cannot be edited here.")
    # A text box drops the line breaks of a value that a definition file gave.
    if now.replace("\n", "") not in (old.replace("\r", "").replace("\n", ""), new):
        raise Stale(
            f"{row.updated_by} changed {field.removeprefix('$')} of {row.name} to “{now}” meanwhile, "
            f"so “{new}” was not saved. Enter it again to replace theirs."
        )
    return spec


def _neighbour[R: Job | Group](request: Request, rows: list[R], row: R, action: str) -> R | None:
    """The row that `row` is to stand before."""
    if action == "drop":
        return next((each for each in rows if str(each.pk) == request.POST.get("before")), None)
    index = max(rows.index(row) - 1, 0) if action == "up" else rows.index(row) + 2
    return rows[index] if index < len(rows) else None


def _place_of_job(request: Request, job: Job, action: str) -> tuple[Group, Job | None]:
    """At either end of its group, a job steps into the next one."""
    groups, jobs = list(job.task.groups.all()), list(job.group.jobs.all())
    index = groups.index(job.group)
    if action == "drop":
        group = next((each for each in groups if str(each.pk) == request.POST.get("group")), job.group)
        return group, _neighbour(request, list(group.jobs.all()), job, action)
    if action == "up" and job == jobs[0] and index > 0:
        return groups[index - 1], None
    if action == "down" and job == jobs[-1] and index + 1 < len(groups):
        return groups[index + 1], groups[index + 1].jobs.first()
    return job.group, _neighbour(request, jobs, job, action)


urlpatterns = [
    path("tasks/<str:name>/jobs/", task_jobs, name="task_jobs"),
    path("tasks/<str:name>/jobs/add/", job_add, name="job_add"),
    path("tasks/<str:name>/jobs/do/<str:action>/", jobs_act, name="jobs_act"),
    path("tasks/<str:name>/jobs/<int:pk>/set/", job_set, name="job_set"),
    path("tasks/<str:name>/jobs/groups/add/", group_add, name="group_add"),
    path("tasks/<str:name>/jobs/groups/<int:pk>/set/", group_set, name="group_set"),
    path("tasks/<str:name>/jobs/groups/<int:pk>/do/<str:action>/", group_act, name="group_act"),
]
