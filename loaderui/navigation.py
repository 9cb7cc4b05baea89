"""The side navigation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.http import HttpRequest
from django.urls import resolve, reverse
from django.utils import timezone

# Heading: (URL name, label, icon). Each view states its own permission.
SECTIONS = {
    "": [
        ("explore", "Explore", "explore"),
        ("dashboard", "Operate", "operate"),
        ("runs", "Runs", "history"),
        ("applications", "Applications", "compare"),
        ("connection_points", "Connection points", "plug"),
        ("api_tokens", "API", "code"),
    ],
    "Administration": [
        ("users", "Users", "users"),
        ("environment", "Limits", "gauge"),
        ("workers", "Workers", "server"),
        ("alerts", "Alerts", "bell"),
        ("audit_log", "Audit log", "list"),
    ],
}


@dataclass
class Entry:
    label: str
    icon: str
    url: str
    current: bool = False


def context(request: HttpRequest) -> dict[str, Any]:
    return {"navigation": partial(_sections, request), "time_zone": timezone.get_current_timezone_name}


def _sections(request: HttpRequest) -> list[tuple[str, list[Entry]]]:
    sections = {heading: _entries(request, links) for heading, links in SECTIONS.items()}
    above = [entry for entries in sections.values() for entry in entries if request.path.startswith(entry.url)]
    if above:
        max(above, key=lambda entry: len(entry.url)).current = True
    return [(heading, entries) for heading, entries in sections.items() if entries]


def _entries(request: HttpRequest, links: list[tuple[str, str, str]]) -> list[Entry]:
    entries = []
    for name, label, icon in links:
        url = reverse(name)
        if request.user.has_perm(getattr(resolve(url).func, "permission", "")):
            entries.append(Entry(label, icon, url))
    return entries
