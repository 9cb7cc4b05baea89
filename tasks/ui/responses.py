"""Pages, their partials, and the end of a dialog."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails


class Request(HttpRequest):
    """A request as a view receives it: signed in, and examined by django-htmx."""

    htmx: HtmxDetails
    user: User


def posted(request: Request) -> QueryDict | None:
    """What to bind a form to."""
    return request.POST if request.method == "POST" else None


def wants_partial(request: Request) -> bool:
    return bool(request.htmx) and not (request.htmx.boosted or request.htmx.history_restore_request)


def render_page(request: Request, template: str, context: dict[str, Any], partial: str) -> HttpResponse:
    """Render the whole template, or only its named partial when HTMX asks."""
    return render(request, f"{template}#{partial}" if wants_partial(request) else template, context)


def done(request: Request, url: str | None = None, message: str | None = None) -> HttpResponse:
    """End a dialog or an action: go to `url`, or reload the page that the user is on, and show `message` there."""
    if message:
        messages.success(request, message)
    if not request.htmx:
        return HttpResponseRedirect(url or "/")
    return HttpResponseClientRedirect(url) if url else HttpResponseClientRefresh()
