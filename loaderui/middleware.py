from collections.abc import Callable
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.contrib.messages import get_messages
from django.http import HttpResponse
from django.utils import timezone
from django.utils.cache import patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from loaderui.models import Preferences
from tasks.ui import Request

type Handler = Callable[[Request], HttpResponse]


class SignInRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: Any, view_func: Any) -> Any:
        """Send the whole page to the sign-in form when a session ends, not just the part that HTMX was fetching."""
        if request.htmx:
            return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url)
        return super().handle_no_permission(request, view_func)


def time_zone(get_response: Handler) -> Handler:
    """Show and read times in the zone that the user chose, or else the one that the browser put in a cookie."""

    def middleware(request: Request) -> HttpResponse:
        saved = Preferences.objects.filter(user=request.user).first() if request.user.pk else None
        try:
            zone = ZoneInfo((saved and saved.time_zone) or unquote(request.COOKIES.get("loaderui_zone", "UTC")))
        except ZoneInfoNotFoundError, ValueError, OSError:
            zone = ZoneInfo("UTC")
        with timezone.override(zone):
            return get_response(request)

    return middleware


def toasts(get_response: Handler) -> Handler:
    """Deliver messages with an HTMX reply, unless a whole page follows and will show them."""

    def middleware(request: Request) -> HttpResponse:
        response = get_response(request)
        patch_vary_headers(response, ["HX-Request"])
        page_follows = any(header in response for header in ("Location", "HX-Redirect", "HX-Refresh"))
        # A poll must not take the messages that are meant for a page still being loaded.
        if request.htmx and not page_follows and "X-Poll" not in request.headers:
            messages: Any = get_messages(request)
            if not messages.used and (found := [{"text": str(each), "level": each.level_tag} for each in messages]):
                trigger_client_event(response, "toast", {"messages": found})
        return response

    return middleware
