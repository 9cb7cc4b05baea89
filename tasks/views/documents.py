"""The settings of a document that reads a table or a query."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django import forms
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, render
from django.urls import path, reverse
from django_htmx.http import trigger_client_event

from tasks import references, save, selection
from tasks.definitions import DocumentDefinition, spelled
from tasks.models import ConnectionPoint, Document
from tasks.ui import RadioCards, Request, SchemaForm, Switch, done, posted, requires, show_when
from tasks.ui.schema_form import TextField
from tasks.views.point_tables import sample_of, tables_of
from tasks.views.refusals import shown_as_toast, shown_in, version_field

if TYPE_CHECKING:
    from engine.source import TableInfo

LOADS = {
    "full": ("Full", "Reads every row, each run."),
    "keys": ("Incremental keys", "Reads the rows at or past the last run's values."),
    "compare": ("Compare", "Reads every row, and writes those that differ."),
    "cdc": ("Change capture", "Reads the database's log, deletes included."),
}
WRITES = [
    ("", "Automatic"),
    ("append", "Append: add the rows"),
    ("upsert", "Upsert: the last version of each key wins"),
    ("replace", "Replace the table's rows"),
]
FILE_KEYS = ("files", "format", "types", "settle_seconds", "on_change", "on_duplicate", "sort")


class NamesField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str] | None:
        return [name.strip() for name in super().clean(value).split(",") if name.strip()] or None


class TicksField(forms.MultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def valid_value(self, value: str) -> bool:
        """The source is not asked again on saving; a run names a column that it lacks."""
        return True


def sql_box(rows: int, placeholder: str = "") -> forms.Textarea:
    return forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false", "placeholder": placeholder})


class DocumentForm(SchemaForm[DocumentDefinition]):
    name = forms.CharField(help_text="A Data Loader writes to the table of this name.")
    query = TextField(widget=sql_box(5, "select * from orders"), help_text="One SELECT. It runs read-only.")
    load = forms.ChoiceField(widget=RadioCards({value: text for value, (_, text) in LOADS.items()}))
    incremental_keys = NamesField(
        help_text="Columns that grow whenever a row is added or changed, with commas between."
    )
    primary_key = NamesField()
    write = forms.ChoiceField(choices=WRITES)
    columns = TicksField()
    filter = TextField(widget=sql_box(1, "status <> 'draft'"), help_text="A SQL condition. Empty reads all rows.")
    follow = forms.BooleanField(widget=Switch, help_text="The job keeps loading changes until it is stopped.")
    deletes = forms.BooleanField(widget=Switch, help_text="Rows that leave the source leave the target too.")
    version = version_field()

    def __init__(
        self, point: ConnectionPoint, spec: dict[str, Any], version: int | None, data: QueryDict | None
    ) -> None:
        self.reads_table = "table" in spec
        exclude = (*FILE_KEYS, *(("query",) if self.reads_table else ("table", "columns")))
        super().__init__(DocumentDefinition, data, current=spec, exclude=exclude, initial={"version": version})
        self.fields = {name: field for name, field in self.fields.items() if name not in exclude}
        for name, field in self.fields.items():
            field.required = name in ("name", "table", "query")
        offered = [(value, label) for value, (label, _) in LOADS.items()]
        self._set_choices("load", offered if point.connector.log and self.reads_table else offered[:-1])
        for name, load in (("incremental_keys", "keys"), ("follow", "cdc"), ("deletes", "compare")):
            show_when(self.fields[name], "load", load)
        for name, label, help_text in (
            ("follow", "Follow continuously", None),
            ("deletes", "Apply deletes", None),
            (
                "write",
                "Write mode",
                "Automatic replaces on a full load, and otherwise upserts or, with no key, appends.",
            ),
            ("max_rejects", "Rejected rows allowed", "With more than this, the job fails and loads nothing."),
            ("renames", "Renamed columns", "One a line, as name in the source: name in the target."),
        ):
            self.fields[name].label = label
            self.fields[name].help_text = help_text or self.fields[name].help_text
        self.fields["primary_key"].help_text = (
            "Empty means the table's own." if self.reads_table else "Needed to upsert."
        )

    def describe(self, table: TableInfo | None) -> None:
        """Offer what the source says of the table."""
        chosen = self.current.get("columns", ())
        if self.reads_table:
            known = {column.name: f"{column.name} · {column.type}" for column in table.columns} if table else {}
            self._set_choices("columns", list((known | {name: name for name in chosen if name not in known}).items()))
        if table:
            from engine.inspect import suggest_keys  # Listing the tables has already paid for this import.

            self.initial.setdefault("incremental_keys", suggest_keys(table))
            self.fields["primary_key"].widget.attrs["placeholder"] = (
                ", ".join(table.primary_key) or "The table has none"
            )

    def clean(self) -> dict[str, Any]:
        # An empty field cannot say "no key, although the table has one".
        if self.current.get("primary_key") == [] and not self.cleaned_data.get("primary_key"):
            self.cleaned_data["primary_key"] = []
        if self.cleaned_data.get("load") != "compare":
            self.current.pop("sort", None)
        return {} if self.errors else super().clean()

    def _set_choices(self, name: str, choices: Sequence[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = choices


@requires("tasks.change_task")
def document_new(request: Request, name: str) -> HttpResponse:
    point = get_object_or_404(ConnectionPoint, name=name)
    table = request.GET.get("table")
    return _edit(request, point, None, {"name": selection.document_name(table), "table": table} if table else {})


@requires("tasks.change_task")
def document_edit(request: Request, name: str, document: str) -> HttpResponse:
    row = get_object_or_404(Document, point__name=name, name=document)
    if "files" in row.spec:
        raise Http404
    return _edit(request, row.point, row, row.spec)


def _edit(request: Request, point: ConnectionPoint, row: Document | None, spec: dict[str, Any]) -> HttpResponse:
    form = DocumentForm(point, spec, row.version if row else None, posted(request))
    if "preview" in request.POST:
        form.fields["name"].required = False
        form.shown.pop("name")
        form.current["name"] = "preview"
        if form.is_valid():
            return render(request, "tasks/points/parts.html#sample", sample_of(point, spelled(form.value)))
        errors = "\n".join(f"{name}: {errors[0]}".removeprefix("__all__: ") for name, errors in form.errors.items())
        return render(request, "tasks/points/parts.html#sample", {"error": errors})
    if form.is_valid():
        with shown_in(form):
            saved = save.save_document(point, form.value, request.user, row, version=form.cleaned_data["version"])
            if "task" not in request.GET:
                return done(request, reverse("connection_point", args=[point.name]), f"Saved {saved.name}.")
            # The Documents tab may hold ticks that are not saved yet, so it is not reloaded.
            detail = {"name": saved.name, "was": spec.get("name"), "new": row is None}
            return trigger_client_event(HttpResponse(status=204), "documentSaved", detail)
    # What the Documents tab shows for this row, and has not saved yet.
    form.initial.update(selection.load_keys(request.GET.get("load", selection.UNCHANGED)))
    tables = tables_of(point)[0] if form.reads_table else []
    form.describe(next((table for table in tables if table.name == spec["table"]), None))
    users = references.dependents(row) if row else []
    return render(
        request, "tasks/points/document.html", {"form": form, "point": point, "document": row, "users": users}
    )


@requires("tasks.change_task")
def document_delete(request: Request, name: str, document: str) -> HttpResponse:
    row = get_object_or_404(Document, point__name=name, name=document)
    if request.method == "POST":
        with shown_as_toast(request):
            save.delete_document(row, request.user)
            return done(request, reverse("connection_point", args=[name]), f"Deleted {document}.")
    return render(request, "tasks/points/delete.html", {"thing": row, "users": references.dependents(row)})


urlpatterns = [
    path("connection-points/<str:name>/new-document/", document_new, name="document_new"),
    path("connection-points/<str:name>/documents/<str:document>/", document_edit, name="document_edit"),
    path("connection-points/<str:name>/documents/<str:document>/delete/", document_delete, name="document_delete"),
]
