"""Real rows at the selected node of a draft."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from engine.errors import LoadError
from engine.plan import Work
from engine.transform import rules
from engine.transform.steps import StepError
from tasks.bind import bind, missing, values_for
from tasks.catalog import Catalog
from tasks.definitions import MappingDefinition
from tasks.errors import Refused
from tasks.mapping_editor.draft import Draft, Mistake

if TYPE_CHECKING:
    from engine.inspect import Sample

PREVIEW_ROWS = 50
_PREVIEW_SECONDS = 20


@contextmanager
def placing_mistakes(draft: Draft) -> Iterator[None]:
    """Turns a refusal that comes from one of the draft's steps into a `Mistake` there."""
    try:
        yield
    except (Refused, LoadError) as error:
        cause: BaseException | None = error
        # A task's refusal may be about values that only the task has, so it keeps its own words.
        while cause and not isinstance(cause, StepError) and not str(cause).startswith("Task "):
            cause = cause.__cause__
        if isinstance(cause, StepError):
            raise Mistake(cause.reason, len(draft.sources) + cause.number - 1) from None
        if isinstance(error, LoadError):
            raise Refused(str(error)) from None
        raise


def rows_at(draft: Draft) -> Sample:
    """Raises `Refused`. At the target, also for what Save would refuse."""
    with placing_mistakes(draft):
        work = _work(draft, draft.so_far())
        if draft.node.kind == "source":
            return _sample(_source_alone(work, draft.selected), 0, PREVIEW_ROWS)
        if draft.node.kind == "target" and draft.node.text("connection_point") and draft.node.text("table"):
            rules.check(_work(draft, draft.model_copy(update={"name": "draft"}).definition()))
        return _sample(work, draft.steps_done, PREVIEW_ROWS)


def suggestions(draft: Draft) -> dict[str, list[tuple[str, str]]]:
    """The columns that reach the selected node, and those of the source that it reads, as far as they can be told."""
    found = {}
    before = draft.model_copy(update={"selected": max(draft.selected - 1, 0)})
    with suppress(Refused, LoadError):
        work = _work(before, before.so_far())
        found["columns"] = _sample(work, before.steps_done, 1).columns
        for place, source in enumerate(work.inputs):
            if source.alias == draft.node.text("source"):
                found["other-columns"] = _sample(_source_alone(work, place), 0, 1).columns
    return found


def _work(draft: Draft, mapping: MappingDefinition) -> Work:
    known = {each.name for each in mapping.parameters}
    values = values_for(
        mapping, {each.name: each.value for each in draft.parameters if each.value and each.name in known}
    )
    work = bind(mapping, values, Catalog())
    parts = {part for reference in mapping.sources.values() for part in reference.split("/", 1)}
    for name in missing(mapping, values):
        if f"${name}" in parts:
            raise Refused(f"Give the parameter {name} a value to preview with.")
    return work


def _source_alone(work: Work, place: int) -> Work:
    return work.model_copy(update={"inputs": (work.inputs[place],)})


def _sample(work: Work, steps: int, limit: int) -> Sample:
    # Arrow is slow to import, and must not be there when the workers fork.
    from engine.inspect import sample_steps
    from engine.transform.duck import time_limit

    with time_limit(_PREVIEW_SECONDS):
        return sample_steps(work, steps, limit)
