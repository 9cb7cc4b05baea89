"""Where a connection point may lie: anywhere but in the product's own files."""

from pathlib import Path

from django.conf import settings

from engine.connectors import CONNECTORS
from engine.storage import local
from tasks.errors import Refused


def examples_folder() -> Path:
    """The one part of the home that holds data to load, and nothing else."""
    return Path(settings.HOME) / "examples"


def local_path(kind: str, url: str) -> Path | None:
    return _path(url) if CONNECTORS[kind].url_can_be_path else None


def check_place(kind: str, url: str) -> None:
    state = settings.STATE_URL.rstrip("/") + "/"
    if (path := local_path(kind, url)) is None:
        if state.startswith(folder := url.rstrip("/") + "/") or folder.startswith(state):
            raise Refused(f"{url} overlaps LoaderUI's state store. Choose another folder.", "url")
        return
    if not path.is_absolute():
        raise Refused(f"{url} is a relative path. Give the whole path, beginning with /.", "url")
    path = path.resolve()
    if path.is_relative_to(examples_folder()):
        return
    control = Path(settings.DATABASES["default"]["NAME"])
    for own in (Path(settings.HOME), _path(state), control if control.is_absolute() else None):
        if own and (path.is_relative_to(own := own.resolve()) or own.is_relative_to(path)):
            raise Refused(
                f"{url} overlaps {own}, where LoaderUI keeps its keys and state. Choose a place beside it.", "url"
            )


def _path(url: str) -> Path | None:
    if url.startswith("file://"):
        return local.local_path(url)
    return None if "://" in url else Path(url)
