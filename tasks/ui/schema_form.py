"""A Django form built from a pydantic model, which stays the only place that validates."""

from collections.abc import Collection, Mapping
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

import yaml
from django import forms
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from tasks.ui.fields import Switch, show_when


class SchemaForm[Model: BaseModel](forms.Form):
    """One field for each of the model's. Once the form is valid, `value` is the model.

    `current` is what is saved now. An empty field takes the model's default, except that an empty secret keeps its
    current value, as do the fields in `exclude`. A subclass may declare more fields, or replace some by name.
    """

    value: Model

    def __init__(
        self,
        model: type[Model],
        data: Any = None,
        *,
        current: BaseModel | Mapping[str, Any] | None = None,
        exclude: Collection[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(data, **options)
        self.model, self.current = model, dict(current or {})
        self.shown = {name: info for name, info in model.model_fields.items() if name not in exclude}
        for name, info in self.shown.items():
            if name not in self.fields:
                self._add_field(name, info)
            if _type_of(info) is not SecretStr:
                self._set_initial(name, info)

    def _add_field(self, name: str, info: FieldInfo) -> None:
        hints: dict[str, Any] = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
        field = self.fields[name] = _field_for(info, hints)
        field.label = info.title or name.replace("_", " ").capitalize()
        field.help_text = info.description or field.help_text
        field.required = info.is_required() and not isinstance(field, forms.BooleanField)
        if not isinstance(field, forms.BooleanField | forms.ChoiceField) and (placeholder := _placeholder(info)):
            field.widget.attrs["placeholder"] = placeholder
        for other, values in hints.get("show_when", {}).items():
            show_when(field, self.add_prefix(other), *values)
        if isinstance(field, SecretField) and self.current.get(name):
            field.required = False
            field.widget.attrs["placeholder"] = "Saved. Leave empty to keep it."
            if not info.is_required():
                label = f"Remove the saved {field.label.lower()}"
                self.fields[f"{name}_remove"] = forms.BooleanField(label=label, required=False)

    def _set_initial(self, name: str, info: FieldInfo) -> None:
        if name in self.current:
            self.initial.setdefault(name, to_jsonable_python(self.current[name]))
        elif not info.is_required() and isinstance(self.fields[name], forms.BooleanField | forms.ChoiceField):
            self.initial.setdefault(name, to_jsonable_python(info.get_default(call_default_factory=True)))

    def clean(self) -> dict[str, Any]:
        values = {name: value for name, value in self.current.items() if name in self.model.model_fields}
        for name, info in self.shown.items():
            entered = self.cleaned_data.get(name)
            if entered not in (None, ""):
                values[name] = entered
            elif _type_of(info) is not SecretStr or self.cleaned_data.get(f"{name}_remove"):
                values.pop(name, None)
        try:
            self.value = self.model.model_validate(values, by_name=True)
        except ValidationError as error:
            add_errors(self, error)
        return self.cleaned_data


def add_errors(form: forms.BaseForm, error: ValidationError) -> None:
    """Put each of pydantic's complaints beside the field that it names, or else above the form."""
    already_wrong = set(form.errors)
    for problem in error.errors(include_input=False):
        path = [str(part) for part in problem["loc"]]
        message = problem["msg"].removeprefix("Value error, ")
        name = next((part for part in path if part in form.fields), None)
        if name is None:
            form.add_error(None, f"{'.'.join(path)}: {message}" if path else message)
        elif name not in already_wrong:
            form.add_error(name, message)


class TextField(forms.CharField):
    def to_python(self, value: Any) -> str:
        """Trim the text, unless white space is all of it: a space or a tab can be a separator."""
        text = str(value or "").replace("\r\n", "\n")
        return text.strip() or text


class SecretField(forms.CharField):
    """Never sends its value back to the browser, not even after an error."""

    def __init__(self, multiline: bool) -> None:
        widget = forms.Textarea({"rows": 3, "class": "mono"}) if multiline else forms.PasswordInput()
        widget.attrs.update(autocomplete="off" if multiline else "new-password", spellcheck="false")
        super().__init__(strip=False, widget=widget)

    def prepare_value(self, value: Any) -> None:
        return None


class LinesField(forms.CharField):
    widget = forms.Textarea({"rows": 2})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(str, value)) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str] | None:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()] or None


class YamlField(forms.CharField):
    widget = forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        return yaml.safe_dump(value, sort_keys=False, allow_unicode=True) if value else ""

    def clean(self, value: Any) -> Any:
        try:
            # Everything stays text, so that "007" and "no" survive. The model converts what it needs.
            return yaml.load(super().clean(value), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise forms.ValidationError("Write one entry a line, as name: value.") from error


def _field_for(info: FieldInfo, hints: Mapping[str, Any]) -> forms.Field:
    kind = _type_of(info)
    container = get_origin(kind) or kind
    if kind is SecretStr:
        return SecretField(bool(hints.get("multiline")))
    if kind is bool and info.default is not None:
        return forms.BooleanField(widget=Switch)
    if choices := _choices(kind, hints.get("labels", {})):
        unset = [("", hints.get("unset", "Not set"))] if info.default is None else []
        by_text = {str(value): value for value, _ in choices}
        return forms.TypedChoiceField(choices=unset + choices, coerce=by_text.get)
    if kind in (int, float):
        return forms.IntegerField() if kind is int else forms.FloatField()
    if container in (list, tuple, set, frozenset):
        return LinesField(help_text="One a line.")
    if isinstance(container, type) and issubclass(container, Mapping | BaseModel):
        return YamlField(help_text="One entry a line, as name: value.", max_length=100_000)
    return TextField(widget=forms.Textarea({"rows": 3, "class": "mono"}) if hints.get("multiline") else None)


def _type_of(info: FieldInfo) -> Any:
    """The field's type without its aliases, constraints and "or None"."""
    kind: Any = info.annotation
    while True:
        others = [each for each in get_args(kind) if each is not NoneType]
        if isinstance(kind, TypeAliasType):
            kind = kind.__value__
        elif get_origin(kind) is Annotated or (get_origin(kind) is UnionType and len(others) == 1):
            kind = others[0]
        else:
            return kind


def _choices(kind: Any, labels: Mapping[Any, str]) -> list[tuple[Any, str]]:
    if kind is bool:
        return [(True, "Yes"), (False, "No")]
    values = get_args(kind) if get_origin(kind) is Literal else ()
    if isinstance(kind, type) and issubclass(kind, Enum):
        values = tuple(member.value for member in kind)
    return [(value, labels.get(value, str(value))) for value in values]


def _placeholder(info: FieldInfo) -> str:
    if isinstance(info.default, str | int | float) and info.default != "":
        return str(info.default)
    return str(info.examples[0]) if info.examples else ""
