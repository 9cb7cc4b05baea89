"""The `loaderui` command, which is also `manage.py`."""

import gc
import os
import sys
from pathlib import Path

from operate import processes

RUN_JOBS = {"run", "undo", "verify"}
# A run in the foreground needs neither pages nor the queue.
APPS_FOR_JOBS = ["loaderui", "operate", "tasks", "django.contrib.auth", "django.contrib.contenttypes"]
# `serve` and `restore` prepare the home themselves, after checks of their own.
NEED_A_HOME = RUN_JOBS | {"apply", "backup", "changepassword", "export", "rotate_key", "stop", "worker"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "loaderui.settings"
    if sys.argv[1:] in (["--version"], ["version"]):
        print(f"LoaderUI {_version()}")
        return
    command = sys.argv[1] if sys.argv[1:] and not {"-h", "--help"} & set(sys.argv) else None
    if command in RUN_JOBS:
        # The engine's imports take as long as Django's, so the two start side by side.
        processes.warm_up()
    # Importing makes many objects and no garbage.
    gc.disable()
    import django
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    from loaderui import home, settings

    if command in RUN_JOBS:
        settings.INSTALLED_APPS = APPS_FOR_JOBS
    django.setup()
    gc.freeze()
    gc.enable()
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        print(_usage())
        return
    try:
        if command in NEED_A_HOME:
            home.prepare()
        execute_from_command_line()
    except OperationalError as error:
        home.refuse(f"The control database cannot be used: {error}")


def _version() -> str:
    import tomllib
    from importlib.metadata import version

    from loaderui import home

    if home.INSTALLED:
        return version("loaderui")
    return str(tomllib.loads((home.PACKAGE.parent / "pyproject.toml").read_text())["project"]["version"])


def _usage() -> str:
    """Django's own commands work too, but they are for developers."""
    from django.core.management import get_commands, load_command_class

    own = {name: app for name, app in sorted(get_commands().items()) if app in ("loaderui", "operate", "tasks")}
    lines = [
        f"  {name:12}{load_command_class(app, name).help.partition('. ')[0].rstrip('.')}" for name, app in own.items()
    ]
    program = Path(sys.argv[0]).name
    return "\n".join(
        [f"Usage: {program} COMMAND", "", *lines, "", f"{program} COMMAND --help lists a command's options."]
    )
