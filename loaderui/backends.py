from typing import Any

from django.contrib.auth.backends import ModelBackend

from loaderui import roles


class RoleBackend(ModelBackend):
    """Answers from the user's role, so no permission rows have to be kept in step with the code."""

    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        if not user_obj.is_active:
            return set()
        if not hasattr(user_obj, "role"):
            user_obj.role = roles.role_of(user_obj)
        return roles.permissions(user_obj.role) if user_obj.role else set()
