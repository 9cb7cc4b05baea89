"""Replacing the secret key."""

import os
import secrets
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import connection

from loaderui import home
from loaderui.backup import require_quiet
from operate.models import Capture, Channel, Run
from operate.turn import turn
from tasks import audit
from tasks.models import ConnectionPoint
from tasks.secrets import rotate

SEALED = [
    (ConnectionPoint.objects, "sealed_secrets"),
    (Channel.objects, "destination"),
    (Capture.objects, "endpoint"),
    (Run.with_previews, "secrets"),
]


def rotate_key() -> int:
    """Returns how many secrets were encrypted anew. The old key goes only once nothing needs it."""
    require_quiet()
    in_file = not os.environ.get("LOADERUI_SECRET_KEY")
    if in_file:
        settings.SECRET_KEY_FALLBACKS = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
        settings.SECRET_KEY = secrets.token_urlsafe(48)
        _write_keys(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    count = 0
    with turn():
        for rows, field in SEALED:
            for pk, token in list(rows.exclude(**{field: ""}).values_list("pk", field)):
                count += rows.filter(pk=pk).update(**{field: rotate(token)})
        audit.record(None, "changed", "secret key", "secret key")
    if in_file:
        _flush_database()
        _write_keys(settings.SECRET_KEY)
    return count


def _flush_database() -> None:
    """SQLite makes a commit durable only at a checkpoint, and a power cut must not bring back the old secrets."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(FULL)")


def _write_keys(*keys: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=settings.HOME, delete=False) as draft:
        print(*keys, sep="\n", file=draft, flush=True)
        os.fsync(draft.fileno())
    Path(draft.name).replace(settings.HOME / home.KEY_FILE)
