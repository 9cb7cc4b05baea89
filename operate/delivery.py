"""Sending alerts, through Apprise."""

import logging
import threading
from datetime import timedelta

from django.utils import timezone

from operate.alerts import Event
from operate.models import Alert, Channel
from tasks.errors import Refused
from tasks.secrets import decrypt

logger = logging.getLogger(__name__)

# The waits before each further try. The first is longer than a send can take, so two senders never overlap.
WAITS = (timedelta(minutes=2), timedelta(minutes=10), timedelta(hours=1))
_TONES = {Event.FAILURE: "failure", Event.RECOVERY: "success", "test": "info"}
# Apprise tells why a send failed only in its log, which every thread shares.
_listening = threading.Lock()


def deliver_due() -> None:
    for alert in Alert.objects.filter(due__lte=timezone.now()).select_related("channel").order_by("pk"):
        this = Alert.objects.filter(pk=alert.pk)
        again = timezone.now() + WAITS[alert.attempts] if alert.attempts < len(WAITS) else None
        if not this.filter(attempts=alert.attempts).update(attempts=alert.attempts + 1, due=again):
            continue
        if error := send(alert.channel, alert.event, alert.title, alert.body):
            logger.warning("An alert did not reach %s: %s", alert.channel, error)
            this.update(error=error)
        else:
            this.update(due=None, sent=timezone.now(), error="")


def send(channel: Channel, event: str, title: str, body: str) -> str | None:
    """Returns what went wrong, if anything."""
    import apprise  # It loads over a hundred plug-ins.

    logging.getLogger("apprise").propagate = False
    try:
        destination = decrypt(channel.destination)
    except Refused as error:
        return str(error)
    with _listening, apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:
        notifier = apprise.Apprise(asset=apprise.AppriseAsset(app_id="LoaderUI", app_desc="LoaderUI", async_mode=False))
        tone = apprise.NotifyType(_TONES.get(event, "warning"))
        if notifier.add(destination) and notifier.notify(body, title, tone, body_format=apprise.NotifyFormat.TEXT):
            return None
        return " ".join(log.getvalue().split())[:500] or "The message was not accepted."
