"""The choices of the Start dialog."""

from collections.abc import Sequence
from typing import Any

from django import forms

from engine.words import plural
from tasks.compile import CompiledJob
from tasks.models import Task
from tasks.ui import show_when

EARLIER_ROWS = {
    "remove": "Remove them",
    "keep": "Keep them, and add the source's rows again",
}


def _box(label: str, help_text: str = "", *, initial: bool = False) -> forms.BooleanField:
    return forms.BooleanField(label=label, help_text=help_text, required=False, initial=initial)


def _may_append(job: CompiledJob) -> bool:
    """A table's own primary key is known only to the source, so this errs towards asking."""
    document, output = job.work.source.document, job.work.output
    write = output.write or document.write or ("upsert" if output.key or document.primary_key else "append")
    return document.load in ("keys", "files") and write == "append"


class StartForm(forms.Form):
    """For a mapping task, which has one job. The subclasses add a choice of what to run."""

    def __init__(self, task: Task, jobs: Sequence[CompiledJob], data: Any = None) -> None:
        super().__init__(data)
        self.jobs = jobs
        self.tracked = [job for job in jobs if job.work.source.document.load != "full"]
        self.add_choices(task)
        if self.tracked:
            self.fields["clear_incremental"] = _box(
                "Clear incremental values before load", "Forget how far earlier runs got, and load afresh."
            )
        if any(_may_append(job) for job in self.tracked):
            earlier_rows = forms.ChoiceField(
                label="Loads without a primary key only append. What about their earlier rows?",
                choices=EARLIER_ROWS,
                widget=forms.RadioSelect,
                required=False,
            )
            self.fields["earlier_rows"] = show_when(earlier_rows, "clear_incremental", "on")

    def add_choices(self, task: Task) -> None:
        pass

    def add_picker(self, names: Sequence[str]) -> None:
        self.fields["only"] = forms.MultipleChoiceField(choices=[(name, name) for name in names], required=False)

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("specific") and not given.get("only") and "only" not in self.errors:
            self.add_error("only", "Select at least one.")
        if given.get("clear_incremental") and "earlier_rows" in self.fields and not given.get("earlier_rows"):
            self.add_error("earlier_rows", "Choose what happens to the earlier rows.")

    def options(self) -> dict[str, Any]:
        """For `Request.of`."""
        given = dict(self.cleaned_data)
        if not given.pop("specific", False):
            given.pop("only", None)
        if not given.get("clear_incremental"):
            given.pop("earlier_rows", None)
        return {name: value for name, value in given.items() if value}


class LoaderStartForm(StartForm):
    def add_choices(self, task: Task) -> None:
        full = [job.name for job in self.jobs if job.work.source.document.load == "full"]
        amount = "Every such table of the source" if task.lists_tables else plural(len(full), "document")
        self.fields["without_keys"] = _box(
            "All documents without incremental keys",
            f"{amount}, loaded in full.",
            initial=bool(full) or task.lists_tables,
        )
        self.fields["unprocessed"] = _box(
            "Documents without incremental keys not processed in previous run",
            "Those that it did not start, or did not finish.",
        )
        self.fields["specific"] = _box("Specific documents without incremental keys")
        self.add_picker(full)
        if self.tracked:
            self.fields["with_keys"] = _box(
                "All documents with incremental keys",
                f"{plural(len(self.tracked), 'document')}. Only what is new is loaded.",
                initial=True,
            )

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        if given.get("clear_incremental") and not given["with_keys"]:
            self.add_error("with_keys", "Select this too: only these documents have incremental values to clear.")
        elif not any(given.get(name) for name in ("without_keys", "unprocessed", "specific", "with_keys")):
            raise forms.ValidationError("Select which documents to load.")


class DynamicStartForm(StartForm):
    def add_choices(self, task: Task) -> None:
        self.fields["specific"] = _box("Only specific jobs")
        self.add_picker([job.name for job in self.jobs])


FORMS: dict[str, type[StartForm]] = {"loader": LoaderStartForm, "mapping": StartForm, "dynamic": DynamicStartForm}
