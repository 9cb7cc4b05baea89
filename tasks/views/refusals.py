"""How a refused save reaches the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.contrib import messages

from engine.errors import LoadError
from tasks.errors import Refused
from tasks.ui import Request


@contextmanager
def shown_in(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        field = error.field if error.field in form.fields else None
        form.add_error(field, str(error).removeprefix(f"{field}: "))
    except LoadError as error:
        form.add_error(None, str(error))


@contextmanager
def shown_as_toast(request: Request) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        messages.error(request, str(error))


def version_field() -> forms.IntegerField:
    """The version that the user began to edit."""
    return forms.IntegerField(widget=forms.HiddenInput, required=False)
