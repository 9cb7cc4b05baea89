"""The options of a comparison: in Application Details, and for one run on the Start dialog's Filters tab."""

from contextlib import suppress
from typing import Any

from django import forms
from django.urls import reverse

from operate.file_jobs import FileJob, jobs_of, with_streams
from tasks.errors import Refused
from tasks.models import Task
from tasks.ui import RadioCards

SORTS = {"no": "Do not sort source file", "yes": "Sort source file"}
_ABOUT_SORTS = {
    "no": "Changes load in the order of the file.",
    "yes": "Changes load in key order. Either way, the same ones are found.",
}


class SourceFileInput(forms.TextInput):
    template_name = "operate/_file_source_input.html"

    def __init__(self, task: Task) -> None:
        super().__init__({"list": "source-files", "autocomplete": "off"})
        self._suggestions = reverse("source_files", args=[task.name])

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        context["widget"]["suggestions"] = self._suggestions
        return context


class CompareOptions(forms.Form):
    source_file = forms.CharField(label="Source File", required=False, max_length=1000, disabled=True)
    sort = forms.ChoiceField(
        label="Incremental Processing Options", required=False, choices=SORTS, widget=RadioCards(_ABOUT_SORTS)
    )
    last_process_id = forms.IntegerField(
        label="Last Process ID",
        required=False,
        min_value=0,
        help_text="The last run that loaded something. Set it to 0 to reload all data.",
    )

    def __init__(self, jobs: list[FileJob], data: Any = None, **options: Any) -> None:
        sorts = {each.document.sort for each in jobs}
        initial = {
            "source_file": jobs[0].source_file if len(jobs) == 1 else "",
            "sort": ("yes" if sorts.pop() else "no") if len(sorts) == 1 else "",
            "last_process_id": max((each.last_process_id for each in jobs), default=0),
        }
        super().__init__(data, initial=initial, **options)
        # A run may move the number while the form is open, so a change is judged against what the form showed.
        self.fields["last_process_id"].show_hidden_initial = True

    def clean_last_process_id(self) -> int | None:
        number: int | None = self.cleaned_data["last_process_id"]
        if number and number != self.initial["last_process_id"] and "last_process_id" in self.changed_data:
            raise forms.ValidationError("Leave it as it is, or set it to 0 to reload all data.")
        return number

    @property
    def reloads(self) -> bool:
        return self.cleaned_data["last_process_id"] == 0 and "last_process_id" in self.changed_data

    @property
    def new_sort(self) -> bool | None:
        chosen = self.cleaned_data["sort"]
        return chosen == "yes" if chosen and chosen != self.initial["sort"] else None


class CompareFilters(CompareOptions):
    def __init__(self, task: Task, data: Any = None) -> None:
        jobs = []
        with suppress(Refused):  # The start itself says what is wrong with the task.
            jobs = with_streams(task, [job for job in jobs_of(task) if job.enabled], "compare")
        super().__init__(jobs, data, prefix="filters")
        self.applies = bool(jobs)
        if any(each.document.files for each in jobs):
            field = self.fields["source_file"]
            field.disabled, field.widget = False, SourceFileInput(task)
            field.help_text = "For this run, another file in the connection point can take its place."
            if len(jobs) > 1:
                field.help_text += " Select only the document that it is for."
        else:
            del self.fields["source_file"]

    def options(self) -> dict[str, Any]:
        """What differs from the saved options, as options of a request."""
        file = self.cleaned_data.get("source_file")
        options = {
            "source_file": file if file and file != self.initial["source_file"] else None,
            "sort": self.new_sort,
            "last_process_id": 0 if self.reloads else None,
        }
        return {name: value for name, value in options.items() if value is not None}
