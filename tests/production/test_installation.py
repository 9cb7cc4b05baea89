import re
import subprocess
import sys
import urllib.request
import venv

import pytest

from tests.support.control import USER_PASSWORD
from tests.support.product import Product, succeeded
from tests.support.programs import ROOT, program, wait_for

RUNS = "from operate.models import Run; print(*Run.objects.values_list('status', flat=True))"


class Installed(Product):
    """The `loaderui` command of an environment that holds only `package` and what that declares."""

    def __init__(self, folder, package):
        super().__init__(folder, folder / "home")
        self.env.pop("PYTHONPATH", None)
        self.programs = folder / "environment" / "bin"
        venv.create(self.programs.parent, symlinks=True)
        pip("--python", self.programs / "python", "install", "--no-compile", "-c", ROOT / "requirements.txt", package)
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

    def arguments(self, *arguments):
        return [str(self.programs / "loaderui"), *map(str, arguments)]


def pip(*arguments):
    succeeded(subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True))


def signed_in(url):
    """Returns a function that fetches a path's content type and text."""
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

    def fetch(path, form=None):
        with browser.open(url + path, form and form.encode()) as reply:
            return reply.headers.get_content_type(), reply.read().decode(errors="replace")

    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', fetch("/sign-in/")[1])[1]
    fetch("/sign-in/", f"csrfmiddlewaretoken={token}&username=admin&password={USER_PASSWORD}")
    return fetch


def assert_serves_styled_pages_and_runs_the_examples(product):
    with product.serve(examples=True) as server:
        wait_for(lambda: "LoaderUI is at" in server.output)
        fetch = signed_in(server.url)
        page = fetch("/")[1]
        kinds = {fetch(path)[0] for path in set(re.findall(r'(?:href|src)="(/static/[^"#]+)', page))}
        wait_for(lambda: not {"Triggered", "Running", "Retrying"} & set(product.python(RUNS).split()), 120)

    assert "shop-to-lake" in page
    assert {"text/css", "text/javascript"} <= kinds
    assert product.python(RUNS).split() == ["Completed"] * 4
    assert product.command("verify", "shop-to-lake").returncode == 0
    assert "Traceback" not in server.output


def test_the_wheel_works_in_a_clean_environment(tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("loaderui-*.whl")

    assert_serves_styled_pages_and_runs_the_examples(Installed(tmp_path, wheel))


def test_an_installation_from_the_repository_works_in_a_clean_environment(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip(f"{ROOT} is no repository")
    program("git")

    assert_serves_styled_pages_and_runs_the_examples(Installed(tmp_path, f"git+{ROOT.as_uri()}"))
