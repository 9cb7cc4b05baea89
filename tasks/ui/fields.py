"""How forms are drawn, and the widgets that Django lacks."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting


class Renderer(TemplatesSetting):
    form_template_name = "ui/form.html"
    field_template_name = "ui/field.html"


class Switch(forms.CheckboxInput):
    def __init__(self, attrs: dict[str, Any] | None = None) -> None:
        super().__init__({"role": "switch", **(attrs or {})})


class RadioCards(forms.RadioSelect):
    """Choices as cards, each with an optional sentence and icon, by value."""

    template_name = "ui/radio_cards.html"

    def __init__(
        self, descriptions: Mapping[Any, str] | None = None, icons: Mapping[Any, str] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.descriptions, self.icons = descriptions or {}, icons or {}

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        return option | {"description": self.descriptions.get(value), "icon": self.icons.get(value)}


def show_when[F: forms.Field](field: F, other: str, *values: str) -> F:
    """Show `field` only while the control named `other` has one of `values` ("on" for a ticked box).

    A hidden field is not posted, so it must not be required.
    """
    vars(field)["show_when"] = f"{other}={'|'.join(values)}"
    return field
