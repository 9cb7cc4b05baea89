"""Run with Advanced Options: reprocess files, having seen which."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils import timezone

from engine.errors import LoadError
from engine.plan import Reprocess
from operate import request as starts
from operate.file_jobs import FileJob, jobs_of, with_streams
from operate.reprocess import reprocessable, why_unavailable
from operate.start import start
from operate.views.links import run_url
from tasks.errors import Refused
from tasks.models import Task
from tasks.ui import RadioCards, Request, done, render_page, requires, show_when

FILES_SHOWN = 200
EFFECTS = {
    "first": "Not loaded yet, so it loads now",
    "add": "A new delivery, which is added",
    "replace": "Its earlier rows are replaced",
    "repeat": "Its rows are upserted again",
}


class LocalTimeField(forms.DateTimeField):
    """Stays without a zone, where Django would refuse a time that a clock change repeats or skips."""

    widget = forms.DateTimeInput({"type": "datetime-local", "step": 1})

    def to_python(self, value: Any) -> datetime | None:
        if not value:
            return None
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            raise forms.ValidationError("Give a date and a time.") from None
        if not 1900 < time.year < 9000:
            raise forms.ValidationError("Give the year in four digits.")
        return time


class ReprocessForm(forms.Form):
    span = forms.ChoiceField(
        label="Read the files that were modified",
        choices={"interval": "In a time interval", "after": "After a start time"},
        initial="interval",
        widget=RadioCards({"interval": "Both ends are included.", "after": "From then until now."}),
    )
    reprocess_from = LocalTimeField(label="Start time", error_messages={"required": "Give a start time."})
    reprocess_to = show_when(LocalTimeField(label="End time", required=False), "span", "interval")
    place = forms.ChoiceField(
        label="Write them to",
        choices={"target": "The task's target", "other": "Another table"},
        initial="target",
        widget=RadioCards(
            {"target": "Their earlier rows are replaced.", "other": "A snapshot. The target stays as it is."}
        ),
    )
    into = show_when(forms.CharField(label="Table", required=False, max_length=255), "place", "other")

    def __init__(self, data: Any, names: list[str]) -> None:
        super().__init__(data)
        if len(names) > 1:
            self.fields["only"] = forms.ChoiceField(
                label="Source", required=False, choices=[("", f"All {len(names)}"), *zip(names, names, strict=True)]
            )

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for name, wanted, problem in (
            ("reprocess_to", data.get("span") == "interval", "Give an end time."),
            ("into", data.get("place") == "other", "Name the table."),
        ):
            if not wanted:
                data[name] = None
            elif not data.get(name) and name not in self.errors:
                self.add_error(name, problem)
        return data


@dataclass
class Outlook:
    """`start` is set once nothing is left to ask or to correct."""

    questions: list[dict[str, Any]] = field(default_factory=list)
    problem: str | None = None
    files: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    start: starts.Request | None = None

    @property
    def is_asking(self) -> bool:
        return any(not any(chosen for *_, chosen in question["choices"]) for question in self.questions)

    @property
    def shown(self) -> list[dict[str, Any]]:
        return self.files[:FILES_SHOWN]

    @property
    def unshown(self) -> int:
        return max(len(self.files) - FILES_SHOWN, 0)


@requires("operate.start_run")
def task_advanced_run(request: Request, name: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    try:
        jobs = [job for job in jobs_of(task, connecting=True) if job.enabled]
        reason = why_unavailable(task, jobs)
    except Refused as error:
        reason = str(error)
    if reason:
        return render(request, "operate/advanced_run.html", {"task": task, "reason": reason})
    able = with_streams(task, reprocessable(task, jobs), "files")
    form = ReprocessForm(
        request.POST if request.method == "POST" else request.GET or None, [each.name for each in able]
    )
    outlook = _look_ahead(task, able, form) if form.is_valid() else None
    if request.method == "POST" and outlook and outlook.start:
        try:
            return done(request, run_url(start(task, outlook.start, request.user)))
        except starts.CannotStart as error:
            outlook.problem = str(error)
    return render_page(
        request, "operate/advanced_run.html", {"task": task, "form": form, "outlook": outlook, "jobs": able}, "outlook"
    )


def _look_ahead(task: Task, able: list[FileJob], form: ReprocessForm) -> Outlook:
    outlook, only = Outlook(), form.cleaned_data.get("only")
    chosen = [each for each in able if not only or each.name == only]
    options = {name: form.cleaned_data[name] for name in ("reprocess_from", "reprocess_to", "into")}
    options |= {"zone": timezone.get_current_timezone_name(), "only": (only,) if only else ()}
    outlook.problem = why_unavailable(task, [each.job for each in chosen], options["into"])
    try:
        asked = None if outlook.problem else _with_answers(options, form, outlook)
        if asked and (reprocess := asked.reprocess()):
            for each in chosen:
                _list_files(each, reprocess, outlook)
            outlook.start = asked if outlook.files else None
    except (starts.CannotStart, LoadError) as error:
        outlook.problem = str(error)
    return outlook


def _with_answers(options: dict[str, Any], form: ReprocessForm, outlook: Outlook) -> starts.Request | None:
    """None while a time that a clock change leaves open has not been settled."""
    asked = starts.Request.of(**options)
    try:
        asked.reprocess()
    except starts.AmbiguousTime as time:
        first, second = time.choices
        name, spelled = f"{time.field}_means", [choice.isoformat() for choice in time.choices]
        answer = form.data.get(name)
        outlook.questions.append(
            {
                "name": name,
                "label": form[time.field].label,
                "time": f"{first:%Y-%m-%d %H:%M}",
                "repeats": first < second,
                "choices": [(text, f"UTC{text[-6:]}", text == answer) for text in spelled],
            }
        )
        if answer not in spelled:
            return None
        return _with_answers(options | {time.field: answer}, form, outlook)
    return asked


def _list_files(job: FileJob, reprocess: Reprocess, outlook: Outlook) -> None:
    # These need Arrow, which Django starts without.
    from engine.tracking.files_listing import can_replace_in_place
    from engine.tracking.files_survey import instant

    if not reprocess.into and job.stream and not can_replace_in_place(job.job.work, job.stream.id):
        raise LoadError(
            f"The table {job.job.work.output.table} does not say which file each row came from, so earlier rows "
            "cannot be replaced. Write to another table."
        )
    found = job.listing().outlook(reprocess)
    for file, record, effect in found.read:
        outlook.files.append(
            {
                "job": job.name,
                "path": file.path,
                "size": file.size,
                "modified": instant(file.modified),
                "first_modified": instant(record.times[0]) if record.times[:1] not in ([], [file.modified]) else None,
                "effect": "Copied to the snapshot" if reprocess.into else EFFECTS[effect],
            }
        )
    outlook.left_out += [(each.file.path, each.reason) for each in found.passed_over]
    outlook.left_out += [(record.path, "It is no longer in the folder.") for record in found.gone]


urlpatterns = [path("tasks/<str:name>/advanced/", task_advanced_run, name="task_advanced_run")]
