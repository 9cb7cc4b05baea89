import re
import subprocess

import pytest

PREPARE = "from loaderui import home; print(home.prepare())"


def test_commands_that_start_together_share_one_admin_and_print_its_password_once(new_loaderui):
    del new_loaderui.env["LOADERUI_ADMIN_PASSWORD"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    commands = [new_loaderui.popen("shell", "--no-imports", "-v0", "-c", PREPARE, **pipes) for _ in range(3)]
    outputs, errors = zip(*(command.communicate() for command in commands), strict=True)

    assert sorted(outputs) == ["False\n", "False\n", "True\n"]
    (password,) = re.findall(r"password (\w+)", "".join(errors))
    check = "from django.contrib.auth import authenticate as a; print(a(username='admin', password=%r).groups.get())"
    assert new_loaderui.python(check % password) == "Admin\n"
    assert new_loaderui.home.stat().st_mode & 0o777 == 0o700


def test_a_ready_home_starts_without_the_migration_graph_the_urls_or_the_data_libraries(loaderui):
    heavy = {"django.db.migrations.executor", "loaderui.urls", "pyarrow", "numpy", "pandas", "duckdb", "fsspec"}

    assert loaderui.python(f"{PREPARE}; import sys; print({heavy} & set(sys.modules))") == "False\nset()\n"


def test_the_deployment_check_is_clean_behind_https(loaderui):
    result = loaderui.command("check", "--deploy", env={"LOADERUI_PUBLIC_URL": "https://loader.example.com"})

    assert "no issues (0 silenced)" in result.stdout, result.stderr


@pytest.mark.parametrize("name", ["LOADERUI_WORKERS", "LOADERUI_DATABASE_URL", "LOADERUI_PUBLIC_URL"])
def test_a_wrong_setting_is_named(new_loaderui, name):
    result = new_loaderui.command("check", env={name: "many"})

    assert (result.returncode, result.stderr.split()[0]) == (2, name)
