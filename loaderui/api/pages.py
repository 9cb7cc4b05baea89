"""The pages on which people get tokens and read about the API."""

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from loaderui.api import tokens
from loaderui.api.routes import api, schema
from loaderui.models import ApiToken
from tasks.ui import Request, done, posted, requires


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it, such as Airflow.")


def _visible(request: Request) -> QuerySet[ApiToken]:
    every = ApiToken.objects.select_related("user").order_by("-created")
    return every if request.user.has_perm("auth.change_user") else every.filter(user=request.user)


@requires("tasks.view_task")
def api_tokens(request: Request) -> HttpResponse:
    context = {"tokens": _visible(request), "address": request.build_absolute_uri(tokens.PREFIX)}
    return render(request, "api/tokens.html", context)


@requires("tasks.view_task")
@never_cache
def token_new(request: Request) -> HttpResponse:
    form = TokenForm(posted(request))
    if form.is_valid():
        return render(
            request, "api/token_issued.html", {"token": tokens.issue(request.user, form.cleaned_data["name"])}
        )
    return render(request, "api/token_new.html", {"form": form})


@requires("tasks.view_task")
@require_POST
def token_revoke(request: Request, pk: int) -> HttpResponse:
    tokens.revoke(get_object_or_404(_visible(request), pk=pk), request.user)
    return done(request, message="Token revoked.")


@requires("tasks.view_task")
def api_reference(request: Request) -> HttpResponse:
    return render(request, "api/reference.html")


@requires("tasks.view_task")
def openapi(request: Request) -> HttpResponse:
    return JsonResponse(schema())


urlpatterns = [
    path("api/", api_tokens, name="api_tokens"),
    path("api/tokens/new/", token_new, name="token_new"),
    path("api/tokens/<int:pk>/revoke/", token_revoke, name="token_revoke"),
    path("api/reference/", api_reference, name="api_reference"),
    path("api/openapi.json", openapi, name="openapi"),
    path(tokens.PREFIX.removeprefix("/"), api.urls),
]
