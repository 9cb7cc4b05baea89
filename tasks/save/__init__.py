"""The one way to change a definition, from a form, a file or the API.

Each function is all or nothing, raises `tasks.errors.Refused`, and writes the audit log. To update, pass the row as
`existing`; `version` is the one that the user was looking at, and defaults to the row's own.
"""

from tasks.save.change import Change, together
from tasks.save.environment import save_environment
from tasks.save.jobs import (
    copy_group,
    copy_job,
    delete_group,
    delete_job,
    move_group,
    move_job,
    save_group,
    save_job,
)
from tasks.save.mappings import copy_mapping, delete_mapping, save_mapping
from tasks.save.points import (
    change_document,
    delete_document,
    delete_point,
    endpoint_of,
    save_document,
    save_point,
)
from tasks.save.tasks import change_task, copy_task, delete_task, save_task

__all__ = [
    "Change",
    "change_document",
    "change_task",
    "copy_group",
    "copy_job",
    "copy_mapping",
    "copy_task",
    "delete_document",
    "delete_group",
    "delete_job",
    "delete_mapping",
    "delete_point",
    "delete_task",
    "endpoint_of",
    "move_group",
    "move_job",
    "save_document",
    "save_environment",
    "save_group",
    "save_job",
    "save_mapping",
    "save_point",
    "save_task",
    "together",
]
