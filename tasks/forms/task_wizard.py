"""The four steps that make a mapping task or a dynamic mapping task. Every step is posted each time."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.http import QueryDict
from django.utils import timezone
from django.utils.text import normalize_newlines

from tasks.bind import SOURCE_SETTINGS, TARGET_SETTINGS, settings_of
from tasks.clocks import meanings
from tasks.definitions import (
    COMMAND_KEYS,
    TASK_KINDS,
    BaseTask,
    JobSettings,
    MappingDefinition,
    ParameterDefinition,
    ParameterSettings,
    TaskDefinition,
    spelled,
)
from tasks.errors import parse
from tasks.forms.schedule import ScheduleForm
from tasks.models import ConnectionPoint, Document, Environment, Mapping, Task
from tasks.ui import RadioCards, SchemaForm, show_when

STEPS = ("General", "Parameters", "Runtime options", "Schedule")
_STEP_OF_KEY = {"parameters": 2, "parameter_settings": 2, "load": 3, "modified_after": 3, "schedule": 4}
_STEP_OF_KEY |= dict.fromkeys(("name", "folder", "description", "kind", "mapping"), 1)
_STEP_OF_KEY |= dict.fromkeys(JobSettings.model_fields, 3)
_SETTINGS_HELP = {
    "filter": "A condition that takes the place of the document's own.",
    "format": "For files. One option a line, such as delimiter: ';'",
    "write": "In place of the mapping's write mode.",
    "key": "In place of the mapping's key. One column a line.",
}


class GeneralForm(SchemaForm[BaseTask]):
    description = forms.CharField(widget=forms.Textarea({"rows": 2}), required=False)
    mapping = forms.ModelChoiceField(Mapping.objects.all(), to_field_name="name", empty_label="Choose…")
    kind = forms.ChoiceField(
        label="Kind",
        choices=[(kind.value, kind.label) for kind in (Task.Kind.MAPPING, Task.Kind.DYNAMIC)],
        widget=RadioCards(
            {"mapping": "Runs the mapping once.", "dynamic": "Runs it as many jobs, each with its own values."},
            {"mapping": "task", "dynamic": "layers"},
        ),
    )


class ParametersForm(forms.Form):
    """An empty field inherits the mapping's default."""

    def __init__(self, data: Any, mapping: MappingDefinition | None, saved: dict[str, str], *, for_jobs: bool) -> None:
        super().__init__(data, initial=saved, prefix="parameter")
        self.declared = mapping.parameters if mapping else ()
        for parameter in self.declared:
            field = self.fields[parameter.name] = _field_for(parameter, saved.get(parameter.name))
            field.label, field.help_text = parameter.name, parameter.description
            field.required = parameter.default is None and not for_jobs and saved.get(parameter.name) != ""
            if parameter.default is not None:
                unset = f"Default: {parameter.default or 'empty'}"
            else:
                unset = "Each job gives its own" if for_jobs else ""
            if isinstance(field, forms.ChoiceField):
                field.choices = [("", unset or "Choose…"), *field.choices]  # type: ignore[misc]
            elif parameter.type == "date":
                field.help_text = f"{parameter.description} {unset}".strip()
            else:
                field.widget.attrs["placeholder"] = unset

    def clean(self) -> dict[str, Any]:
        values = {}
        for parameter in self.declared:
            text = self.cleaned_data.get(parameter.name)
            if text or self.initial.get(parameter.name) == "":
                try:
                    values[parameter.name] = parameter.read(normalize_newlines(text or ""))
                except ValueError as error:
                    self.add_error(parameter.name, f"{error}.")
        return values


