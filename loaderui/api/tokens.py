"""A token lets a program act as its user, with that user's role at the time of each call."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.http import HttpResponse, JsonResponse
from django.urls import is_valid_path
from django.utils import timezone

from loaderui.middleware import Handler
from loaderui.models import ApiToken
from tasks import audit
from tasks.ui import Request

PREFIX = "/api/v1/"
# These answer a browser's session too.
_ALSO = ("/metrics", "/api/openapi.json")
_NOTE_USE_EVERY = timedelta(minutes=1)


def issue(user: User, name: str) -> str:
    token = f"lui_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=_digest(token), ending=token[-4:])
    audit.record(user, "created", "API token", name)
    return token


def revoke(token: ApiToken, user: User) -> None:
    token.delete()
    audit.record(user, "revoked", "API token", token.name, f"  Of {token.user.username}")


def bearer(get_response: Handler) -> Handler:
    """The API ignores sessions, so no other site can make a signed-in browser call it."""

    def middleware(request: Request) -> HttpResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip() if scheme.lower() == "bearer" else ""
        if request.path.startswith(PREFIX) or (given and request.path in _ALSO):
            if (user := _holder(given)) is None:
                message = {"detail": "Send a valid API token in the header Authorization: Bearer <token>."}
                return JsonResponse(message, status=401, headers={"WWW-Authenticate": "Bearer"})
            request.user = user
            if not is_valid_path(request.path_info):
                return JsonResponse({"detail": "There is no such call. /api/openapi.json lists them."}, status=404)
        return get_response(request)

    return middleware


def _holder(token: str) -> User | None:
    found = ApiToken.objects.filter(digest=_digest(token), user__is_active=True).select_related("user").first()
    if found and (found.last_used is None or timezone.now() - found.last_used > _NOTE_USE_EVERY):
        ApiToken.objects.filter(pk=found.pk).update(last_used=timezone.now())
    return found.user if found else None


def _digest(token: str) -> str:
    # A token is random and long, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
