"""The examples that a first start installs."""

import os
import shutil
import time

from django.conf import settings

from tasks import example_shop
from tasks.apply import apply, read_file
from tasks.models import Task
from tasks.places import examples_folder

DAY_SECONDS = 86_400


def install() -> list[Task]:
    """Copy the examples into the home, and define them. The tasks come in a good order to start them in."""
    folder = examples_folder()
    for source in settings.EXAMPLES.rglob("*.*"):
        copy = folder / source.relative_to(settings.EXAMPLES)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
        # A file written this second would look unfinished to the first run.
        os.utime(copy, (time.time() - DAY_SECONDS,) * 2)
    (folder / "lake").mkdir(exist_ok=True)
    example_shop.generate(folder / "shop.db")
    definitions = read_file(folder / "shop.yaml")
    apply(definitions, None)
    return [Task.objects.get(name=task.name) for task in definitions.tasks]