def _field_for(parameter: ParameterDefinition, saved: str | None) -> forms.Field:
    match parameter.type:
        case "boolean":
            names = ["true", "false"]
        case "connection_point":
            names = list(ConnectionPoint.objects.values_list("name", flat=True))
        case "document":
            names = sorted(map("/".join, Document.objects.values_list("point__name", "name")))
        case _:
            kind = "date" if parameter.type == "date" else "text"
            widget = forms.Textarea({"rows": 3}) if "\n" in (saved or "") else forms.TextInput({"type": kind})
            return forms.CharField(widget=widget, strip=parameter.type != "text")
    return forms.ChoiceField(choices=[(name, name) for name in dict.fromkeys([*names, saved]) if name])


class SettingsForm(SchemaForm[ParameterSettings]):
    """What a task changes about the source or the target that a parameter names."""

    def __init__(self, data: Any, parameter: str, keys: tuple[str, ...], saved: dict[str, Any] | None) -> None:
        others = {*SOURCE_SETTINGS, *TARGET_SETTINGS} - set(keys)
        super().__init__(ParameterSettings, data, current=saved, exclude=others, prefix=f"setting-{parameter}")
        for key in keys:
            self.fields[key].help_text = _SETTINGS_HELP[key]
        if "filter" in keys:
            self.fields["filter"].widget = _code_box()


def _code_box() -> forms.Textarea:
    return forms.Textarea({"rows": 2, "class": "mono", "spellcheck": "false"})


class ClockField(forms.DateTimeField):
    """A time as the clocks show it, with no zone yet."""

    def to_python(self, value: Any) -> datetime | None:
        with timezone.override(UTC):
            time = super().to_python(value)
        return time and time.replace(tzinfo=None)


class LoadForm(forms.Form):
    load = forms.ChoiceField(
        label="What to read from the first source",
        choices={"document": "As its document says", "full": "Everything", "after": "Files modified after"},
        widget=RadioCards(
            {
                "document": "Only what is new, if it is incremental.",
                "full": "A full load on every run. With append, each run adds all rows again.",
                "after": "New files, leaving out older ones.",
            }
        ),
    )
    modified_after = show_when(
        ClockField(
            label="Modified after",
            help_text="In the time zone shown at the top of the page.",
            widget=forms.DateTimeInput({"type": "datetime-local", "step": "1"}, "%Y-%m-%dT%H:%M:%S"),
            required=False,
        ),
        "load",
        "after",
    )

    def __init__(self, data: Any, load: str | None, after: datetime | None) -> None:
        after = after and timezone.localtime(after)
        initial = {"load": load or ("after" if after else "document"), "means": after and after.isoformat()}
        super().__init__(data, initial=initial | {"modified_after": after and after.replace(tzinfo=None)})
        self._meanings: list[datetime] = []
        with suppress(forms.ValidationError):
            if time := self.fields["modified_after"].clean(self["modified_after"].value()):
                self._meanings = meanings(time, timezone.get_current_timezone())
        if len(self._meanings) > 1:
            what = "comes twice" if self._meanings[0] < self._meanings[1] else "does not exist"
            means = forms.CharField(
                label=f"The clocks change then, so this time {what}. Which is meant?",
                widget=RadioCards(choices=[(each.isoformat(), f"{each:%H:%M %Z}") for each in self._meanings]),
                required=False,
            )
            self.fields["means"] = show_when(means, "load", "after")

    def clean(self) -> dict[str, Any]:
        load, after = self.cleaned_data.get("load"), next(iter(self._meanings), None)
        if "means" in self.fields:
            after = next((each for each in self._meanings if each.isoformat() == self.cleaned_data.get("means")), None)
        if load == "after" and not after and not self.errors:
            self.add_error(*(("means", "Choose one.") if self._meanings else ("modified_after", "Give the time.")))
        return {"load": "full" if load == "full" else None, "modified_after": after if load == "after" else None}


