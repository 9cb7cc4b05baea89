"""What every user may change about their own account."""

from typing import Any

from django import forms
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from loaderui.models import Preferences
from tasks import audit
from tasks.clocks import zone_names
from tasks.ui import Request, done, posted, requires

PASSWORD_HELP = "At least 10 characters, and not a common password."


class OwnPasswordForm(PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["old_password"].label = "Current password"
        self.fields["new_password1"].help_text = PASSWORD_HELP
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""


def _zones() -> list[tuple[str, str]]:
    return [("", "The browser's zone"), *((name, name.replace("_", " ")) for name in zone_names())]


class TimeZoneForm(forms.Form):
    time_zone = forms.ChoiceField(choices=_zones, required=False, help_text="Schedules keep their own zones.")


@requires("tasks.view_task")
def change_password(request: Request) -> HttpResponse:
    form = OwnPasswordForm(request.user, posted(request))
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        audit.record(request.user, "changed password", "user", request.user.username)
        return done(request, message="Your password is changed, and your other sessions have ended.")
    return render(request, "accounts/password.html", {"form": form})


@requires("tasks.view_task")
def time_zone(request: Request) -> HttpResponse:
    saved = Preferences.objects.filter(user=request.user).values("time_zone").first()
    form = TimeZoneForm(posted(request), initial=dict(saved or {}))
    if form.is_valid():
        Preferences.objects.update_or_create(user=request.user, defaults=form.cleaned_data)
        return done(request, message="Time zone saved.")
    return render(request, "accounts/time_zone.html", {"form": form})


urlpatterns = [
    path("account/password/", change_password, name="change_password"),
    path("account/time-zone/", time_zone, name="time_zone"),
]
