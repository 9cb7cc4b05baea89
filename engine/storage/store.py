"""A durable store of named, immutable objects."""

import os
from collections.abc import Buffer
from functools import cache
from pathlib import Path
from typing import Protocol

from pydantic import ValidationError

from engine.errors import LoadError
from engine.storage.local import drafted, local_path
from engine.storage.settings import S3Settings


class Store(Protocol):
    def read(self, name: str) -> bytes:
        """Raises `FileNotFoundError`."""

    def create(self, name: str, content: Buffer) -> None:
        """All or nothing, and durable on return. Raises `FileExistsError`."""

    def names(self, folder: str) -> list[str]:
        """The names directly in a folder, without the folder."""

    def delete(self, name: str) -> None: ...


class LocalStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def create(self, name: str, content: Buffer) -> None:
        with drafted(self._root / name, replace=False) as file:
            file.write(content)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).glob("[!.]*")]

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)


def open_store(url: str) -> Store:
    """The other settings of S3 come from variables such as LOADERUI_STATE_ACCESS_KEY, so no plan holds a secret."""
    if not url.startswith("s3://"):
        return LocalStore(local_path(url))
    given = {name: os.environ.get(f"LOADERUI_STATE_{name.upper()}") for name in S3Settings.model_fields}
    try:
        settings = S3Settings.model_validate({name: value for name, value in given.items() if value} | {"url": url})
        settings.credentials()
    except (ValidationError, LoadError) as error:
        raise LoadError(f"Check the LOADERUI_STATE_ variables, such as LOADERUI_STATE_ACCESS_KEY: {error}") from None
    return _s3_store(settings)


@cache
def _s3_store(settings: S3Settings) -> Store:
    from engine.storage.s3 import S3Store

    return S3Store(settings)
