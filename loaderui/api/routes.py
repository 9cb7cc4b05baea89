"""Each route checks access, calls what the browser and the command line call, and answers."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

from django.core.exceptions import PermissionDenied, RequestDataTooBig
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from ninja import Body, Field, Header, NinjaAPI, Query, Schema, Status
from ninja.errors import ValidationError
from ninja.pagination import LimitOffsetPagination, paginate

from loaderui.api.schemas import Change, Problem, RunDetails, RunLine, TaskLine
from operate import request as options
from operate.models import Run
from operate.start import start
from operate.stop import stop
from operate.summary import summary
from tasks.apply import apply, read_text
from tasks.errors import NotAllowed, Refused
from tasks.export import export
from tasks.models import Task
from tasks.ui import Request, requires

api = NinjaAPI(
    title="LoaderUI",
    version="1",
    description="Start and watch runs, and apply definitions. Each call acts with the role of its token's user.",
    docs_url=None,
    openapi_url=None,
    openapi_extra={"security": [{"token": []}]},
)

# pydantic's own words for these are about Python.
_PLAINER = {
    "tuple_type": "Give a list",
    "model_type": "The body must be a JSON object.",
    "extra_forbidden": "There is no such option",
}
_YAML = {"content": {"application/yaml": {"schema": {"type": "string"}}}}


class _Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: int = Field(0, ge=0, lt=2**31)


_paged = paginate(_Pages)


@api.get("/tasks", response=list[TaskLine], tags=["Tasks"])
@requires("tasks.view_task")
@_paged
def list_tasks(request: Request) -> QuerySet[Task]:
    return Task.objects.select_related("state").order_by("name")


@api.get("/runs", response=list[RunLine], tags=["Runs"])
@requires("tasks.view_task")
@_paged
def list_runs(
    request: Request,
    task: str | None = None,
    status: Literal["Triggered", "Running", "Retrying", "Completed", "Stopped", "Failed"] | None = None,
) -> QuerySet[Run]:
    """The newest first."""
    filters = ({"task": _task(task)} if task else {}) | ({"status": status} if status else {})
    return Run.objects.filter(**filters).prefetch_related("task").order_by("-started", "-number")


@api.post("/tasks/{name}/runs", response={202: RunDetails, frozenset({400, 409}): Problem}, tags=["Runs"])
@requires("operate.start_run")
def start_run(
    request: Request,
    name: str,
    chosen: Annotated[options.Request, Body(options.Request())],
    key: Annotated[str, Header("", alias="Idempotency-Key")],
) -> Status[dict[str, Any]]:
    """Also previews, verifies, repairs and undoes. A repeated idempotency key returns the run that it started."""
    return Status(202, summary(start(_task(name), chosen, request.user, key=key)))


@api.get("/runs/{int:id}", response=RunDetails, tags=["Runs"])
@requires("tasks.view_task")
def get_run(request: Request, id: int) -> dict[str, Any]:
    """The run has ended once `ended` is set."""
    return summary(_run(id))


@api.post("/runs/{int:id}/stop", response=RunDetails, tags=["Runs"])
@requires("operate.start_run")
def stop_run(request: Request, id: int) -> dict[str, Any]:
    """A run that has ended stays as it is."""
    stop(run := _run(id), request.user)
    return summary(run)


@api.get("/definitions", tags=["Definitions"], openapi_extra={"responses": {200: _YAML}})
@requires("tasks.view_task")
def export_definitions(request: Request, task: Annotated[list[str], Query([])]) -> HttpResponse:
    """Everything, or these tasks and what they need. Secrets are left out."""
    return HttpResponse(export(task), "application/yaml; charset=utf-8")


@api.post(
    "/definitions",
    response={200: list[Change], 400: Problem},
    tags=["Definitions"],
    openapi_extra={"requestBody": _YAML},
)
@requires("tasks.change_task")
def apply_definitions(request: Request, dry_run: bool = False) -> list[dict[str, str]]:
    """All or nothing. Only an Admin's token may change connection points or commands."""
    return [asdict(change) for change in apply(read_text(request.body), request.user, dry_run=dry_run)]


def schema() -> dict[str, Any]:
    found = api.get_openapi_schema()
    found["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return found


def _task(name: str) -> Task:
    if not name.isprintable() or (task := Task.objects.filter(name=name).first()) is None:
        raise Http404(f"There is no task {name}.")
    return task


def _run(pk: int) -> Run:
    if (run := Run.with_previews.filter(pk=pk).select_related("task").first()) is None:
        raise Http404(f"There is no run with the id {pk}.")
    return run


def _problem(request: HttpRequest, error: Any, status: int, detail: str = "") -> HttpResponse:
    return api.create_response(request, {"detail": detail or str(error)}, status=status)


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    said = (
        (each["loc"][-1], _PLAINER.get(each["type"], each["msg"].removeprefix("Value error, ")))
        for each in error.errors
    )
    return _problem(request, error, 400, " ".join(text if at == "chosen" else f"{at}: {text}." for at, text in said))


for _kind, _status, _detail in (
    (options.CannotStart, 400, ""),
    (Refused, 400, ""),
    (NotAllowed, 403, ""),
    (PermissionDenied, 403, "The role of this token's user does not allow that."),
    (Http404, 404, ""),
    (options.AlreadyRunning, 409, ""),
    (RequestDataTooBig, 413, "The request is too large."),
):
    api.add_exception_handler(_kind, partial(_problem, status=_status, detail=_detail))
