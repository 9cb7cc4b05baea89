from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from tasks.models import AuditEntry
from tasks.ui import Grid, Request, render_page, requires

FILTERS = ("user", "action", "kind")


@requires("auth.change_user")
def audit_log(request: Request) -> HttpResponse:
    entries = AuditEntry.objects.all()
    chosen = {name: value.replace("\0", "") for name in FILTERS if (value := request.GET.get(name))}
    sorts = {"time": "id", "user": "user", "name": "name"}
    context = {
        "grid": Grid(request, entries.filter(**chosen), sorts, default="-time", search=["name", "difference"]),
        "choices": {name: list(entries.order_by(name).values_list(name, name).distinct()) for name in FILTERS},
    }
    return render_page(request, "tasks/audit_log.html", context, "entries")


@requires("auth.change_user")
def audit_entry(request: Request, pk: int) -> HttpResponse:
    return render(request, "tasks/audit_entry.html", {"entry": get_object_or_404(AuditEntry, pk=pk)})


urlpatterns = [
    path("audit/", audit_log, name="audit_log"),
    path("audit/<int:pk>/", audit_entry, name="audit_entry"),
]
