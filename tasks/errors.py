"""Why a definition was not accepted, in words for whoever wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.errors import LoadError
from engine.words import MAX_LISTED


class Refused(Exception):
    """Nothing was changed. `field` names the key to correct, where there is one."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotAllowed(Refused):
    """The user's role does not reach this far."""


class Stale(Refused):
    """Somebody else saved first."""


class InUse(Refused):
    """Other definitions depend on it."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which definition a refusal is about."""
    try:
        yield
    except Refused as error:
        raise type(error)(f"{subject}: {error}", error.field) from error
    except LoadError as error:
        raise Refused(f"{subject}: {error}") from error


def parse[M: BaseModel](model: type[M], data: object) -> M:
    """Like `model_validate`, but each mistake is named with its place."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        mistakes = error.errors(include_input=False, include_url=False)
        lines = list(dict.fromkeys(_describe(mistake, data) for mistake in mistakes))
        if len(lines) > MAX_LISTED:
            lines[MAX_LISTED:] = [f"… and {len(lines) - MAX_LISTED} more."]
        place = mistakes[0]["loc"]
        raise Refused("\n".join(lines), str(place[0]) if place else None) from None


def _describe(mistake: ErrorDetails, data: object) -> str:
    match mistake["type"]:
        case "extra_forbidden":
            reason = "unknown key"
        case "missing":
            reason = "this key is required"
        case "union_tag_not_found":
            reason = "kind is required"
        case "union_tag_invalid":
            reason = f"kind is one of {mistake['ctx']['expected_tags']}"
        case "model_type" | "model_attributes_type" | "dict_type":
            reason = "expected keys and values"
        case "tuple_type":
            reason = "expected a list"
        case _:
            reason = mistake["msg"].removeprefix("Value error, ")
    place = _place(mistake["loc"], data)
    return f"{place}: {reason.rstrip('.')}." if place else f"{reason.rstrip('.')}."


def _place(steps: tuple[int | str, ...], data: object) -> str:
    """A path such as tasks[nightly].schedule.cron, with list items by name where they have one."""
    place = ""
    for number, step in enumerate(steps, 1):
        if isinstance(step, int):
            if isinstance(data, list | tuple) and step < len(data):
                data = data[step]
                place += f"[{data['name'] if isinstance(data, dict) and 'name' in data else step + 1}]"
        elif isinstance(data, dict):
            # pydantic puts a task's kind into the path, and "mapping" is also a key.
            is_kind = step == data.get("kind") and number > 1 and isinstance(steps[number - 2], int)
            if not is_kind and (step in data or number == len(steps)):
                data = data.get(step)
                place += f".{step}"
    return place.removeprefix(".")
