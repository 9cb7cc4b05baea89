"""A durable store of named, immutable objects."""

import os
from collections.abc import Buffer
from pathlib import Path
from typing import Protocol
from uuid import uuid4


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
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid4().hex}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            # Unlike a rename, a link refuses to replace.
            path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._root / folder).glob("[!.]*")]

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)


def open_store(url: str) -> Store:
    return LocalStore(Path(url))
