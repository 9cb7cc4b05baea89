"""Creating and editing a Data Loader."""

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse

from tasks import save
from tasks.definitions import LoaderTask, SessionSettings
from tasks.models import ConnectionPoint, Task
from tasks.ui import Request, SchemaForm, done, posted, requires
from tasks.views.refusals import shown_in, version_field


class LoaderForm(SchemaForm[LoaderTask]):
    folder = forms.CharField(required=False, help_text="Where Explore lists it, such as Sales/Nightly.")
    source = forms.ChoiceField(help_text="You choose its tables or files next.")
    target = forms.ChoiceField(help_text="Each document goes to the table of its name.")
    table_prefix = forms.CharField(required=False, help_text="Put before the name of each target table, such as raw_.")
    version = version_field()

    def __init__(self, task: Task | None, data: QueryDict | None, source: str | None) -> None:
        current = dict(task.definition) if task else {"kind": "loader"}
        if data and data.get("source") != current.get("source"):
            current |= {"documents": (), "exclude": ()}
        initial = {"version": task.version} if task else {"source": source}
        exclude = ("kind", "documents", "exclude", "schedule", "overdue_minutes")
        super().__init__(LoaderTask, data, current=current, exclude=exclude, initial=initial)
        points = list(ConnectionPoint.objects.all())
        self.targets = [point for point in points if point.connector.target]
        for name, offered in (("source", points), ("target", self.targets)):
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = [
                ("", "Choose…"),
                *((each.name, f"{each.name} ({each.connector.title})") for each in offered),
            ]
        if task:
            self.fields["source"].help_text = "Choosing another one clears the selection of documents."

    def advanced(self) -> list[forms.BoundField]:
        return [self[name] for name in SessionSettings.model_fields]

    def has_advanced_errors(self) -> bool:
        return any(field.errors for field in self.advanced())


@requires("tasks.change_task")
def loader_new(request: Request) -> HttpResponse:
    return _edit(request, None)


@requires("tasks.change_task")
def loader_edit(request: Request, name: str) -> HttpResponse:
    return _edit(request, get_object_or_404(Task, name=name, kind=Task.Kind.LOADER))


def _edit(request: Request, task: Task | None) -> HttpResponse:
    form = LoaderForm(task, posted(request), request.GET.get("source"))
    if form.is_valid():
        with shown_in(form):
            saved = save.save_task(form.value, request.user, task, version=form.cleaned_data["version"])
            page = "task_details" if form.value.documents else "loader_documents"
            return done(request, reverse(page, args=[saved.name]), f"Saved {saved.name}.")
    return render(request, "tasks/loaders/form.html", {"form": form, "task": task})


urlpatterns = [
    path("new/loader/", loader_new, name="loader_new"),
    path("tasks/<str:name>/loader/", loader_edit, name="loader_edit"),
]
