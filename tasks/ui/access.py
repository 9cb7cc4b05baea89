"""Every view states who may open it. A test walks all routes and fails on one that does not."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

PUBLIC = "public"


def requires[View: Callable[..., Any]](permission: str, *, post: str | None = None) -> Callable[[View], View]:
    """Refuse users without `permission`. Where changing needs more than looking, `post` names what it needs."""

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            needed = permission if request.method in {"GET", "HEAD"} else post or permission
            if not request.user.has_perm(needed):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        vars(checked).update(permission=permission, post_permission=post or permission)
        return cast(View, checked)

    return decorate


def public[View: Callable[..., Any]](view: View) -> View:
    """Open a view to everybody, signed in or not."""
    vars(view).update(permission=PUBLIC, post_permission=PUBLIC)
    return login_not_required(view)
