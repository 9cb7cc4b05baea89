"""File patterns: `*`, `?` and `[a-z]` within a name, and `**` for any number of folders."""

import glob
import re
from itertools import takewhile

from engine.errors import LoadError
from engine.storage.volume import leaves_root

MAX_PATH = 1000
# Windows hides these by an attribute, which other systems do not see.
_HIDDEN_NAMES = ("thumbs.db", "desktop.ini")
# Browsers and transfer programs write under these, and rename the file once it is whole.
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")


def inside(path: str) -> str:
    """The path in its plain form, if by its spelling it stays within the root."""
    if len(path) > MAX_PATH or "\0" in path:
        raise LoadError(f"{path[:60]!r} is not a valid path.")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts:
        raise leaves_root(path)
    return "/".join(parts)


def is_ignored(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _HIDDEN_NAMES


class Pattern:
    def __init__(self, text: str) -> None:
        self._text = inside(text.replace("\\", "/"))
        *folders, name = self._text.split("/")
        fixed = list(takewhile(lambda part: not re.search(r"[*?\[]", part), folders))
        self.start = "/".join(fixed)
        self.is_deep = len(fixed) < len(folders) or name == "**"
        self.is_recursive = "**" in (*folders, name)
        self._files = _compile("/".join([*folders, _any_case_extension(name)]))
        parts = [*folders, name] if name == "**" else folders
        self._folders = [_compile("/".join([*parts[: count + 1], ""])) for count in range(len(parts))]

    def matches(self, path: str) -> bool:
        # A name such as "report [1].csv" stands for itself too.
        found = path == self._text or self._files.match(path) is not None
        if not found or is_ignored(path.rpartition("/")[2]):
            return False
        return not path.lower().endswith(_UNFINISHED) or self._text.lower().endswith(_UNFINISHED)

    def may_match_below(self, folder: str) -> bool:
        return self._text.startswith(f"{folder}/") or any(each.match(f"{folder}/") for each in self._folders)


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(glob.translate(pattern, recursive=True, seps="/"))


def _any_case_extension(name: str) -> str:
    def either_case(extension: re.Match[str]) -> str:
        return "".join(f"[{each.lower()}{each.upper()}]" if each.isalpha() else each for each in extension[0])

    return re.sub(r"(\.[A-Za-z0-9*?]+)+$", either_case, name)
