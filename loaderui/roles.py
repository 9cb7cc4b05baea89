"""The four roles. Each is a Django group, and includes the roles before it."""

from enum import StrEnum
from typing import TYPE_CHECKING

from django.apps import apps

if TYPE_CHECKING:
    from django.contrib.auth.models import User


class Role(StrEnum):
    VIEWER = "Viewer"
    OPERATOR = "Operator"
    DESIGNER = "Designer"
    ADMIN = "Admin"


ADDED_PERMISSIONS = {
    Role.VIEWER: {"tasks.view_task"},
    Role.OPERATOR: {"operate.start_run"},
    Role.DESIGNER: {"tasks.change_task"},
    Role.ADMIN: {"tasks.change_connectionpoint", "tasks.set_commands", "auth.change_user"},
}

DESCRIPTIONS = {
    Role.VIEWER: "Sees tasks, runs and their logs.",
    Role.OPERATOR: "Also starts, stops and undoes runs.",
    Role.DESIGNER: "Also edits documents, mappings and tasks.",
    Role.ADMIN: "Also owns connection points, commands, users and limits.",
}


def permissions(role: Role) -> set[str]:
    included = list(Role)[: list(Role).index(role) + 1]
    return {permission for each in included for permission in ADDED_PERMISSIONS[each]}


def role_of(user: User) -> Role | None:
    if user.is_superuser:
        return Role.ADMIN
    names = {group.name for group in user.groups.all()}
    return next((role for role in reversed(Role) if role in names), None)


def create_groups() -> None:
    for role in Role:
        apps.get_model("auth", "Group").objects.get_or_create(name=role.value)


def assign(user: User, role: Role) -> None:
    group, _ = apps.get_model("auth", "Group").objects.get_or_create(name=role.value)
    user.groups.set([group])
