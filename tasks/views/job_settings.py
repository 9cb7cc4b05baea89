"""The Settings window of a job, and the settings of one of its parameters."""

from typing import Any

from django import forms
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import path

from engine.formats.options import Format
from tasks import save
from tasks.bind import bind, settings_of, values_for
from tasks.catalog import Catalog
from tasks.definitions import COMMAND_KEYS, JobDefinition, JobSettings, ParameterSettings, spelled
from tasks.errors import parse
from tasks.models import Environment, Job
from tasks.ui import RadioCards, Request, SchemaForm, posted, requires
from tasks.ui.schema_form import TextField
from tasks.views.documents import WRITES, NamesField, sql_box
from tasks.views.job_rows import Board
from tasks.views.jobs import changed
from tasks.views.refusals import shown_in, version_field

STOPS = {
    "error": "If this job fails, its group finishes and the task stops.",
    "warning": "The same, also if it ends with a warning.",
    "never": "Later groups run whatever happens to it.",
}


class SettingsForm(SchemaForm[JobSettings]):
    stop_on = forms.ChoiceField(
        label="Stop on", choices=[(each, each.capitalize()) for each in STOPS], widget=RadioCards(STOPS)
    )
    pre_sql = TextField(
        label="Pre SQL", required=False, widget=sql_box(2), help_text="Runs on the target before the rows are written."
    )
    post_sql = TextField(
        label="Post SQL", required=False, widget=sql_box(2), help_text="Runs on the target after the rows are written."
    )
    pre_command = TextField(
        label="Pre-processing command", required=False, widget=sql_box(1), help_text="If it fails, nothing is loaded."
    )
    post_command = TextField(
        label="Post-processing command",
        required=False,
        widget=sql_box(1),
        help_text="If it fails, the job fails, but its rows have landed.",
    )
    version = version_field()

    def __init__(self, job: Job, data: QueryDict | None, *, sets_commands: bool) -> None:
        current = {key: value for key, value in job.spec.items() if key in JobSettings.model_fields}
        super().__init__(JobSettings, data, current=current, initial={"version": job.version})
        for name in () if sets_commands else COMMAND_KEYS:
            self.fields[name].disabled = True
            del self.shown[name]
        limits = Environment.current().definition
        for name, value, text in (
            ("compute_units", limits.compute_units, "Each is a thread and 2 GiB. The environment allows {:g}."),
            ("timeout_minutes", limits.timeout_minutes, "Fractions are allowed. Empty means the environment's {:g}."),
        ):
            self.fields[name].widget.attrs["placeholder"] = f"{value:g}"
            self.fields[name].help_text = text.format(value)


class ParameterForm(SchemaForm[ParameterSettings]):
    filter = TextField(required=False, widget=sql_box(2), help_text="A SQL condition. It replaces the document's own.")
    write = forms.ChoiceField(label="Write mode", required=False, choices=[("", "As the mapping says"), *WRITES[1:]])
    key = NamesField(label="Keys", required=False, help_text="The columns that an upsert matches, with commas between.")
    version = version_field()


@requires("tasks.view_task", post="tasks.change_task")
def job_settings(request: Request, name: str, pk: int) -> HttpResponse:
    board = Board(name)
    job = get_object_or_404(board.task.jobs, pk=pk)
    form = SettingsForm(job, posted(request), sets_commands=request.user.has_perm("tasks.set_commands"))
    if form.is_valid():
        with shown_in(form):
            definition = job.definition.model_copy(update=dict(form.value))
            save.save_job(job.group, definition, request.user, job, version=form.cleaned_data["version"])
            return changed(board)
    return render(request, "tasks/jobs/settings.html", {"form": form, "job": job})


@requires("tasks.view_task", post="tasks.change_task")
def job_parameter(request: Request, name: str, pk: int, parameter: str) -> HttpResponse:
    board = Board(name)
    job = get_object_or_404(board.task.jobs, pk=pk)
    if not (keys := settings_of(board.mapping, parameter)):
        raise Http404
    spec = job.spec
    own = spec.setdefault("parameter_settings", {}).pop(parameter, {})
    exclude = ParameterSettings.model_fields.keys() - (set(keys) - {"format"})
    form = ParameterForm(
        ParameterSettings, posted(request), current=own, exclude=exclude, initial={"version": job.version}
    )
    formats = _format_form(request, board, job, parameter, own.get("format")) if "format" in keys else None
    if form.is_valid() and (formats is None or formats.is_valid()):
        given = formats.value if formats and formats.value.model_fields_set else None
        chosen = spelled(form.value.model_copy(update={"format": given}))
        if chosen:
            spec["parameter_settings"][parameter] = chosen
        with shown_in(form):
            save.save_job(
                job.group, parse(JobDefinition, spec), request.user, job, version=form.cleaned_data["version"]
            )
            return changed(board)
    context = {"form": form, "formats": formats, "job": job, "parameter": parameter, "keys": keys}
    return render(request, "tasks/jobs/parameter.html", context)


def _format_form(
    request: Request, board: Board, job: Job, parameter: str, own: dict[str, Any] | None
) -> SchemaForm[Format] | None:
    """None where the parameter names a table. The document's own format shows in the empty fields."""
    values = values_for(board.mapping, board.task.spec.get("parameters", {}), job.definition.parameters)
    work = bind(board.mapping, values, Catalog(with_secrets=False))
    source = next(each for each in work.inputs if f"${parameter}" in board.mapping.sources[each.alias].split("/"))
    if parameter in values and not source.document.files:
        return None
    form = SchemaForm(Format, posted(request), current=own, prefix="format")
    for name, value in spelled(source.document.format).items():
        form.fields[name].widget.attrs["placeholder"] = "\n".join(value) if isinstance(value, list) else value
    return form


urlpatterns = [
    path("tasks/<str:name>/jobs/<int:pk>/settings/", job_settings, name="job_settings"),
    path("tasks/<str:name>/jobs/<int:pk>/parameters/<str:parameter>/", job_parameter, name="job_parameter"),
]
