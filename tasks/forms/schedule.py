"""A schedule, as presets or as cron."""

import re
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.utils import timezone
from django.utils.datastructures import MultiValueDict
from pydantic import ValidationError

from tasks import firings
from tasks.clocks import zone_names
from tasks.definitions import Schedule
from tasks.ui import Switch, add_errors, show_when

NEVER = "never"
ACTIONS = {"load": "Load", "verify": "Verify", "repair": "Verify and repair"}

_REPEATS = {
    "minutes": "Every few minutes",
    "hourly": "Every hour",
    "daily": "Every day",
    "weekly": "On chosen days of the week",
    "monthly": "Every month",
    "cron": "By a cron expression",
}
_MINUTES = ("1", "2", "5", "10", "15", "20", "30")
_DAYS = dict(zip("1234560", ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), strict=True))
# Each preset's expression, and the same as a pattern that reads it back.
_CRON = {
    "minutes": "*/{every} * * * *",
    "hourly": "{minute} * * * *",
    "daily": "{minute} {hour} * * *",
    "weekly": "{minute} {hour} * * {days}",
    "monthly": "{minute} {hour} {day} * *",
}
_PARTS = {
    "every": "|".join(_MINUTES),
    "minute": r"\d\d?",
    "hour": r"\d\d?",
    "days": "[0-6](,[0-6])*",
    "day": r"[1-9]|1\d|2[0-8]|L",
}
_NEEDS = {
    "minutes": ("every",),
    "hourly": ("minute",),
    "daily": ("at",),
    "weekly": ("days", "at"),
    "monthly": ("day", "at"),
    "cron": ("cron",),
}


class ScheduleForm(forms.Form):
    """Once it is valid, `value` is the schedule, or None for none."""

    repeat = forms.ChoiceField(label="Repeat")
    every = forms.ChoiceField(label="Minutes apart", choices=[(each, each) for each in _MINUTES], required=False)
    minute = forms.IntegerField(label="Minutes past the hour", min_value=0, max_value=59, required=False)
    days = forms.MultipleChoiceField(
        label="Days", choices=_DAYS, widget=forms.CheckboxSelectMultiple({"class": "days"}), required=False
    )
    day = forms.ChoiceField(
        label="Day of the month", choices=[*((str(n), str(n)) for n in range(1, 29)), ("L", "The last")], required=False
    )
    at = forms.TimeField(label="At", widget=forms.TimeInput({"type": "time"}, "%H:%M"), required=False)
    cron = forms.CharField(
        label="Cron expression",
        help_text="Minute, hour, day, month and weekday.",
        widget=forms.TextInput({"class": "mono", "placeholder": "0 3 * * *"}),
        required=False,
    )
    zone = forms.ChoiceField(label="Time zone", required=False)
    start = forms.DateField(label="First day", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), required=False)
    end = forms.DateField(label="Last day", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), required=False)
    paused = forms.BooleanField(label="Paused", widget=Switch, required=False)

    value: Schedule | None = None

    def __init__(self, data: Any, current: Schedule | None, *, action: str = "load", optional: bool = False) -> None:
        initial: dict[str, Any] = {"repeat": NEVER if optional else "daily", "at": time(3), "every": "15", "minute": 0}
        initial |= {"days": list("12345"), "zone": timezone.get_current_timezone_name()}
        initial |= current.model_dump() | _preset_of(current.cron) if current else {}
        # A control that is hidden is not posted, and must still show its value when it appears.
        if data is not None:
            hidden = [name for name in ("every", "minute", "at", "zone") if f"schedule-{name}" not in data]
            hidden += ["days"] if data.get("schedule-repeat") != "weekly" else []
            data = data.copy()
            for name in hidden:
                data.setlist(f"schedule-{name}", initial[name] if name == "days" else [initial[name]])
        super().__init__(data, initial=initial, prefix="schedule")
        self._action = action
        self._offer("repeat", ({NEVER: "Never: only when started"} if optional else {}) | _REPEATS)
        self._offer("zone", {name: name.replace("_", " ") for name in (*zone_names(), initial["zone"])})
        for name, field in self.fields.items():
            if repeats := [repeat for repeat, needs in _NEEDS.items() if name in needs]:
                show_when(field, "schedule-repeat", *repeats)

    def clean(self) -> dict[str, Any]:
        given, repeat = self.cleaned_data, self.cleaned_data.get("repeat", NEVER)
        for name in _NEEDS.get(repeat, ()):
            if given.get(name) in (None, "", []) and name not in self.errors:
                self.add_error(name, "Choose at least one day." if name == "days" else "This is needed.")
        if repeat == NEVER or self.errors:
            return given
        parts = given | {"days": ",".join(given["days"])}
        if "at" in _NEEDS[repeat]:
            parts |= {"minute": given["at"].minute, "hour": given["at"].hour}
        cron = _CRON.get(repeat, "{cron}").format(**parts)
        chosen = {name: given[name] for name in ("zone", "start", "end", "paused")}
        try:
            self.value = Schedule.model_validate(chosen | {"cron": cron, "action": self._action})
        except ValidationError as error:
            add_errors(self, error)
        return given

    def outlook(self) -> dict[str, Any]:
        """What the schedule would do as the form now stands."""
        form: ScheduleForm = self
        if not self.is_bound:
            shown = {self.add_prefix(name): [value] for name, value in self.initial.items()}
            data = MultiValueDict(shown | {"schedule-days": self.initial["days"]})
            form = ScheduleForm(data, None, optional=True)
        if not form.is_valid():
            return {"problem": next(iter(form.errors.values()))[0]}
        return outlook(form.value) if form.value else {}

    def _offer(self, name: str, choices: dict[str, str]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = list(choices.items())


def outlook(schedule: Schedule) -> dict[str, Any]:
    """The schedule in words, and its next firings, each also as the clocks of its own zone will show it."""
    zone = ZoneInfo(schedule.zone)
    upcoming: list[tuple[datetime, str]] = [
        (firing, f"{firing.astimezone(zone):%a %H:%M %Z}") for firing in firings.upcoming(schedule)
    ]
    return {"schedule": schedule, "words": firings.explain(schedule.cron), "upcoming": upcoming}


def _preset_of(cron: str) -> dict[str, Any]:
    groups = {name: f"(?P<{name}>{pattern})" for name, pattern in _PARTS.items()}
    for repeat, template in _CRON.items():
        if found := re.fullmatch(template.replace("*", r"\*").format(**groups), cron):
            parts: dict[str, Any] = found.groupdict()
            if "hour" in parts:
                parts["at"] = time(int(parts.pop("hour")), int(parts["minute"]))
            if "days" in parts:
                parts["days"] = parts["days"].split(",")
            return parts | {"repeat": repeat}
    return {"repeat": "cron"}
