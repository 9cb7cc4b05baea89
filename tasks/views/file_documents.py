"""Creating and editing a file document, beside a preview of its newest file."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse

from engine.document import Document as Readable
from engine.errors import LoadError
from engine.formats.options import Format
from engine.names import match_name
from tasks import save
from tasks.definitions import EVERY, DocumentDefinition
from tasks.errors import Refused, parse
from tasks.models import ConnectionPoint, Document, Task
from tasks.ui import Request, done, posted, requires
from tasks.views.file_document_form import TYPE_FIELD, DocumentForm
from tasks.views.file_upload import folder_named

_MARKS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space", ".": "point", "'": "apostrophe"}


@requires("tasks.change_task")
def file_document(request: Request, point: str, name: str | None = None) -> HttpResponse:
    folder = folder_named(point)
    existing = get_object_or_404(Document, point=folder, name=name) if name else None
    if existing and not existing.definition.files:
        raise Http404
    task = Task.objects.filter(name=request.GET.get("task", ""), source=folder).first()
    back = reverse("loader_documents", args=[task.name]) if task else reverse("connection_point", args=[point])
    data = posted(request)
    form = DocumentForm(data, existing.definition if existing else None, existing.version if existing else None)
    context = {"point": folder, "existing": existing, "form": form, "back": back}
    if data and request.htmx:
        return render(request, "tasks/file_document.html#preview", context | _preview(folder, form))
    if form.is_valid():
        try:
            _save(request, folder, form, existing, task)
        except Refused as error:
            form.add_error(error.field if error.field in form.fields else None, str(error))
        else:
            return done(request, back, f"Saved {form.value.name}.")
    return render(request, "tasks/file_document.html", context | {"loading": True})


def _save(
    request: Request, folder: ConnectionPoint, form: DocumentForm, existing: Document | None, task: Task | None
) -> None:
    definition: DocumentDefinition = form.value
    with save.together():
        save.save_document(folder, definition, request.user, existing, version=form.cleaned_data["version"])
        if task and not existing and (selected := task.spec.get("documents", [])) != EVERY:
            save.change_task(task, request.user, documents=[*selected, definition.name])


def _preview(folder: ConnectionPoint, form: DocumentForm) -> dict[str, Any]:
    from engine.tracking.files_preview import preview  # It needs Arrow, which Django starts without.

    pattern = form.data.get("files", "").strip()
    if not pattern:
        return {}
    if not form.format.is_valid():
        wrong = [
            (form.format.fields[name].label if name in form.format.fields else "Format", errors[0])
            for name, errors in form.format.errors.items()
        ]
        return {"problem": " ".join(f"{label}: {error}." for label, error in wrong)}
    try:
        document = parse(
            Readable, {"name": "preview", "files": pattern, "format": form.format.value, "types": form.types}
        )
        seen = preview(folder.endpoint(), document)
    except (Refused, LoadError) as error:
        return {"problem": str(error)}
    if seen is None:
        return {"unmatched": pattern}
    found, names = seen.found, seen.found.rows.column_names
    key = [line.strip() for line in form.data.get("primary_key", "").splitlines() if line.strip()]
    unknown = [column for column in key if names and not match_name(column, names)]
    columns = []
    for column in names:
        typed = match_name(column, form.types) or column
        columns.append(
            {
                "name": column,
                "field": TYPE_FIELD + typed,
                "found": found.types.get(column, "text"),
                "chosen": form.types.get(typed),
                "choices": form.type_choices(typed),
                "is_key": bool(match_name(column, key)),
            }
        )
    return {
        "seen": seen,
        "columns": columns,
        "found": _found(found.format, document.format),
        "problem": _in_the_forms_words(found.problem or "", form)
        or (f"The primary key names {unknown[0]}, which is not a column." if unknown else None),
    }


def _in_the_forms_words(problem: str, form: DocumentForm) -> str:
    for name, field in form.format.fields.items():
        problem = problem.replace(f"format.{name}", str(field.label))
    return problem


def _found(found: Format, given: Format) -> dict[str, str]:
    """In words, each setting that was left to be found."""
    words = {}
    for name in ("kind", "delimiter", "header_row", "decimal", "thousands", "date_format", "sheet"):
        value = getattr(found, name)
        if value is not None and getattr(given, name) is None:
            words[name] = {"header_row": f"line {value}" if value else "none"}.get(name) or _MARKS.get(value, value)
    return words


urlpatterns = [
    path("connection-points/<str:point>/new-file-document/", file_document, name="file_document_new"),
    path("connection-points/<str:point>/files/<str:name>/", file_document, name="file_document_edit"),
]
