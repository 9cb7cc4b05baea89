"""The home: the folder that holds the control database, the secret key, state and logs."""

import fcntl
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TextIO

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction

from loaderui import roles

PACKAGE: Path = Path(__file__).resolve().parent
INSTALLED: bool = (PACKAGE / "templates").is_dir()
KEY_FILE = "secret.key"
ADVISORY_LOCK = 0x4C6F61646572


def locate() -> Path:
    """Find the home, creating it if need be, and keep it to its owner."""
    home = Path(os.environ.get("LOADERUI_HOME") or default_folder()).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (mode := home.stat().st_mode) & stat.S_ISVTX:
            refuse(f"{home} is shared by all users, and the home is private. Set LOADERUI_HOME to a folder within it.")
        if mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        refuse(f"The folder {home} cannot be the home: {error.strerror}. Set LOADERUI_HOME to a folder that you own.")
    # The engine keeps documents out of the home, and knows of no settings.
    os.environ["LOADERUI_HOME"] = str(home)
    return home


def default_folder() -> Path:
    if not INSTALLED:
        return PACKAGE.parent / "data"
    import platformdirs  # Only an installed product without LOADERUI_HOME pays for this import.

    return platformdirs.user_data_path("loaderui")


def refuse(message: str) -> NoReturn:
    """End the process with the exit status that means "could not start"."""
    print(message, file=sys.stderr)
    raise SystemExit(2)


def secret_keys(home: Path) -> list[str]:
    """The current secret key, followed by any that it replaced. The file holds one a line."""
    path = home / KEY_FILE
    if not path.exists():
        # Linking a finished file means that commands starting together all read the same, whole key.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            print(secrets.token_urlsafe(48), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    keys = path.read_text().split()
    if not keys:
        refuse(f"{path} is empty. Restore it from a backup: stored passwords cannot be read without it.")
    return keys


def prepare(out: TextIO | None = None) -> bool:
    """Make the home usable, and say whether this was its first start.

    A generated password goes to `out`, by default standard error, since many commands print data.
    """
    with _turn_on_this_machine():
        if _is_ready():
            return False
        with _turn_among_machines():
            call_command("migrate", interactive=False, verbosity=0)
            return _create_admin(out or sys.stderr)


def _is_ready() -> bool:
    """Compare file names with the applied migrations: loading Django's graph of them would slow every command."""
    connection.ensure_connection()
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT app, name FROM django_migrations")
            applied = set(cursor.fetchall())
    except DatabaseError:
        return False
    shipped = {
        (app.label, file.stem) for app in apps.get_app_configs() for file in Path(app.path).glob("migrations/0*.py")
    }
    return shipped <= applied and get_user_model().objects.exists()


def _create_admin(out: TextIO) -> bool:
    users = get_user_model().objects
    if users.exists():
        return False
    chosen = os.environ.get("LOADERUI_ADMIN_PASSWORD")
    password = chosen or secrets.token_hex(10)
    with transaction.atomic():
        roles.create_groups()
        roles.assign(users.create_user("admin", password=password), roles.Role.ADMIN)
    if not chosen:
        print(f"Sign in as admin with the password {password} (it is shown only now).", file=out, flush=True)
    return True


@contextmanager
def _turn_on_this_machine() -> Iterator[None]:
    with (settings.HOME / "prepare.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _turn_among_machines() -> Iterator[None]:
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [ADVISORY_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [ADVISORY_LOCK])
