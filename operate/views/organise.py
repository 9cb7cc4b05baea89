"""Copy and Delete, from Explore's Actions menu."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse

from tasks import references, save
from tasks.definitions import MAX_NAME
from tasks.errors import Refused
from tasks.models import Mapping, Task
from tasks.ui import Request, done, posted, requires

# Kind: (model, copy, delete)
_KINDS: dict[str, tuple[Any, Any, Any]] = {
    "task": (Task, save.copy_task, save.delete_task),
    "mapping": (Mapping, save.copy_mapping, save.delete_mapping),
}


class CopyForm(forms.Form):
    name = forms.CharField(label="Name of the copy", max_length=MAX_NAME)


@requires("tasks.change_task")
def copy(request: Request, name: str, kind: str) -> HttpResponse:
    model, copy_as, _ = _KINDS[kind]
    original = get_object_or_404(model, name=name)
    form = CopyForm(posted(request), initial={"name": f"{name}-copy"})
    if form.is_valid():
        try:
            made = copy_as(original, form.cleaned_data["name"], request.user)
        except Refused as error:
            form.add_error("name", str(error))
        else:
            return done(request, reverse(f"{kind}_details", args=[made.name]), f"Copied {name}.")
    return render(request, "operate/copy.html", {"form": form, "thing": original, "kind": kind})


@requires("tasks.change_task")
def delete(request: Request, name: str, kind: str) -> HttpResponse:
    model, _, remove = _KINDS[kind]
    thing = get_object_or_404(model, name=name)
    context = {"thing": thing, "kind": kind, "dependents": references.dependents(thing)}
    if request.method == "POST":
        try:
            remove(thing, request.user)
        except Refused as error:
            context["refusal"] = str(error)
        else:
            return done(request, reverse("explore"), f"Deleted {name}.")
    if kind == "task":
        context["captures"] = thing.streams.filter(load="cdc").exists()
    return render(request, "operate/delete.html", context)


urlpatterns = [
    path(f"{kind}s/<str:name>/{view.__name__}/", view, {"kind": kind}, name=f"{kind}_{view.__name__}")
    for kind in _KINDS
    for view in (copy, delete)
]
