"""Puts a user's files into a folder connection point."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django_htmx.http import trigger_client_event

from engine.errors import LoadError
from engine.pool import connected
from engine.words import listed
from tasks import audit
from tasks.models import ConnectionPoint
from tasks.ui import Request, Switch, done, requires

MAX_BYTES = 2 << 30


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = FilesInput

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile[bytes]]:
        files = [super().clean(each, initial) for each in data or [None]]
        for file in files:
            if file.size > MAX_BYTES:
                raise forms.ValidationError(f"{file.name} is over {MAX_BYTES >> 30} GiB. Copy it to the folder itself.")
        return files


class UploadForm(forms.Form):
    uploads = FilesField(label="Files", error_messages={"required": "Choose a file."})
    folder = forms.CharField(
        label="Subfolder", required=False, max_length=500, help_text="Such as sales/2027. It is created if need be."
    )
    replace = forms.BooleanField(label="Replace a file of the same name", required=False, widget=Switch)


def folder_named(name: str) -> ConnectionPoint:
    point = get_object_or_404(ConnectionPoint, name=name)
    if not point.connector.folder:
        raise Http404
    return point


@requires("tasks.change_task")
def file_upload(request: Request, name: str) -> HttpResponse:
    point = folder_named(name)
    posts = request.method == "POST"
    form = UploadForm(request.POST if posts else None, request.FILES if posts else None, initial=request.GET.dict())
    if form.is_valid():
        stored: list[str] = []
        subfolder = form.cleaned_data["folder"].replace("\\", "/").strip("/")
        try:
            with connected("folder", point.endpoint()) as folder:
                for file in form.cleaned_data["uploads"]:
                    place = f"{subfolder}/{file.name}".lstrip("/")
                    folder.put(place, file, replace=form.cleaned_data["replace"])
                    audit.record(request.user, "uploaded", "file", f"{point.name}/{place}")
                    stored.append(place)
        except LoadError as error:
            form.add_error(None, f"{error} Before it, {listed(stored)} was uploaded." if stored else str(error))
        else:
            messages.success(request, f"Uploaded {listed(stored)}.")
            if not request.htmx:
                return done(request, reverse("connection_point", args=[point.name]))
            # The page stays, since it may hold a form that is half filled in.
            response = trigger_client_event(HttpResponse(status=204), "closeDialog")
            return trigger_client_event(response, "uploaded", {"path": stored[0]})
    return render(request, "tasks/file_upload.html", {"point": point, "form": form})


urlpatterns = [path("connection-points/<str:name>/upload/", file_upload, name="file_upload")]
