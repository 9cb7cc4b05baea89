from collections.abc import Iterable

from engine.errors import LoadError


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name as it is spelled among `names`: exactly, or else in another letter case."""
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    return wanted if wanted in alike else next(iter(alike), None)


def require_names(wanted: Iterable[str], names: list[str], role: str) -> tuple[str, ...]:
    matched = []
    for name in wanted:
        if (found := match_name(name, names)) is None:
            raise LoadError(f"The {role} {name} is not among the columns: {', '.join(names)}.")
        matched.append(found)
    return tuple(matched)
