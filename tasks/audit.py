"""The record of who changed or started what."""

import difflib
from typing import TYPE_CHECKING, Any

from tasks.models import AuditEntry

if TYPE_CHECKING:
    from django.contrib.auth.models import AnonymousUser, User

# None is the command line, whose user owns the home and so may do anything.
type Actor = User | AnonymousUser | None

COMMAND_LINE = "command line"


def name_of(user: Actor | str) -> str:
    return COMMAND_LINE if user is None else str(user)


def record(user: Actor | str, action: str, kind: str, name: str, difference: str = "") -> AuditEntry:
    """For example, `record(user, "started", "task", task.name, "Run 3")`."""
    return AuditEntry.objects.create(user=name_of(user), action=action, kind=kind, name=name, difference=difference)


def difference(before: dict[str, Any], after: dict[str, Any]) -> str:
    """The two definitions' YAML, compared line by line."""
    lines = list(difflib.unified_diff(_lines(before), _lines(after), n=2, lineterm=""))[3:]
    return "\n".join("  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)


def _lines(spec: dict[str, Any]) -> list[str]:
    from tasks.yaml_text import dump  # Starting a run writes an entry too, and need not import YAML.

    return dump(spec).splitlines() if spec else []
