import re

from tests.shell.test_routes import API, routes
from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_settings_page_lists_exactly_the_variables_that_are_read():
    source = "".join(path.read_text() for path in (ROOT / "loaderui").rglob("*.py"))
    listed = re.findall(r"^\| `(LOADERUI_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)

    assert set(listed) == set(re.findall(r'"(LOADERUI_\w+)"', source))


def test_the_api_page_lists_exactly_the_routes():
    listed = re.findall(r"^\| `(\w+) /([^`?]+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    served = [(method, route.removeprefix(API)) for method, route, _ in routes() if route.startswith(API)]

    assert set(listed) == {(method, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route)) for method, route in served}


def test_every_link_between_pages_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]

    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
