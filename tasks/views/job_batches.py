"""Adding and moving many jobs at once."""

from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import path

from engine.words import plural
from tasks import paste, save
from tasks.definitions import GroupDefinition, JobDefinition
from tasks.errors import Refused, about, parse
from tasks.models import Group, Job
from tasks.save.jobs import free_name
from tasks.selection import document_name
from tasks.ui import Request, posted, requires
from tasks.views.job_rows import Board, document_names
from tasks.views.jobs import changed, chosen_jobs, new_group
from tasks.views.refusals import shown_in

type NewJob = tuple[str, str, dict[str, str]]


def _form(request: Request, board: Board, **fields: forms.Field) -> forms.Form:
    form = forms.Form(posted(request))
    groups = [(group.name, group.name) for group in board.task.groups.all()]
    group = forms.ChoiceField(
        choices=[*groups, ("", "A new group")], required=False, initial=groups[-1][0] if groups else ""
    )
    form.fields.update(fields, group=group)
    return form


@requires("tasks.change_task")
def jobs_move(request: Request, name: str) -> HttpResponse:
    board = Board(name)
    jobs, form = chosen_jobs(request, board.task), _form(request, board)
    if form.is_valid():
        with shown_in(form):
            with save.together():
                group = _group(request, board, form.cleaned_data["group"])
                moved = [save.move_job(job, group, request.user) for job in jobs]
            return changed(board, moved[0] if moved else None, "")
    return render(request, "tasks/jobs/move.html", {"form": form, "jobs": jobs})


@requires("tasks.change_task")
def jobs_from_documents(request: Request, name: str) -> HttpResponse:
    board = Board(name)
    if not (parameters := [(each.name, each.name) for each in board.mapping.parameters if each.type == "document"]):
        raise Http404
    form = _form(request, board, parameter=forms.ChoiceField(choices=parameters, label="As the value of"))
    # One field, since a thousand ticks would pass the server's limit on fields.
    chosen = request.POST.get("documents", "").splitlines()

    def rows() -> list[NewJob]:
        if not chosen:
            raise Refused("Tick at least one document.")
        return [("", "", {form.cleaned_data["parameter"]: document}) for document in chosen]

    return _add(request, board, form, rows, "documents", {"documents": document_names(), "chosen": set(chosen)})


@requires("tasks.change_task")
def jobs_paste(request: Request, name: str) -> HttpResponse:
    board = Board(name)
    example = "\t".join((paste.NAME, *(each.name for each in board.mapping.parameters)))
    box = forms.Textarea({"rows": 10, "class": "mono", "wrap": "off", "spellcheck": "false", "placeholder": example})
    form = _form(request, board, rows=forms.CharField(widget=box, strip=False))
    form.fields["group"].help_text = "For rows that name none."
    context = {"mapping": board.mapping}
    return _add(
        request, board, form, lambda: paste.read_rows(form.cleaned_data["rows"], board.mapping), "paste", context
    )


def _add(
    request: Request,
    board: Board,
    form: forms.Form,
    rows: Callable[[], Sequence[NewJob]],
    template: str,
    context: dict[str, Any],
) -> HttpResponse:
    if form.is_valid():
        with shown_in(form):
            jobs = _save_jobs(request, board, rows(), form.cleaned_data["group"])
            messages.success(request, f"Added {plural(len(jobs), 'job')}.")
            return changed(board, jobs[0], "")
    return render(request, f"tasks/jobs/{template}.html", {"form": form} | context)


def _save_jobs(request: Request, board: Board, rows: Sequence[NewJob], default_group: str) -> list[Job]:
    groups: dict[str, Group] = {}
    jobs = []
    with save.together():
        for given_name, given_group, values in rows:
            first_value = next(iter(values.values()), "job").rpartition("/")[2].strip(".") or "job"
            name = given_name or free_name(board.task.jobs.all(), document_name(first_value))
            with about(f"Job {name}"):
                if (group := given_group or default_group) not in groups:
                    groups[group] = _group(request, board, group)
                definition = parse(JobDefinition, {"name": name, "parameters": values})
                jobs.append(save.save_job(groups[group], definition, request.user))
    return jobs


def _group(request: Request, board: Board, name: str) -> Group:
    if not name:
        return new_group(request, board.task)
    found = board.task.groups.filter(name__iexact=name).first()
    return found or save.save_group(board.task, parse(GroupDefinition, {"name": name}), request.user)


urlpatterns = [
    path("tasks/<str:name>/jobs/move/", jobs_move, name="jobs_move"),
    path("tasks/<str:name>/jobs/from-documents/", jobs_from_documents, name="jobs_from_documents"),
    path("tasks/<str:name>/jobs/paste/", jobs_paste, name="jobs_paste"),
]
