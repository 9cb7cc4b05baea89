"""Looking into a connection point: its tables, and the first rows of one."""

from typing import TYPE_CHECKING, Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from engine.document import Document
from engine.errors import LoadError
from tasks.catalog import Catalog
from tasks.errors import Refused, parse
from tasks.models import ConnectionPoint
from tasks.ui import Request, requires

if TYPE_CHECKING:
    from engine.source import TableInfo


def tables_of(point: ConnectionPoint) -> tuple[list[TableInfo], str]:
    """The tables, or else why they cannot be listed."""
    from engine import inspect  # It brings Arrow, which the server's start need not wait for.

    try:
        return (inspect.tables(Catalog().endpoint(point.name)) if point.connector.source else []), ""
    except (LoadError, Refused) as error:
        return [], str(error)


def sample_of(point: ConnectionPoint, spec: dict[str, Any]) -> dict[str, Any]:
    from engine import inspect

    try:
        return {"sample": inspect.sample(Catalog().endpoint(point.name), parse(Document, spec))}
    except (LoadError, Refused) as error:
        return {"error": str(error)}


@requires("tasks.change_task")
def point_tables(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    tables, error = tables_of(point)
    return render(request, "tasks/points/tables.html", {"point": point, "tables": tables, "error": error})


@requires("tasks.change_task")
def point_preview(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    if table := request.GET.get("table"):
        spec = {"name": table, "table": table}
    else:
        spec = get_object_or_404(point.documents, name=request.GET.get("document", "")).spec
    return render(request, "tasks/points/preview.html", {"name": spec["name"]} | sample_of(point, spec))


urlpatterns = [
    path("connection-points/<str:name>/tables/", point_tables, name="point_tables"),
    path("connection-points/<str:name>/preview/", point_preview, name="point_preview"),
]
