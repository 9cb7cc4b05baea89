"""Failures whose message tells a user what to correct."""

from typing import Literal

from pydantic import JsonValue

from engine.value import Value


class Question(Value, frozen=True):
    """A decision that a failed job leaves to a person.

    approve: an empty load or a mass delete. rename: `subject` has `dropped` and `added`. reload: reload, or carry on
    if `subject["carry_on"]`. on_change: `subject` has `file`. restart: change capture must begin again.
    """

    kind: Literal["approve", "rename", "reload", "on_change", "restart"]
    subject: dict[str, JsonValue] = {}


class LoadError(Exception):
    """`transient` says that trying again, with nothing changed, may help."""

    def __init__(self, message: str, *, transient: bool = False, question: Question | None = None) -> None:
        super().__init__(message)
        self.transient = transient
        self.question = question


def ask_to_reload(problem: str, *, carry_on: bool) -> LoadError:
    choices = "Reload, or carry on from the saved position." if carry_on else "Reload it."
    return LoadError(f"{problem} {choices}", question=Question(kind="reload", subject={"carry_on": carry_on}))


class StartOver(Exception):
    """Nothing was committed, and a new pass can succeed: a column proved wider, or another writer came first."""


class Stopped(Exception):
    """The operator asked the job to stop."""
