"""A Data Loader's Documents tab."""

import json
from typing import Any

from django.http import HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse

from tasks import selection
from tasks.definitions import EVERY
from tasks.errors import parse
from tasks.models import Task
from tasks.ui import Request, done, requires, wants_partial
from tasks.views.point_tables import tables_of
from tasks.views.refusals import shown_as_toast


@requires("tasks.view_task", post="tasks.change_task")
def loader_documents(request: Request, name: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name, kind=Task.Kind.LOADER)
    point = task.source
    assert point is not None
    if request.method == "POST":
        try:
            data = json.loads(request.POST.get("choices", ""))
        except ValueError, RecursionError:
            return HttpResponseBadRequest()
        with shown_as_toast(request):
            selection.save_choices(task, point, parse(selection.Choices, data), request.user)
            return done(request, reverse("loader_documents", args=[name]), "Saved the selection.")
        return HttpResponse(status=204)
    context: dict[str, Any] = {"task": task, "point": point, "every": task.spec.get("documents") == EVERY}
    if not request.user.has_perm("tasks.change_task"):
        context["rows"] = [row for row in selection.candidates(task, point, ()) if row.selected]
    elif wants_partial(request):
        tables, error = tables_of(point)
        rows = selection.candidates(task, point, tables)
        context |= {
            "rows": rows,
            "error": error,
            "suggestions": sum(bool(row.suggested and row.primary_key) for row in rows),
        }
        return render(request, "tasks/loaders/selection.html", context)
    return render(request, "tasks/loaders/documents.html", context)


urlpatterns = [path("tasks/<str:name>/documents/", loader_documents, name="loader_documents")]
