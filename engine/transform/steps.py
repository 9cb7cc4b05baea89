"""The steps of a mapping, as a definition file spells them."""

from engine.value import Value


class Step(Value, frozen=True):
    filter: str | None = None
