"""Connection points: the list, the form and Test."""

from typing import Any

from django import forms
from django.db.models import Count
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST
from pydantic import SecretStr

from engine.connectors import CONNECTORS
from engine.connectors.connector import Connector, Settings
from engine.errors import LoadError
from engine.plan import Endpoint
from engine.storage.volume import Unpinned
from tasks import references, save
from tasks.catalog import Catalog
from tasks.definitions import PointDefinition
from tasks.errors import Refused, parse
from tasks.models import ConnectionPoint, Task
from tasks.ui import Grid, Request, SchemaForm, done, posted, render_page, requires, show_when
from tasks.views.refusals import shown_as_toast, shown_in, version_field

ADMIN = "tasks.change_connectionpoint"


class PointForm(SchemaForm[Settings]):
    name = forms.CharField(help_text="Definitions refer to it by this name. A rename updates them.")
    description = forms.CharField(required=False)
    max_parallel = forms.IntegerField(
        label="Most jobs at a time", required=False, min_value=1, help_text="Empty sets no limit of its own."
    )
    version = version_field()

    def __init__(self, connector: Connector, point: ConnectionPoint | None, data: QueryDict | None) -> None:
        self.connector = connector
        current, initial = {}, {}
        if point:
            initial = point.spec | {"version": point.version}
            current = point.settings | point.readable_secrets
        super().__init__(connector.settings, data, current=current, initial=initial)
        self._arrange()

    def _arrange(self) -> None:
        order: list[str] = []
        schemes: dict[str, None] = {}
        for name, info in self.shown.items():
            extra = info.json_schema_extra
            for each in filter(self.fields.__contains__, (name, f"{name}_remove")):
                order.append(each)
                if isinstance(extra, dict) and (scheme := extra.get("scheme")):
                    schemes[f"{scheme}://"] = None
                    show_when(self.fields[each], "scheme", str(scheme))
        self.order_fields(["name", "url", *order])
        url = self.fields["url"]
        url.widget.attrs["spellcheck"] = "false"
        if url.label == "Url":
            url.label = "Location"
            url.help_text = (
                f"The whole path of a folder on the server, or an address that begins with {' or '.join(schemes)}"
            )

    def add_error(self, field: str | None, error: Any) -> None:
        # A definition file calls it url, but this form has another label for it.
        if isinstance(error, str) and error.startswith("url "):
            field, error = "url", f"This {error.removeprefix('url ')}"
        super().add_error(field, error)

    def definition(self) -> PointDefinition:
        own = {key: self.cleaned_data[key] for key in ("name", "description", "max_parallel")}
        settings = {key: each.get_secret_value() if isinstance(each, SecretStr) else each for key, each in self.value}
        return parse(PointDefinition, own | {"kind": self.connector.kind} | settings)


@requires("tasks.view_task")
def connection_points(request: Request) -> HttpResponse:
    rows = list(ConnectionPoint.objects.annotate(document_count=Count("documents")))
    sorts = {"name": "name", "kind": "kind", "documents": "document_count", "updated": "updated"}
    grid = Grid(request, rows, sorts, default="name", search=["name", "kind", "url"])
    return render_page(request, "tasks/points/list.html", {"grid": grid, "connectors": CONNECTORS.values()}, "points")


@requires("tasks.view_task")
def connection_point(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    fields = point.connector.settings.model_fields
    settings = [(fields[key].title or key, value) for key, value in point.settings.items() if key != "url"]
    settings += [(fields[key].title or key, "Saved, encrypted") for key in point.readable_secrets]
    users = references.dependents(point)
    context = {
        "point": point,
        "settings": settings,
        "tasks": [each for each in users if isinstance(each, Task)],
        "mappings": [each for each in users if not isinstance(each, Task)],
        "grid": Grid(request, point.documents.all(), {"name": "name"}, default="name", search=["name"]),
    }
    return render_page(request, "tasks/points/point.html", context, "documents")


@requires(ADMIN)
def point_new(request: Request) -> HttpResponse:
    if (kind := request.GET.get("kind", next(iter(CONNECTORS)))) not in CONNECTORS:
        raise Http404
    return _edit(request, CONNECTORS[kind], None)


@requires(ADMIN)
def point_edit(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    return _edit(request, point.connector, point)


def _edit(request: Request, connector: Connector, point: ConnectionPoint | None) -> HttpResponse:
    form = PointForm(connector, point, posted(request))
    if "test" in request.POST:
        form.fields["name"].required = False
        return render(request, "tasks/points/test.html", _test_form(form) | {"in_form": True})
    if form.is_valid():
        with shown_in(form):
            saved = save.save_point(form.definition(), request.user, point, version=form.cleaned_data["version"])
            return done(request, reverse("connection_point", args=[saved.name]), f"Saved {saved.name}.")
    context = {"form": form, "point": point, "connector": connector, "connectors": CONNECTORS.values()}
    return render(request, "tasks/points/form.html", context)


def _test_form(form: PointForm) -> dict[str, Any]:
    if form.is_valid():
        form.cleaned_data["name"] = form.cleaned_data["name"] or "this connection point"
        with shown_in(form):
            return _test(save.endpoint_of(form.definition()))
    labelled = ((form[name].label if name in form.fields else "", errors) for name, errors in form.errors.items())
    return {"error": " ".join(f"{label}: {errors[0]}".removeprefix(": ") for label, errors in labelled)}


def _test(endpoint: Endpoint) -> dict[str, Any]:
    from engine import inspect  # It brings Arrow, which the server's start need not wait for.

    try:
        return {"found": inspect.check(endpoint)}
    except LoadError as error:
        return {"error": str(error), "host_key": error.value if isinstance(error, Unpinned) else None}


@requires("tasks.change_task")
@require_POST
def point_test(request: Request, name: str) -> HttpResponse:
    get_object_or_404(ConnectionPoint, name=name)
    try:
        outcome = _test(Catalog().endpoint(name))
    except Refused as error:
        outcome = {"error": str(error)}
    return render(request, "tasks/points/test.html", outcome)


@requires(ADMIN)
def point_delete(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    if request.method == "POST":
        with shown_as_toast(request):
            save.delete_point(point, request.user)
            return done(request, reverse("connection_points"), f"Deleted {name}.")
    return render(request, "tasks/points/delete.html", {"thing": point, "users": references.dependents(point)})


urlpatterns = [
    path("connection-points/", connection_points, name="connection_points"),
    path("connection-points/-/new/", point_new, name="point_new"),
    path("connection-points/<str:name>/", connection_point, name="connection_point"),
    path("connection-points/<str:name>/edit/", point_edit, name="point_edit"),
    path("connection-points/<str:name>/test/", point_test, name="point_test"),
    path("connection-points/<str:name>/delete/", point_delete, name="point_delete"),
]
