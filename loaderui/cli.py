"""The `loaderui` command, which is also `manage.py`."""

import gc
import os
import sys

from operate import processes

RUN_JOBS = {"run", "undo", "verify"}
# A run in the foreground needs neither pages nor the queue.
APPS_FOR_JOBS = ["loaderui", "operate", "tasks", "django.contrib.auth", "django.contrib.contenttypes"]
# `serve` and `restore` prepare the home themselves, after checks of their own.
NEED_A_HOME = RUN_JOBS | {"apply", "backup", "changepassword", "export", "rotate_key", "stop", "worker"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "loaderui.settings"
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
    try:
        if command in NEED_A_HOME:
            home.prepare()
        execute_from_command_line()
    except OperationalError as error:
        home.refuse(f"The control database cannot be used: {error}")