class Wizard:
    """A step's forms are bound only if the page that was posted had them."""

    def __init__(self, data: QueryDict | None, task: Task | None, user: User, wanted: QueryDict) -> None:
        self._task = task
        self._saved = saved = task.spec if task else {}
        first = {
            "kind": wanted.get("kind", "mapping"),
            "mapping": wanted.get("mapping"),
            "folder": wanted.get("folder"),
        }
        exclude = ("schedule", "overdue_minutes")
        current = {key: value for key, value in saved.items() if key not in exclude}
        self.general = GeneralForm(BaseTask, data, current=current, exclude=exclude, initial=saved or first)
        self.general.order_fields(["name", "folder", "description"])
        self.general.fields["kind"].disabled = task is not None
        self.is_dynamic = self.general["kind"].value() == Task.Kind.DYNAMIC
        self.mapping = Mapping.objects.filter(name=self.general["mapping"].value() or "").first()
        definition = self.mapping.definition if self.mapping else None
        self.basis = f"{self.is_dynamic} {self.mapping and (self.mapping.pk, self.mapping.version)}"
        same = data if data is not None and data.get("basis") == self.basis else None

        self.parameters = ParametersForm(same, definition, saved.get("parameters", {}), for_jobs=self.is_dynamic)
        self.settings = {
            name: SettingsForm(same, name, keys, saved.get("parameter_settings", {}).get(name))
            for name in self.parameters.fields
            if definition and not self.is_dynamic and (keys := settings_of(definition, name))
        }
        after = getattr(task.definition, "modified_after", None) if task else None
        self.load = LoadForm(data, saved.get("load"), after)
        hidden = ("stop_on", *(() if user.has_perm("tasks.set_commands") else COMMAND_KEYS))
        self.session = SchemaForm(JobSettings, data, current=saved, exclude=hidden)
        limits = Environment.current().definition
        for key in ("compute_units", "timeout_minutes"):
            self.session.fields[key].widget.attrs["placeholder"] = f"{getattr(limits, key):g}"
        for key in {"pre_sql", "post_sql", "pre_command", "post_command"} & set(self.session.fields):
            self.session.fields[key].widget = _code_box()
        if data is not None and "log_level" not in data:
            self.session.data = data.copy()
            self.session.data.setdefault("log_level", "info")
        loads = [each for each in task.schedules if each.action == "load"] if task else []
        self.schedule = ScheduleForm(data, next(iter(loads), None), optional=True)

    @property
    def parameter_rows(self) -> list[tuple[forms.BoundField, forms.Form | None, bool]]:
        """Each value, its settings, and whether any of those is set."""
        rows = []
        for field in self.parameters:
            settings: forms.Form | None = self.settings.get(field.name)
            rows.append((field, settings, bool(settings and any(each.value() for each in settings))))
        return rows

    def first_unfinished(self, before: int) -> int | None:
        steps: list[list[forms.BaseForm]] = [
            [self.general],
            [self.parameters, *self.settings.values()] if self.parameters.fields else [],
            [self.load] if self.is_dynamic else [self.load, self.session],
            [self.schedule],
        ]
        return next((n for n, each in enumerate(steps[: before - 1], 1) if not all(f.is_valid() for f in each)), None)

    def definition(self) -> TaskDefinition:
        """What the wizard does not show stays as it is."""
        assert self.mapping
        kind = Task.Kind.DYNAMIC if self.is_dynamic else Task.Kind.MAPPING
        others = [each for each in self._task.schedules if each.action != "load"] if self._task else []
        spec = self._saved | self.general.value.model_dump(include={"name", "folder", "description"})
        spec |= self.load.cleaned_data | {"kind": kind.value, "mapping": self.mapping.name}
        spec["parameters"] = self.parameters.cleaned_data if self.parameters.fields else {}
        spec["schedule"] = [*filter(None, [self.schedule.value]), *others]
        if not self.is_dynamic:
            spec |= self.session.value.model_dump()
            spec["parameter_settings"] = {name: set_ for name, f in self.settings.items() if (set_ := spelled(f.value))}
        return parse(TASK_KINDS[kind], spec)


def step_of(key: str | None) -> int | None:
    """The step that has this key of a definition."""
    return _STEP_OF_KEY.get(key or "")
