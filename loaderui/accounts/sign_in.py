"""Signing in and out, with a limit on failed attempts."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import path
from django.utils import timezone
from django.utils.crypto import salted_hmac

from loaderui.models import SignInAttempt
from tasks.ui import public

WINDOW_MINUTES = 15
FAILURES_FOR_A_NAME = 10
FAILURES_FROM_AN_ADDRESS = 100


def forget_failures(name: str) -> None:
    SignInAttempt.objects.filter(name_digest=_digest(name)).delete()


def _digest(name: str) -> str:
    return salted_hmac("sign-in", name, algorithm="sha256").hexdigest()


def _address(request: HttpRequest) -> str:
    # Only the last entry was written by the proxy; the client can forge the others.
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    return str(forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))[:64]


def _admit(name: str, address: str) -> bool:
    """Count the attempt before the password is checked, so that guesses sent side by side are all counted."""
    attempts = SignInAttempt.objects
    attempts.filter(at__lt=timezone.now() - timedelta(minutes=WINDOW_MINUTES)).delete()
    attempt = attempts.create(name_digest=_digest(name), address=address)
    if (
        attempts.filter(name_digest=attempt.name_digest).count() > FAILURES_FOR_A_NAME
        or attempts.filter(address=address).count() > FAILURES_FROM_AN_ADDRESS
    ):
        attempt.delete()
        return False
    return True


class SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "The user name or the password is wrong."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].label = "User name"

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        name = self.cleaned_data["username"]
        if not _admit(name, _address(self.request)):
            raise ValidationError(f"Too many sign-ins have failed. Try again in {WINDOW_MINUTES} minutes.")
        cleaned = super().clean()
        forget_failures(name)
        return cleaned


sign_in = LoginView.as_view(template_name="accounts/sign_in.html", authentication_form=SignInForm)

urlpatterns = [
    path("sign-in/", public(sign_in), name="sign_in"),
    path("sign-out/", public(LogoutView.as_view()), name="sign_out"),
]
