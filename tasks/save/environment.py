from tasks.audit import Actor
from tasks.definitions import EnvironmentDefinition, SessionSettings
from tasks.errors import Refused
from tasks.models import Environment
from tasks.save.change import ADMIN, check_version, require, together


def save_environment(definition: EnvironmentDefinition, user: Actor, *, version: int | None = None) -> Environment:
    require(user, ADMIN, "change the environment's limits")
    with together() as change:
        row = Environment.current()
        check_version(row, version)
        row.version = row.version or 1
        change.write(user, row, definition.model_dump(mode="json"))
    return row


def check_limits(settings: SessionSettings, before: dict[str, object]) -> None:
    """A value that was allowed when it was set may stay: a run uses the lower of the two."""
    units = settings.compute_units
    if (
        units
        and units != before.get("compute_units")
        and units > (most := Environment.current().definition.compute_units)
    ):
        raise Refused(f"compute_units is {units}, but the environment allows at most {most}.", "compute_units")
