"""The `loaderui` command, which is also `manage.py`."""

import os
import sys

import django
from django.core.management import execute_from_command_line

from loaderui import home

COMMANDS_THAT_NEED_A_HOME = {"apply", "changepassword", "export", "run", "serve", "undo", "verify", "worker"}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "loaderui.settings"
    if COMMANDS_THAT_NEED_A_HOME.intersection(sys.argv[1:2]):
        django.setup()
        home.prepare()
    execute_from_command_line()
