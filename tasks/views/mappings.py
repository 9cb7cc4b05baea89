"""A mapping's details, and its editor."""

from typing import Any, get_args

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST
from pydantic import ValidationError

from tasks import save, yaml_text
from tasks.definitions import ParameterType
from tasks.errors import Refused
from tasks.mapping_editor.controls import STEP_FORMS, WRITE_MODES
from tasks.mapping_editor.diagram import stages
from tasks.mapping_editor.draft import Draft, Mistake
from tasks.mapping_editor.preview import PREVIEW_ROWS, placing_mistakes, rows_at, suggestions
from tasks.models import ConnectionPoint, Document, Mapping
from tasks.ui import Request, done, render_page, requires

_EDITOR = "tasks/mappings/edit.html"
_TYPES = [(kind, kind.replace("_", " ").capitalize()) for kind in get_args(ParameterType.__value__)]


@requires("tasks.view_task")
def details(request: Request, name: str) -> HttpResponse:
    mapping = get_object_or_404(Mapping, name=name)
    draft = Draft.of(mapping.definition)
    context = {
        "mapping": mapping,
        "definition": mapping.definition,
        "stages": stages(draft),
        "write": dict(WRITE_MODES)[mapping.definition.target.write or ""],
        "text": yaml_text.dump({"mappings": [mapping.spec]}),
    }
    return render(request, "tasks/mappings/details.html", context)


@requires("tasks.change_task")
def edit(request: Request, name: str | None = None) -> HttpResponse:
    mapping = get_object_or_404(Mapping, name=name) if name else None
    if request.method != "POST":
        fresh = Draft(folder=request.GET.get("folder", ""))
        return _editor(request, mapping, Draft.of(mapping.definition, mapping.version) if mapping else fresh)
    draft, action = _posted(request), request.POST.get("action", "")
    if action != "save":
        draft.act(action)
        on_parameters = action == "add:parameter" or action.startswith("remove:")
        focus = "parameter" if on_parameters else "node" if action.startswith(("add", "select")) else ""
        return _editor(request, mapping, draft, focus=focus)
    try:
        with placing_mistakes(draft):
            saved = save.save_mapping(draft.definition(), request.user, mapping, version=draft.version, kept=draft.kept)
    except Mistake as mistake:
        draft.selected = mistake.place
        message = f"{draft.title_of(mistake.place)}: {mistake}"
        return _editor(request, mapping, draft, mistake=mistake, refusal=message, focus="node")
    except Refused as refusal:
        message = str(refusal) if draft.name.strip() else "Give the mapping a name."
        return _editor(request, mapping, draft, refusal=message, focus="name" if refusal.field == "name" else "")
    return done(request, reverse("mapping_details", args=[saved.name]), f"Saved {saved.name}.")


@require_POST
@requires("tasks.change_task")
def preview(request: Request) -> HttpResponse:
    draft = _posted(request)
    context: dict[str, Any] = {"draft": draft, "stages": stages(draft), "live": True, "limit": PREVIEW_ROWS}
    try:
        context["sample"] = rows_at(draft)
    except Mistake as mistake:
        if mistake.place != draft.selected:
            context |= {"mistake": mistake, "waiting": f"{draft.title_of(mistake.place)}: {mistake}"}
        elif mistake.is_gap:
            context["waiting"] = str(mistake)
        else:
            context |= {"mistake": mistake, "waiting": "They appear once the mistake is corrected."}
    except Refused as refusal:
        context["waiting"] = str(refusal)
    return render(request, f"{_EDITOR}#sample", context)


@require_POST
@requires("tasks.change_task")
def columns(request: Request) -> HttpResponse:
    return render(request, f"{_EDITOR}#columns", {"lists": suggestions(_posted(request))})


def _posted(request: Request) -> Draft:
    try:
        draft = Draft.model_validate_json(request.POST.get("draft", ""))
    except ValidationError:
        raise BadRequest("The draft is not one that the editor wrote.") from None
    draft.read(request.POST)
    return draft


def _editor(request: Request, mapping: Mapping | None, draft: Draft, **more: object) -> HttpResponse:
    def parameters(kind: str) -> list[str]:
        return [f"${each.name}" for each in draft.parameters if each.type == kind and each.name]

    points = [point.name for point in ConnectionPoint.objects.all() if point.connector.target]
    documents = Document.objects.order_by("point__name", "name").values_list("point__name", "name")
    offered = {
        "connection_point": [*points, *parameters("connection_point")],
        "source": [source.alias for source in (*draft.sources[1:], draft.sources[0]) if source.alias],
    }
    controls = []
    for control in draft.node.form.controls:
        text = draft.node.text(control.key)
        names = offered["source"] if control.widget == "source" else offered.get(control.key, [])
        choices = control.choices or [(name, name or "Choose…") for name in dict.fromkeys([*names, text])]
        rows = [*draft.node.values.get(control.key, ()), [""] * len(control.cells)]
        controls.append((control, [list(zip(control.cells, row, strict=False)) for row in rows], text, choices))
    context = {
        "mapping": mapping,
        "draft": draft,
        "stages": stages(draft),
        "controls": controls,
        "moves": (draft.can_move(-1), draft.can_move(1)),
        "step_forms": STEP_FORMS,
        "types": _TYPES,
        "documents": [*parameters("document"), *map("/".join, documents)],
        "tables": parameters("table"),
    }
    return render_page(request, _EDITOR, context | more, "editor")


urlpatterns = [
    path("new/mapping/", edit, name="mapping_new"),
    path("new/mapping/preview/", preview, name="mapping_preview"),
    path("new/mapping/columns/", columns, name="mapping_columns"),
    path("mappings/<str:name>/", details, name="mapping_details"),
    path("mappings/<str:name>/edit/", edit, name="mapping_edit"),
]
