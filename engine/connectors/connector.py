from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from engine.errors import LoadError
from engine.plan import Endpoint
from engine.value import Value

type Part = Literal["source", "folder", "target", "log"]

_ABILITY: dict[Part, str] = {
    "source": "has no tables to read",
    "folder": "has no files to read",
    "target": "cannot be written to",
    "log": "has no change log to follow",
}


class Settings(Value, frozen=True):
    """A connector's settings. Fields of type `SecretStr` are its secrets; forms and validation follow from the rest."""

    url: str


@dataclass(frozen=True)
class Connector:
    """What a connector can do follows from the parts that it supplies.

    Parts are named as "module:Class" and built from the settings. They load on first use, so that reading a definition
    imports no driver.
    """

    kind: str
    title: str
    settings: type[Settings]
    source: str | None = None
    folder: str | None = None
    target: str | None = None
    log: str | None = None
    runs_sql: bool = False
    url_can_be_path: bool = False

    def build(self, part: Part, endpoint: Endpoint) -> Any:
        name: str | None = getattr(self, part)
        if name is None:
            raise LoadError(f"Connection point {endpoint.name} {_ABILITY[part]}.")
        return resolve_name(name)(self.settings.model_validate(endpoint.settings | endpoint.secrets))
